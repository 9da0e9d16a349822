"""The back end behind ``torch.compile(model, backend="dimfuse")``."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from dimfuse._passes import checked
from dimfuse._passes.parameters import Frozen
from dimfuse._plugins import load_installed_plugins
from dimfuse.lowering.rewriting import Pass, Rewrite, apply_all
from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.runtime.steady import signer
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_torch import RunSegment, compile_aten, stitch
from dimfuse.shapes.graph import Graph
from dimfuse.torch_explanation import reporting_segment, reporting_torch_ops

__all__ = ["backend"]


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile a graph that Dynamo captured. It runs where its tensors are, or on ``options["device"]``.

    ``options["passes"]`` are applied to each segment, of the backward pass too.
    """
    options = dict(options or {})
    device, passes = options.pop("device", None), checked(options.pop("passes", None))
    if options or mode not in (None, "default"):
        takes = "no modes and two options, 'device' and 'passes'"
        raise InputError(f"the dimfuse back end has {takes}; got {options or mode!r}")
    load_installed_plugins()
    trains = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in example_inputs)
    freezes = not trains and any(isinstance(x, Rewrite) and x.constants for x in passes)
    compile_segment = partial(_segment, device=device, passes=passes, freezes=freezes)
    return compile_aten(
        module, example_inputs, lambda aten: reporting_torch_ops(stitch(aten, compile_segment))
    )


def _segment(
    graph: Graph, place: torch.device, *, device: DeviceLike, passes: Sequence[Pass], freezes: bool
) -> RunSegment:
    def build(rewritten: Graph) -> RunSegment:
        return reporting_segment(segment_dispatcher(rewritten, place, device), rewritten)

    if not freezes:
        return build(apply_all(passes, graph))
    frozen = Frozen(graph, passes, build)

    def segment(*arrays: Any) -> Sequence[Any]:
        return frozen(arrays)(*arrays)

    return segment


def segment_dispatcher(graph: Graph, place: torch.device, device: DeviceLike) -> Dispatcher:
    """Runs one graph on `device`, or else where its tensors are."""
    device = "cpu" if device is None and place.type == "cpu" else device
    # Even with dynamic=True, Dynamo gives parameters constant shapes.
    steady = [bool(x.shape) and all(dim.is_Integer for dim in x.shape) for x in graph.inputs]
    return Dispatcher(lambda _: graph, device, sign=signer(steady))
