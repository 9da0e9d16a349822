"""The back end behind ``torch.compile(model, backend="dimfuse")``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from dimfuse.runtime.device import Device
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.runtime.steady import signer
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_torch import RunSegment, compile_aten, stitch
from dimfuse.shapes.graph import Graph

__all__ = ["backend"]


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
        dispatch = segment_dispatcher(graph, place, device).__call__

        def segment(*arrays: Any) -> Sequence[Any]:
            return dispatch(arrays)[1]

        return segment

    return compile_aten(module, example_inputs, lambda aten: stitch(aten, compile_segment))


def segment_dispatcher(graph: Graph, place: torch.device, device: str | Device | None) -> Dispatcher:
    """Runs one graph on `device`, or else where its tensors are."""
    device = "cpu" if device is None and place.type == "cpu" else device
    # Even with dynamic=True, Dynamo gives parameters constant shapes.
    steady = [bool(x.shape) and all(dim.is_Integer for dim in x.shape) for x in graph.inputs]
    return Dispatcher(lambda _: graph, device, sign=signer(steady))
