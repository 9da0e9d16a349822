"""`explain` for a plug-in's device: what it runs itself, and what falls back to the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from dimfuse.codegen.explain import Explanation, KernelReport, bytes_text
from dimfuse.runtime.fallbacks import lacking
from dimfuse.runtime.plugins.steps import OnHost, Placement, Step


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceExplanation(Explanation):
    """Its `kernels` are the native ones. Each report is named for its core op."""

    device: str
    steps: tuple[KernelReport, ...]
    """The kernels and the fallbacks, in order."""
    fallbacks: tuple[KernelReport, ...]

    def __str__(self) -> str:
        lines = [f"{self.device}: native kernels: {len(self.kernels)}, CPU fallbacks: {len(self.fallbacks)}"]
        for number, step in enumerate(self.steps, start=1):
            lines.append(f"{number}. {step.schedule}, {bytes_text(step.bytes_moved)}, for {step.ops[0]}")
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])


def explain_placements(label: str, placements: Sequence[Placement]) -> DeviceExplanation:
    shown = (step for x in placements for step in x.steps if not isinstance(step, OnHost) or step.is_fallback)
    reports = [(isinstance(step, OnHost), _report(step)) for step in shown]
    fallbacks = tuple(report for falls_back, report in reports if falls_back)
    return DeviceExplanation(
        device=label,
        steps=tuple(report for _, report in reports),
        kernels=tuple(report for falls_back, report in reports if not falls_back),
        fallbacks=fallbacks,
        warnings=(lacking(label, {report.name for report in fallbacks}),) if fallbacks else (),
    )


def _report(step: Step) -> KernelReport:
    operation = step.operation
    return KernelReport(
        name=operation.name,
        ops=(str(step.source),),
        bytes_moved=sum(x.nbytes for x in (*operation.inputs, operation.output)),
        schedule=f"{'CPU fallback' if isinstance(step, OnHost) else 'native'}: {operation}",
        not_fused=(),
        is_library=False,
    )
