"""What a call would launch, worked out without running it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from dimfuse.codegen.explain import Explanation, explain
from dimfuse.codegen.plan import KernelSource, KernelStep
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.recorder import Record
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.runnable import host_remarks
from dimfuse.shapes.signature import Argument

if TYPE_CHECKING:
    from dimfuse.lowering.flow import Visit


class Preview(NamedTuple):
    """Data sizes are at their bounds. Both sides of a branch are shown, and one turn of a loop."""

    dispatcher: Dispatcher
    graph: Graph
    arguments: Sequence[Argument]
    data_sizes: Mapping[str, int] | None = None
    """Those that are not to be at their bounds."""

    def records(self) -> list[Record]:
        limits, visits = self.dispatcher.limits(), self._visits()
        return [x for planner, visit in visits for x in planner.record(visit.arguments, limits)[1].records]

    def kernels(self) -> list[KernelSource]:
        steps = [record.step for record in self.records()]
        return list(dict.fromkeys(step.source for step in steps if isinstance(step, KernelStep)))

    def explain(self) -> Explanation:
        limits, visits = self.dispatcher.limits(), self._visits()
        make: Callable[..., Explanation] = Explanation
        if on_plugin := self.dispatcher.placements(self.graph, self.arguments, self.data_sizes):
            from dimfuse.devices._explanation import DeviceExplanation, explain_placement

            label, placements = on_plugin
            make, parts = partial(DeviceExplanation.of, label), [*map(explain_placement, placements)]
        else:
            parts = [explain(planner, visit.arguments, limits) for planner, visit in visits]
        explanation = make(
            kernels=tuple(kernel for part in parts for kernel in part.kernels),
            warnings=(*dict.fromkeys(x for part in parts for x in part.warnings), *host_remarks(self.graph)),
            passes=self.graph.passes,
        )
        if (partition := self.dispatcher.partition(self.graph, self.arguments)) is None:
            return explanation
        from dimfuse._mesh.explaining import collective_reports, result_lines

        counted = ((visit, len(part.kernels)) for (_, visit), part in zip(visits, parts, strict=True))
        return replace(
            explanation, collectives=(*collective_reports(counted),), results=(*result_lines(partition),)
        )

    def _visits(self) -> list[tuple[Planner, "Visit"]]:
        return self.dispatcher.visits(self.graph, self.arguments, self.data_sizes)
