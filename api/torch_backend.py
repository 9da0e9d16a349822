"""The back end behind ``torch.compile(model, backend="dimfuse")``."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from dimfuse.codegen.explain import Explanation, explain
from dimfuse.runtime.arrays import describe
from dimfuse.runtime.device import Device
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_torch import RunSegment, Stitched, compile_aten, stitch
from dimfuse.shapes.graph import Graph, Source

__all__ = ["TorchExplanation", "backend"]


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile a graph that Dynamo captured. It runs where its tensors are, or on ``options["device"]``."""
    options = dict(options or {})
    device = options.pop("device", None)
    if options or mode not in (None, "default"):
        raise InputError(
            f"the dimfuse back end has no modes and one option, 'device'; got {options or mode!r}"
        )

    def compile_segment(graph: Graph, place: torch.device) -> RunSegment:
        dispatch = _dispatcher(graph, place, device).__call__

        def segment(*arrays: Any) -> Sequence[Any]:
            return dispatch(arrays)[1]

        return segment

    return compile_aten(module, example_inputs, lambda aten: stitch(aten, compile_segment))


def _dispatcher(graph: Graph, place: torch.device, device: str | Device | None) -> Dispatcher:
    return Dispatcher(lambda _: graph, "cpu" if device is None and place.type == "cpu" else device)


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
        dispatcher = _dispatcher(graph, place, None)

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
