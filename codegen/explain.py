"""What a call would launch, and why."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from ..lowering.limits import DeviceLimits
from ..shapes.graph import PassReport
from ..shapes.signature import Argument
from .plan import KernelStep, MatmulStep
from .planner import Planner
from .recorder import Record
from .traffic import kernel_traffic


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
        return _entry(f"{self.name}, {bytes_text(self.bytes_moved)}", fields)


@dataclass(frozen=True, slots=True, kw_only=True)
class CollectiveReport:
    """One exchange between the ranks of a mesh."""

    kind: str
    """One of all-reduce, reduce-scatter, all-gather, all-to-all and send/receive."""
    op: str
    """The user's op that needs it."""
    tensor: str
    change: str
    mesh_dims: tuple[str, ...]
    bytes_sent: int
    """By the rank that sends most."""
    reason: str
    """Empty if the program asks for it."""
    after: int
    """How many kernels come before it."""

    def __str__(self) -> str:
        along = f" along {', '.join(self.mesh_dims)}" if self.mesh_dims else ""
        fields = [("for", self.op), ("moves", f"{self.tensor} from {self.change}")]
        fields += [("because", self.reason)] * bool(self.reason)
        return _entry(f"{self.kind}{along}, {bytes_text(self.bytes_sent)} sent", fields)


def _entry(heading: str, fields: Sequence[tuple[str, str]]) -> str:
    lines = [
        textwrap.fill(text, 110, initial_indent=f"  {label + ':':<11}", subsequent_indent=" " * 13)
        for label, text in fields
    ]
    return "\n".join([heading, *lines])


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    kernels: tuple[KernelReport, ...]
    warnings: tuple[str, ...]
    passes: tuple[PassReport, ...] = ()
    collectives: tuple[CollectiveReport, ...] = ()
    """On a mesh. The kernels are then those of the first rank of each mesh."""
    results: tuple[str, ...] = ()
    """On a mesh: the placements and the local shape of each."""

    def __str__(self) -> str:
        library = sum(kernel.is_library for kernel in self.kernels)
        total = bytes_text(sum(kernel.bytes_moved for kernel in self.kernels))
        lines = [f"kernels: {len(self.kernels) - library}, library calls: {library}, moved: {total}"]
        if self.results:
            sent = bytes_text(sum(x.bytes_sent for x in self.collectives))
            lines[0] += f", collectives: {len(self.collectives)}, sent: {sent}"
        steps = [(number, f"{number}. {kernel}") for number, kernel in enumerate(self.kernels, start=1)]
        steps += [(x.after, str(x)) for x in self.collectives]
        lines += [text for _, text in sorted(steps, key=lambda step: step[0])]
        lines += [f"result: {result}" for result in self.results]
        lines += map(str, self.passes)
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from .explain_html import explanation_html

        return explanation_html(self)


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
    assert record.launch and record.occasion
    counts = [elements[slot] for slot in record.step.slots]
    return kernel_traffic(record.launch.schedule, record.occasion.value, counts) + record.launch.scratch_bytes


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
