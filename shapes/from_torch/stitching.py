"""The Python function that runs a partitioned graph: calls of our segments, with torch's ops between them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from ..graph import Graph, Source
from .metadata import is_view, source_of, tensors_of
from .partition import Compiled, Partition

RunSegment = Callable[..., Sequence[Any]]


class Stitched(NamedTuple):
    run: Callable[..., Any]
    left_to_torch: list[Source]  # Without views and size arithmetic, which launch nothing.


def stitch(module: fx.GraphModule, compile_segment: Callable[[Graph, torch.device], RunSegment]) -> Stitched:
    """Replace what we can translate of a functional ATen graph by what `compile_segment` makes of it."""
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    left: list[Source] = []

    def copy_of(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
            if _launches(node):
                left.append(source_of(node))
        return copies[node]

    for step in Partition(module.graph).steps:
        if not isinstance(step, Compiled):
            copy_of(step)
            continue
        segment = step.segment
        inputs = [
            graph.call_method("item", (copy_of(node),)) if unwrapped else copy_of(node)
            for node, unwrapped in segment.inputs
        ]
        if not segment.reads_tensors:
            inputs.append(
                graph.call_function(torch.empty, (0,), {"dtype": torch.bool, "device": segment.device})
            )
        run = compile_segment(segment.finish(step.outputs), segment.device)
        results = graph.call_function(run, tuple(inputs))
        for k, node in enumerate(step.outputs):
            copies[node] = graph.call_function(operator.getitem, (results, k))
    return Stitched(fx.GraphModule(module, graph).forward, left)


def _launches(node: fx.Node) -> bool:
    is_op = node.op == "call_function" and node.target is not operator.getitem
    return is_op and bool(tensors_of(node)) and not is_view(node)
