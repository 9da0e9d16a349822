"""Builds the plan of one call from what the host program tells it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..lowering.host import Multiply, Run
from ..lowering.kernel import Kernel
from ..lowering.limits import DeviceLimits
from ..lowering.schedules.launch import Launch, Occasion, division_constants
from ..lowering.schedules.mixed import MixedScheduler
from ..shapes.dtypes import Array, DType
from ..shapes.errors import UnsupportedError
from ..shapes.signature import Argument
from .plan import (
    ConstantSlot,
    FaultSlot,
    InputSlot,
    KernelStep,
    MatmulStep,
    Matrices,
    OutputSlot,
    Plan,
    ScratchSlot,
    Slot,
    Step,
)
from .variants import Variants

_WIDE = 2**31 - 2**26
"""From here on indices have 64 bits. The margin is for the threads that run past the end of an axis."""

Operand = tuple[int, int, int, int, bool]


class Record(NamedTuple):
    """A step, and what it came from."""

    step: Step
    cause: Run | Multiply
    launch: Launch | None = None
    occasion: Occasion | None = None


class Recorder:
    def __init__(
        self,
        arguments: Sequence[Argument],
        limits: DeviceLimits,
        checks: tuple[str, ...],
        variants: Callable[[Kernel], Variants],
    ) -> None:
        self.records: list[Record] = []
        self.elements: list[int] = []
        """How many distinct elements each slot has."""
        self._arguments, self._limits, self._checks, self._variants = arguments, limits, checks, variants
        self._slots: list[Slot] = []
        self._outputs: list[int] = []
        self._fault: int | None = None

    def finish(self) -> Plan:
        return Plan(tuple(self._slots), tuple(record.step for record in self.records), tuple(self._outputs))

    def input(self, position: int) -> int:
        argument = self._arguments[position]
        moving = (size for size, stride in zip(argument.shape, argument.strides, strict=True) if stride)
        return self._add(InputSlot(position), 0 if argument.by_value else math.prod(moving))

    def constant(self, array: Array) -> int:
        return self._add(ConstantSlot(array), array.size)

    def output(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
        self._outputs.append(self._add(OutputSlot(dtype, shape, strides), math.prod(shape)))
        return self._outputs[-1]

    def scratch(self, count: int, itemsize: int) -> int:
        return self._add(ScratchSlot(count * itemsize), count)

    def multiply(
        self,
        cause: Multiply,
        sizes: tuple[int, ...],
        left: Operand,
        right: Operand,
        out: int,
        bias: int | None,
        addend: int | None,
    ) -> None:
        batch, m, n, k = sizes
        dtype = cause.product.out.dtype
        step = MatmulStep(
            dtype=dtype,
            batch=batch,
            m=m,
            n=n,
            k=k,
            left=Matrices(*left),
            right=Matrices(*right),
            out=out,
            bias=bias,
            addend=addend,
            relu=cause.product.relu,
        )
        self.records.append(Record(step, cause))

    def count_teams(self, run: Run, slots: Sequence[int | None], sizes: tuple[int, ...], largest: int) -> int:
        variants = self._variants(run.kernel)
        assert isinstance(variants.scheduler, MixedScheduler)
        return variants.scheduler.teams(self._occasion(variants, slots, sizes, largest))

    def run(self, run: Run, slots: list[int], sizes: tuple[int, ...], largest: int) -> None:
        variants = self._variants(run.kernel)
        occasion = self._occasion(variants, slots, sizes, largest)
        launches = variants.scheduler.launches(occasion)
        if run.kernel.can_fault:
            if self._fault is None:
                self._fault = self._add(FaultSlot(self._checks), 0)
            slots = [*slots, self._fault]
        if launches[0].scratch_bytes:
            slots = [*slots, self.scratch(launches[0].scratch_bytes, 1)]
        divisors = [
            x for d in run.kernel.divisors for x in division_constants(occasion.value(d), occasion.wide)
        ]
        for launch in launches:
            if launch.grid[0] > self._limits.grid[0]:
                raise UnsupportedError(
                    f"a tensor of {largest} elements needs more blocks than a GPU can launch"
                )
            step = KernelStep(
                source=variants.source(launch.schedule, occasion.wide),
                grid=(*launch.grid, 1),
                block=(*launch.block, 1),
                cluster=launch.cluster,
                shared_bytes=launch.shared_bytes,
                slots=tuple(slots),
                scalars=(*sizes, *divisors, *launch.scalars),
                scalar_bytes=8 if occasion.wide else 4,
            )
            self.records.append(Record(step, run, launch, occasion))

    def _occasion(
        self, variants: Variants, slots: Sequence[int | None], sizes: tuple[int, ...], largest: int
    ) -> Occasion:
        found = [None if slot is None else self._slots[slot] for slot in slots]
        arguments = [
            self._arguments[slot.position] if isinstance(slot, InputSlot) else None for slot in found
        ]
        reaches = [_reach(argument) for argument in arguments if argument]
        reaches += [self.elements[slot] for slot in slots if slot is not None]
        return Occasion(
            parameters=variants.bind(sizes),
            misalignments=tuple(argument.misalignment if argument else 0 for argument in arguments),
            wide=max(largest, variants.largest_literal, *reaches, *map(abs, sizes)) >= _WIDE,
            limits=self._limits,
        )

    def _add(self, slot: Slot, elements: int) -> int:
        self._slots.append(slot)
        self.elements.append(elements)
        return len(self._slots) - 1


def _reach(argument: Argument) -> int:
    """How far apart two of its elements can be."""
    return sum(
        (size - 1) * abs(stride) for size, stride in zip(argument.shape, argument.strides, strict=True)
    )
