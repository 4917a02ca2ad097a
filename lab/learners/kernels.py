"""Parses the setting `convolutions`, and chooses default kernels for an image's size."""

import re
from typing import Final

from lab.errors import LabError
from lab.layout import ImageShape
from lab.nn.architecture import Kernel

_KERNEL_PATTERN: Final = r"([1-9][0-9]{0,2})x([1-9][0-9]?)(?:x([1-9][0-9]?))?s([1-9][0-9]?)"
_MAX_KERNELS: Final = 8
_MAX_FEATURES: Final = 4096


def parse_kernels(text: str, image: ImageShape) -> tuple[Kernel, ...]:
    """Parse `text`, such as "32x8s4,64x4s2". An empty `text` gives the defaults for `image`."""
    if not text:
        return _choose_default_kernels(image)
    matches = [re.fullmatch(_KERNEL_PATTERN, layer) for layer in "".join(text.split()).split(",")]
    if len(matches) > _MAX_KERNELS or not all(matches):
        raise LabError(
            f"convolutions must be up to {_MAX_KERNELS} layers such as 32x8s4,64x4s2, "
            f"not {text!r:.60}.",
            "convolutions",
        )
    return tuple(
        Kernel(int(match[1]), int(match[2]), int(match[3] or match[2]), int(match[4]))
        for match in filter(None, matches)
    )


def cover_image(kernels: tuple[Kernel, ...], image: ImageShape) -> tuple[Kernel, ...]:
    """Enlarge each kernel by the remainder of its stride, so that it reads every row and column.

    The shape of each layer's output is unchanged.
    """
    covering_kernels = []
    for kernel in kernels:
        height = kernel.height + (image.height - kernel.height) % kernel.stride
        width = kernel.width + (image.width - kernel.width) % kernel.stride
        covering_kernels.append(kernel._replace(height=height, width=width))
        image = kernel.compute_output_shape(image)
    return tuple(covering_kernels)


def _choose_default_kernels(image: ImageShape) -> tuple[Kernel, ...]:
    """Return MinAtar's single layer for a small grid, or Mnih et al.'s (2013) for a large image."""
    min_side = min(image.height, image.width)
    if min_side < 24:
        kernels = [Kernel(16, min(3, min_side), min(3, min_side), 1)]
    elif min_side < 64:
        kernels = [Kernel(8, 4, 4, 4)]
    else:
        kernels = [Kernel(16, 8, 8, 4), Kernel(32, 4, 4, 2)]
    for kernel in kernels:
        image = kernel.compute_output_shape(image)
    while image.size > _MAX_FEATURES and min(image.height, image.width) >= 4:
        kernels.append(Kernel(32, 4, 4, 2))
        image = kernels[-1].compute_output_shape(image)
    return tuple(kernels)
