"""`explain`, for a torch program: each segment reports as it runs."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch

from dimfuse._preview import Preview
from dimfuse.codegen import markup
from dimfuse.codegen.explain import Explanation
from dimfuse.runtime.arrays import describe
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.from_torch import RunSegment, Stitched
from dimfuse.shapes.graph import Graph, Source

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

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        left = markup.table("Left to torch", [(str(source),) for source in self.left_to_torch])
        heading = f"segments: {len(self.segments)}, ops left to torch: {len(self.left_to_torch)}"
        return markup.report(heading, [*(segment._repr_html_() for segment in self.segments), left])


_REPORT: ContextVar[TorchExplanation | None] = ContextVar("report", default=None)


def explain_call(function: Callable[..., Any], args: Any, kwargs: Any) -> TorchExplanation:
    """Run `function`, and report what ran. Unless we have compiled it, it is compiled with dynamic shapes."""
    from dimfuse.torch_backend import backend

    report = TorchExplanation()
    token = _REPORT.set(report)
    try:
        # At its limit Dynamo would run the function uncompiled, and the report would be empty.
        with torch._dynamo.config.patch(recompile_limit=torch._dynamo.config.accumulated_recompile_limit):
            if isinstance(function, torch._dynamo.OptimizedModule) or hasattr(
                function, "_torchdynamo_orig_callable"
            ):
                function(*args, **kwargs)
            if not report.segments and not report.left_to_torch:
                torch.compile(function, backend=backend, dynamic=True)(*args, **kwargs)
    finally:
        _REPORT.reset(token)
    return report


def reporting_segment(dispatcher: Dispatcher, graph: Graph) -> RunSegment:
    dispatch, current_report = dispatcher.__call__, _REPORT.get

    def segment(*arrays: Any) -> Sequence[Any]:
        if (report := current_report()) is not None:
            report.segments.append(Preview(dispatcher, graph, [describe(x) for x in arrays]).explain())
        return dispatch(arrays)[1]

    return segment


def reporting_torch_ops(stitched: Stitched) -> Stitched:
    def run(*inputs: Any) -> Any:
        if (report := _REPORT.get()) is not None:
            report.left_to_torch.extend(stitched.left_to_torch)
        return stitched.run(*inputs)

    return stitched._replace(run=run) if stitched.left_to_torch else stitched
