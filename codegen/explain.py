"""What a call would launch, and why."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..lowering.host import Run
from ..lowering.ir import Buffer, Load, Result, Store, walk
from ..lowering.limits import DeviceLimits
from ..lowering.schedules.reductions import ReductionSchedule
from ..shapes.signature import Argument
from .plan import KernelStep, MatmulStep
from .planner import Planner
from .recorder import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class KernelReport:
    """One launch, or one call of a library."""

    name: str
    ops: tuple[str, ...]
    """The user's ops that it computes, each with its name or place."""
    bytes_moved: int
    """What it must read and write, counting each element once."""
    schedule: str
    not_fused: tuple[str, ...]
    """Why it is not part of the kernel that it follows."""
    is_library: bool

    def __str__(self) -> str:
        fields = [("ops", ", ".join(self.ops) or "copy"), ("schedule", self.schedule)]
        fields += [("not fused", reason) for reason in self.not_fused]
        lines = [
            textwrap.fill(text, 110, initial_indent=f"  {label + ':':<11}", subsequent_indent=" " * 13)
            for label, text in fields
        ]
        return "\n".join([f"{self.name}, {bytes_text(self.bytes_moved)}", *lines])


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    kernels: tuple[KernelReport, ...]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        library = sum(kernel.is_library for kernel in self.kernels)
        total = bytes_text(sum(kernel.bytes_moved for kernel in self.kernels))
        lines = [f"kernels: {len(self.kernels) - library}, library calls: {library}, moved: {total}"]
        lines += [f"{number}. {kernel}" for number, kernel in enumerate(self.kernels, start=1)]
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])


def explain(planner: Planner, arguments: Sequence[Argument], limits: DeviceLimits) -> Explanation:
    program, recorder = planner.record(arguments, limits)
    reports = []
    for before, record in zip([None, *recorder.records], recorder.records, strict=False):
        step, origin = record.step, record.cause.origin
        if isinstance(step, MatmulStep):
            name, moved = "cuBLAS", _product_bytes(step)
            schedule = f"{step.batch} x [{step.m}, {step.k}] @ [{step.k}, {step.n}]"
            schedule += " + bias" * (step.bias is not None) + " + addend" * (step.addend is not None)
            schedule += ", then ReLU" * step.relu
        else:
            name, moved, schedule = (
                step.source.name,
                _kernel_bytes(record, recorder.elements),
                _schedule(record),
            )
        is_later_stage = before is not None and before.cause is record.cause
        reports.append(
            KernelReport(
                name=name,
                ops=tuple(map(str, origin.sources)),
                bytes_moved=moved,
                schedule=schedule,
                not_fused=("it needs the results of all blocks",) if is_later_stage else origin.not_fused,
                is_library=isinstance(step, MatmulStep),
            )
        )
    return Explanation(kernels=tuple(reports), warnings=program.warnings)


def _schedule(record: Record) -> str:
    step = record.step
    assert isinstance(step, KernelStep) and record.launch
    cluster = f" in clusters of {step.cluster}" if step.cluster > 1 else ""
    wide = ", 64-bit indices" if step.scalar_bytes == 8 else ""
    launch = f"{math.prod(step.grid)} blocks of {step.block[0]} x {step.block[1]} threads{cluster}{wide}"
    return f"{record.launch.schedule.describe()}; {launch}"


def _kernel_bytes(record: Record, elements: Sequence[int]) -> int:
    """An access touches one element for each point of its axes, and a buffer has only so many."""
    assert isinstance(record.cause, Run) and record.launch and record.occasion
    touched: Counter[tuple[Buffer, type]] = Counter()
    schedule = record.launch.schedule
    # One stage of a split finds in scratch the results of the stages before it.
    is_stage = isinstance(schedule, ReductionSchedule) and schedule.stage is not None
    for term in walk(schedule.terms(), enter=lambda term: not (is_stage and isinstance(term, Result))):
        if isinstance(term, Load | Store):
            points = math.prod(record.occasion.value(axis.size) for axis in term.offset.axes)
            touched[term.buffer, type(term)] += points
    slots = record.step.slots
    moved = sum(min(count, elements[slots[b.number]]) * b.dtype.itemsize for (b, _), count in touched.items())
    return moved + record.launch.scratch_bytes


def _product_bytes(step: MatmulStep) -> int:
    left, right = (step.batch if matrices.batch_stride else 1 for matrices in (step.left, step.right))
    results = step.batch * step.m * step.n * (1 if step.addend is None else 2)
    bias = 0 if step.bias is None else step.n
    return (left * step.m * step.k + right * step.k * step.n + results + bias) * step.dtype.itemsize


def bytes_text(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{count / (1 << power):.1f} {unit}"
    return f"{count} B"
