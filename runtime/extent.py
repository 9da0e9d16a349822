"""The memory that a strided array spans."""

from typing import NamedTuple

from ..shapes.signature import ALIGNMENT, Argument


class Extent(NamedTuple):
    """From the last aligned address before an array's lowest byte, to its highest."""

    origin: int  # Where element 0 is.
    nbytes: int


def extent(layout: Argument) -> Extent:
    if 0 in layout.shape:
        return Extent(0, 0)
    width = layout.dtype.itemsize
    reaches = [(size - 1) * stride * width for size, stride in zip(layout.shape, layout.strides, strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    origin = below + (layout.misalignment - below) % ALIGNMENT
    return Extent(origin, origin + sum(reach for reach in reaches if reach > 0) + width)
