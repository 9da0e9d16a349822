"""The back end behind ``torch.compile(model, backend="dimfuse")``."""

import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from dimfuse.runtime.arrays import describe
from dimfuse.runtime.device import Device
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_torch import decompositions, stitch
from dimfuse.shapes.graph import Graph, Source

if TYPE_CHECKING:
    from dimfuse.codegen.explain import Explanation

__all__ = ["TorchExplanation", "backend"]


@dataclass(frozen=True, slots=True)
class TorchExplanation:
    """How one call of a torch program runs: our segments in order, and the ops that torch runs between them."""

    segments: list["Explanation"] = field(default_factory=list)
    left_to_torch: list[Source] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [f"Segment {k}:\n{segment}" for k, segment in enumerate(self.segments, start=1)]
        left = "".join(f"\n  {source}" for source in self.left_to_torch)
        return "\n\n".join([*parts, f"Left to torch:{left or ' nothing'}"])


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile a graph that Dynamo captured. The one option, "device", runs it elsewhere than its tensors are."""
    options = dict(options or {})
    device = options.pop("device", None)
    if options or mode not in (None, "default"):
        raise InputError(
            f"the dimfuse back end has one option, 'device', and no modes; got {options or mode!r}"
        )
    return _compile(module, example_inputs, device, None)


def explain_call(function: Callable[..., Any], args: Any, kwargs: Any) -> TorchExplanation:
    """Run `function` once with dynamic shapes, and report what ran."""
    report = TorchExplanation()

    def call() -> Any:
        return function(*args, **kwargs)

    # Dynamo keeps a bounded cache on each code object, which explanations must neither fill nor find full.
    fresh = types.FunctionType(call.__code__.replace(), call.__globals__, closure=call.__closure__)
    with torch._dynamo.config.patch(recompile_limit=torch._dynamo.config.accumulated_recompile_limit):
        torch.compile(
            fresh, backend=lambda module, inputs: _compile(module, inputs, None, report), dynamic=True
        )()
    return report


def _compile(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    device: str | Device | None,
    report: TorchExplanation | None,
) -> Callable[..., Any]:
    """AOTAutograd removes mutation and aliasing, and hands us an ATen graph for each of forward and backward."""

    def compile_segment(graph: Graph, place: torch.device) -> Callable[[Sequence[Any]], Sequence[Any]]:
        dispatcher = Dispatcher(lambda _: graph, "cpu" if device is None and place.type == "cpu" else device)

        def segment(arrays: Sequence[Any]) -> Sequence[Any]:
            if report is not None:
                from dimfuse.codegen.explain import explain

                arguments = [describe(array) for array in arrays]
                report.segments.append(explain(dispatcher.planner(graph), arguments, dispatcher.limits()))
            return dispatcher(arrays)[1]

        return segment

    def compile_aten(aten: fx.GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        stitched = stitch(aten, compile_segment)
        forward = stitched.module.forward
        if report is not None:
            report.left_to_torch.extend(stitched.left_to_torch)

        def run(inputs: list[Any]) -> Any:
            return forward(*inputs)

        run._boxed_call = True  # type: ignore[attr-defined]  # It takes one list, as AOTAutograd prefers.
        return run

    compiler = aot_autograd(
        fw_compiler=compile_aten,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=False,
    )
    compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled
