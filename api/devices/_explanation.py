"""`explain` for a plug-in's device: what it runs itself, and what falls back to the CPU."""

from dataclasses import dataclass
from typing import Any

from dimfuse.codegen.explain import Explanation, KernelReport
from dimfuse.runtime.fallbacks import lacking
from dimfuse.runtime.plugins.steps import OnHost, Placement, Step

_FALLBACK = "CPU fallback"


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class DeviceExplanation(Explanation):
    """Its `kernels` are all the steps in order, each named for its core op."""

    device: str

    @staticmethod
    def of(
        device: str, *, kernels: tuple[KernelReport, ...], warnings: tuple[str, ...], **more: Any
    ) -> "DeviceExplanation":
        if ops := {kernel.name for kernel in kernels if _falls_back(kernel)}:
            warnings += (lacking(device, ops),)
        return DeviceExplanation(device=device, kernels=kernels, warnings=warnings, **more)

    @property
    def native(self) -> tuple[KernelReport, ...]:
        return tuple(kernel for kernel in self.kernels if not _falls_back(kernel))

    @property
    def fallbacks(self) -> tuple[KernelReport, ...]:
        return tuple(filter(_falls_back, self.kernels))

    def __str__(self) -> str:
        _, *lines = Explanation.__str__(self).split("\n")
        headline = f"{self.device}: native kernels: {len(self.native)}, CPU fallbacks: {len(self.fallbacks)}"
        return "\n".join([headline, *lines])


def explain_placement(placement: Placement) -> Explanation:
    """The host's own work, on sizes and numbers, is left out."""
    shown = (step for step in placement.steps if not isinstance(step, OnHost) or step.is_fallback)
    return Explanation(kernels=tuple(map(_report, shown)), warnings=())


def _report(step: Step) -> KernelReport:
    operation = step.operation
    return KernelReport(
        name=step.name,
        ops=(str(step.source),),
        bytes_moved=sum(x.nbytes for x in (*operation.inputs, operation.output)),
        schedule=f"{_FALLBACK if isinstance(step, OnHost) else 'native'}: {operation}",
        not_fused=(),
        is_library=False,
    )


def _falls_back(kernel: KernelReport) -> bool:
    return kernel.schedule.startswith(_FALLBACK)
