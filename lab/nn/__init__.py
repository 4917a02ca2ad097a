"""Neural network layers with hand-written gradients, action distributions and optimisers."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
