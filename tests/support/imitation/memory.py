"""The memory behind each slot of a plan."""

from dataclasses import dataclass

import numpy as np

from dimfuse.codegen.plan import ConstantSlot, FaultSlot, InputSlot, OutputSlot, ScratchSlot
from dimfuse.runtime.arrays import describe, to_host
from dimfuse.runtime.extent import extent
from dimfuse.runtime.parameters import pack_value
from dimfuse.shapes.signature import Argument


@dataclass
class Buffer:
    data: np.ndarray  # Bytes, from an address that is aligned to 16.
    origin: int  # Where the slot's address points.
    writable: bool

    def view(self, dtype, shape, strides, offset=0):
        """Strides and offset are in elements. NumPy refuses a view that leaves the buffer."""
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, self.data, self.origin + offset * dtype.itemsize, strides)


def allocate(slot, arrays, poison):
    """A `Buffer` with `poison` wherever it has no element, or the bytes of an argument passed by value."""
    match slot:
        case InputSlot(position):
            argument = describe(arrays[position])
            if argument.by_value:
                return pack_value(arrays[position]).to_bytes(8, "little")
            return _holding(to_host(arrays[position]), argument, poison)
        case ConstantSlot(array):
            return _holding(array, Argument.contiguous(array.dtype, array.shape), poison)
        case OutputSlot(dtype, shape, strides):
            return _blank(Argument(dtype, shape, strides), poison, writable=True)
        case ScratchSlot(nbytes):
            return Buffer(np.full(nbytes, poison, np.uint8), 0, writable=True)
        case FaultSlot():
            return Buffer(np.zeros(4, np.uint8), 0, writable=True)


def _blank(layout, poison, writable):
    origin, nbytes = extent(layout)
    return Buffer(np.full(nbytes, poison, np.uint8), origin, writable)


def _holding(array, layout, poison):
    buffer = _blank(layout, poison, writable=False)
    buffer.view(layout.dtype, layout.shape, layout.strides)[...] = array
    return buffer
