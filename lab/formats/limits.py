"""The maximum file sizes. The page's build imports this module, so it must not import numpy."""

from typing import Final

MAX_MODEL_BYTES: Final = 16 << 20
MAX_CHECKPOINT_BYTES: Final = 256 << 20
MAX_REPORT_BYTES: Final = 64 << 20
