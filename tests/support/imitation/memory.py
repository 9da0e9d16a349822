"""The memory behind each slot of a plan."""

from dataclasses import dataclass

import numpy as np

from dimfuse.codegen.plan import ConstantSlot, FaultSlot, InputSlot, MatmulStep, OutputSlot, ScratchSlot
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


class Memory(list):
    """For each slot a `Buffer`, or the bytes of an argument passed by value. Scratch lies in one arena.

    The worker gives each buffer of a launch an allocation of its own, so the sanitizer still knows its ends.
    """

    def __init__(self, plan, arrays, poison):
        arena = np.empty(plan.arena_bytes, np.uint8)
        super().__init__(_allocate(slot, arrays, poison, arena) for slot in plan.slots)
        self._plan, self._poison = plan, poison

    def steps(self):
        """The plan's steps. Scratch is poisoned as it comes to life, which hides what lay there before."""
        lives = check_arena(self._plan)
        for time, step in enumerate(self._plan.steps):
            for slot in step.slots:
                if slot in lives and lives[slot].start == time:
                    self[slot].data[:] = self._poison
            yield step


def check_arena(plan):
    """The steps at which each scratch slot is live. Slots that are live together must not overlap."""
    lives = {}
    for time, step in enumerate(plan.steps):
        for slot in step.slots:
            if isinstance(plan.slots[slot], ScratchSlot):
                lives[slot] = range(lives[slot].start if slot in lives else time, time + 1)
    for time, step in enumerate(plan.steps):
        live = [plan.slots[slot] for slot, life in lives.items() if time in life]
        if isinstance(step, MatmulStep) and plan.workspace is not None:
            live.append(plan.slots[plan.workspace])
        end = 0
        for slot in sorted(live, key=lambda slot: (slot.offset, slot.nbytes)):
            assert slot.offset % 256 == 0, f"{slot} is not aligned"
            assert slot.offset >= end, f"{slot} overlaps another at step {time}"
            end = slot.offset + slot.nbytes
        assert end <= plan.arena_bytes, f"an arena of {plan.arena_bytes} bytes is too small at step {time}"
    return lives


def _allocate(slot, arrays, poison, arena):
    """`poison` is wherever a buffer has no element."""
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
        case ScratchSlot(nbytes, offset):
            return Buffer(arena[offset : offset + nbytes], 0, writable=True)
        case FaultSlot():
            return Buffer(np.zeros(4, np.uint8), 0, writable=True)


def _blank(layout, poison, writable):
    origin, nbytes = extent(layout)
    return Buffer(np.full(nbytes, poison, np.uint8), origin, writable)


def _holding(array, layout, poison):
    buffer = _blank(layout, poison, writable=False)
    buffer.view(layout.dtype, layout.shape, layout.strides)[...] = array
    return buffer
