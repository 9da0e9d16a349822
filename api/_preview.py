"""What a call would launch, worked out without running it."""

from collections.abc import Sequence
from typing import NamedTuple

from dimfuse.codegen.explain import Explanation, explain
from dimfuse.codegen.plan import KernelSource, KernelStep
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.signature import Argument


class Preview(NamedTuple):
    """Data sizes are at their bounds. Both sides of a branch are shown, and one turn of a loop."""

    dispatcher: Dispatcher
    graph: Graph
    arguments: Sequence[Argument]

    def kernels(self) -> list[KernelSource]:
        limits, visits = self.dispatcher.limits(), self.dispatcher.visits(self.graph, self.arguments)
        steps = [step for planner, visit in visits for step in planner.plan(visit.arguments, limits).steps]
        return list(dict.fromkeys(step.source for step in steps if isinstance(step, KernelStep)))

    def explain(self) -> Explanation:
        limits, visits = self.dispatcher.limits(), self.dispatcher.visits(self.graph, self.arguments)
        parts = [explain(planner, visit.arguments, limits) for planner, visit in visits]
        return Explanation(
            kernels=tuple(kernel for part in parts for kernel in part.kernels),
            warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        )
