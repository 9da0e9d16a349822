"""The memory behind each slot of a plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...codegen.plan import (
    ConstantSlot,
    FaultSlot,
    InputSlot,
    MatmulStep,
    OutputSlot,
    Plan,
    ScratchSlot,
    Slot,
    Step,
)
from ...shapes.dtypes import Array, DType
from ...shapes.signature import Argument
from ..arrays import describe, to_host
from ..extent import extent
from ..parameters import pack_value
from .errors import require


@dataclass
class Buffer:
    data: Array  # Bytes, from an address that is aligned to 16.
    origin: int  # Where the slot's address points.
    writable: bool

    def view(self, dtype: DType, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
        """Strides and offset are in elements. NumPy refuses a view that leaves the buffer."""
        if 0 in shape:
            return np.empty(shape, dtype)
        strides = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, self.data, self.origin + offset * dtype.itemsize, strides)


class Memory(dict[int, Buffer]):
    """A `Buffer` for each slot, apart from the arguments passed `by_value`. Scratch lies in one arena.

    The worker gives each buffer of a launch an allocation of its own, so the sanitizer still knows its ends.
    """

    def __init__(self, plan: Plan, arrays: Sequence[Any], poison: int) -> None:
        arena = np.empty(plan.arena_bytes, np.uint8)
        held = dict(enumerate(_allocate(slot, arrays, poison, arena) for slot in plan.slots))
        super().__init__({index: x for index, x in held.items() if isinstance(x, Buffer)})
        self.by_value = {index: x for index, x in held.items() if isinstance(x, bytes)}
        self._plan, self._poison = plan, poison

    def steps(self) -> Iterator[Step]:
        """The plan's steps. Scratch is poisoned as it comes to life, which hides what lay there before."""
        lives = check_arena(self._plan)
        for time, step in enumerate(self._plan.steps):
            for slot in step.slots:
                if slot in lives and lives[slot].start == time:
                    self[slot].data[:] = self._poison
            yield step


def check_arena(plan: Plan) -> dict[int, range]:
    """The steps at which each scratch slot is live. Slots that are live together must not overlap."""
    scratch = {index: slot for index, slot in enumerate(plan.slots) if isinstance(slot, ScratchSlot)}
    lives: dict[int, range] = {}
    for time, step in enumerate(plan.steps):
        for slot in step.slots:
            if slot in scratch:
                lives[slot] = range(lives[slot].start if slot in lives else time, time + 1)
    for time, step in enumerate(plan.steps):
        live = [scratch[slot] for slot, life in lives.items() if time in life]
        if isinstance(step, MatmulStep) and plan.workspace is not None:
            live.append(scratch[plan.workspace])
        end = 0
        for part in sorted(live, key=lambda part: (part.offset, part.nbytes)):
            require(part.offset % 256 == 0, f"{part} is not aligned")
            require(part.offset >= end, f"{part} overlaps another at step {time}")
            end = part.offset + part.nbytes
        require(end <= plan.arena_bytes, f"an arena of {plan.arena_bytes} bytes is too small at step {time}")
    return lives


def _allocate(slot: Slot, arrays: Sequence[Any], poison: int, arena: Array) -> Buffer | bytes:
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


def _blank(layout: Argument, poison: int, writable: bool) -> Buffer:
    origin, nbytes = extent(layout)
    return Buffer(np.full(nbytes, poison, np.uint8), origin, writable)


def _holding(array: Array, layout: Argument, poison: int) -> Buffer:
    buffer = _blank(layout, poison, writable=False)
    buffer.view(layout.dtype, layout.shape, layout.strides)[...] = array
    return buffer
