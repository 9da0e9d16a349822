"""Builds the plan of one call from what the host program tells it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..lowering.arena import GRANULE
from ..lowering.host import Multiply, Run
from ..lowering.kernel import Kernel
from ..lowering.limits import DeviceLimits
from ..lowering.schedules.launch import Launch, Occasion, round_up
from ..lowering.schedules.mixed import MixedScheduler
from ..shapes.dtypes import Array, DType
from ..shapes.errors import UnsupportedError
from ..shapes.signature import Argument
from .plan import (
    WORKSPACE_BYTES,
    ConstantSlot,
    FaultSlot,
    InputSlot,
    KernelSource,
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

Operand = tuple[int, int, int, int, bool]


class Record(NamedTuple):
    """A step, and what it came from."""

    step: Step
    cause: Run | Multiply
    launch: Launch | None = None
    occasion: Occasion | None = None


class _Call(NamedTuple):
    """All that a schedule depends on. Equal layers make equal calls."""

    variants: Variants
    sizes: tuple[int, ...]
    misalignments: tuple[int, ...]
    largest: int


class _Scheduled(NamedTuple):
    occasion: Occasion
    launches: list[tuple[Launch, KernelSource, tuple[int, ...]]]
    """Each with its source and all its scalars."""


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
        self.tensor_bytes = self.workspace_bytes = 0
        """The two parts of the arena."""
        self.tensors: list[int] = []
        """The slots in the first part."""
        self._arguments, self._limits, self._checks, self._variants = arguments, limits, checks, variants
        self._slots: list[Slot] = []
        self._reaches: list[int] = []  # How far apart two elements of each slot can be.
        self._misalignments: dict[int | None, int] = {}
        self._schedules: dict[_Call, _Scheduled] = {}
        self._outputs: list[int] = []
        self._fault: int | None = None
        self._blas_workspace: int | None = None
        self._workspace = self._stacked = 0

    def finish(self) -> Plan:
        return Plan(
            slots=tuple(self._slots),
            steps=tuple(record.step for record in self.records),
            outputs=tuple(self._outputs),
            arena_bytes=self.tensor_bytes + self.workspace_bytes,
            workspace=self._blas_workspace,
        )

    def arena(self, nbytes: int, workspace: int) -> None:
        self.tensor_bytes, self._workspace = nbytes, workspace

    def input(self, position: int) -> int:
        argument = self._arguments[position]
        elements, reach = 0 if argument.by_value else 1, 0
        for size, stride in zip(argument.shape, argument.strides, strict=True):
            elements *= size if stride else 1
            reach += (size - 1) * abs(stride)
        slot = self._add(InputSlot(position), elements, reach)
        self._misalignments[slot] = argument.misalignment
        return slot

    def constant(self, array: Array) -> int:
        return self._add(ConstantSlot(array), array.size)

    def output(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
        self._outputs.append(self._add(OutputSlot(dtype, shape, strides), math.prod(shape)))
        return self._outputs[-1]

    def scratch(self, count: int, itemsize: int, offset: int = 0) -> int:
        self.tensors.append(self._add(ScratchSlot(count * itemsize, offset), count))
        return self.tensors[-1]

    def stack(self, count: int, itemsize: int) -> int:
        """A slot in the workspace that several steps share. It stays until `unstack`."""
        slot = self._in_workspace(count, itemsize)
        self._stacked += round_up(count * itemsize, GRANULE)
        return slot

    def unstack(self) -> None:
        self._stacked = 0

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
        if self._blas_workspace is None:
            self._blas_workspace = self._in_workspace(WORKSPACE_BYTES, 1)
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
        call = self._call(run, slots, sizes, largest)
        assert isinstance(call.variants.scheduler, MixedScheduler)
        return call.variants.scheduler.teams(self._occasion(call))

    def run(self, run: Run, slots: list[int], sizes: tuple[int, ...], largest: int) -> None:
        call = self._call(run, slots, sizes, largest)
        if call not in self._schedules:
            self._schedules[call] = self._schedule(call)
        occasion, launches = self._schedules[call]
        if run.kernel.can_fault:
            if self._fault is None:
                self._fault = self._add(FaultSlot(self._checks), 0)
            slots = [*slots, self._fault]
        if scratch_bytes := launches[0][0].scratch_bytes:
            slots = [*slots, self._in_workspace(scratch_bytes, 1)]
        for launch, source, scalars in launches:
            step = KernelStep(
                source=source,
                grid=_in_three_axes(launch.grid),
                block=_in_three_axes(launch.block),
                cluster=launch.cluster,
                shared_bytes=launch.shared_bytes,
                slots=tuple(slots),
                scalars=scalars,
                scalar_bytes=8 if occasion.wide else 4,
            )
            self.records.append(Record(step, run, launch, occasion))

    def _in_workspace(self, count: int, itemsize: int) -> int:
        nbytes = count * itemsize
        self.workspace_bytes = max(self.workspace_bytes, self._stacked + round_up(nbytes, GRANULE))
        return self._add(ScratchSlot(nbytes, self._workspace + self._stacked), count)

    def _call(self, run: Run, slots: Sequence[int | None], sizes: tuple[int, ...], largest: int) -> _Call:
        misalignments = tuple([self._misalignments.get(slot, 0) for slot in slots])
        reaches = [self._reaches[slot] for slot in slots if slot is not None]
        return _Call(self._variants(run.kernel), sizes, misalignments, max([largest, *reaches]))

    def _occasion(self, call: _Call) -> Occasion:
        return call.variants.occasion(call.sizes, call.misalignments, call.largest, self._limits)

    def _schedule(self, call: _Call) -> _Scheduled:
        variants, occasion = call.variants, self._occasion(call)
        common, launches = variants.scalars(occasion), []
        for launch in variants.scheduler.launches(occasion):
            if launch.grid[0] > self._limits.grid[0]:
                raise UnsupportedError(
                    f"a tensor of {call.largest} elements needs more blocks than a GPU can launch"
                )
            source = variants.source(launch.schedule, occasion.wide)
            launches.append((launch, source, (*common, *launch.scalars)))
        return _Scheduled(occasion, launches)

    def _add(self, slot: Slot, elements: int, reach: int = 0) -> int:
        self._slots.append(slot)
        self.elements.append(elements)
        self._reaches.append(max(elements, reach))
        return len(self._slots) - 1


def _in_three_axes(sizes: tuple[int, ...]) -> tuple[int, int, int]:
    x, y, z, *_ = *sizes, 1
    return x, y, z
