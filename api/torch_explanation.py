"""`explain`, for a torch program: a back end that reports each segment as it runs."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from dimfuse.codegen.explain import Explanation, explain
from dimfuse.runtime.arrays import describe
from dimfuse.shapes.from_torch import RunSegment, Stitched, compile_aten, stitch
from dimfuse.shapes.graph import Graph, Source
from dimfuse.torch_backend import segment_dispatcher

__all__ = ["TorchExplanation"]


@dataclass(frozen=True, slots=True)
class TorchExplanation:
    """How one call of a torch program runs: our segments in order, and the ops that torch runs between."""

    segments: list[Explanation] = field(default_factory=list)
    left_to_torch: list[Source] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [f"Segment {k}:\n{segment}" for k, segment in enumerate(self.segments, start=1)]
        left = "".join(f"\n  {source}" for source in self.left_to_torch)
        return "\n\n".join([*parts, f"Left to torch:{left or ' nothing'}"])


# Dynamo keeps a few compilations of each function, by back end. A back end for each explanation would use
# them all up, so there is one, and its graphs find the report here.
_REPORT: ContextVar[TorchExplanation] = ContextVar("report")


def explain_call(function: Callable[..., Any], args: Any, kwargs: Any) -> TorchExplanation:
    """Run `function` once with dynamic shapes, and report what ran."""
    report = TorchExplanation()
    token = _REPORT.set(report)
    try:
        # At its limit Dynamo would run the function uncompiled, and the report would be empty.
        with torch._dynamo.config.patch(recompile_limit=torch._dynamo.config.accumulated_recompile_limit):
            torch.compile(function, backend=_explaining_backend, dynamic=True)(*args, **kwargs)
    finally:
        _REPORT.reset(token)
    return report


def _explaining_backend(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    def compile_segment(graph: Graph, place: torch.device) -> RunSegment:
        dispatcher = segment_dispatcher(graph, place, None)

        def segment(*arrays: Any) -> Sequence[Any]:
            if report := _REPORT.get(None):  # There is none in a backward pass that runs later.
                arguments = [describe(array) for array in arrays]
                report.segments.append(explain(dispatcher.planner(graph), arguments, dispatcher.limits()))
            return dispatcher(arrays)[1]

        return segment

    def compile_graph(aten: fx.GraphModule) -> Stitched:
        stitched = stitch(aten, compile_segment)

        def run(*inputs: Any) -> Any:
            if report := _REPORT.get(None):
                report.left_to_torch.extend(stitched.left_to_torch)
            return stitched.run(*inputs)

        return stitched._replace(run=run)

    return compile_aten(module, example_inputs, compile_graph)
