"""Convolutions and pooling. Images stay channels-last from one convolution to the next."""

from collections.abc import Callable
from dataclasses import replace

from ...shapes.builder import GraphBuilder
from ...shapes.graph import Graph, Node, Value
from ...shapes.ops.windows import lowest
from . import packed, strips, windows  # noqa: F401  (They register formulas.)
from .convolution import convolve
from .norms import group_norm, grouped_image
from .sweeps import swept
from .transposed import convolve_transposed

__all__ = ["rewrite", "swept"]


def rewrite(graph: Graph) -> Graph:
    """Write each sliding op in the form that kernels run. Weights are rearranged by ops, which fold away."""
    makers: dict[Value, Node] = {}  # Of the values that come from a convolution.
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.op in ("conv", "conv_transpose") or any(value in makers for value in node.inputs):
            makers.update(dict.fromkeys(node.outputs, node))
        if node.op in _FORMS:
            nodes += _replacement(graph, node, _FORMS[node.op], *node.inputs, **node.attributes)
        elif node.op == "layer_norm" and (image := grouped_image(node, makers)) in makers:
            nodes += _replacement(graph, node, group_norm, image, node)
        else:
            nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _replacement(
    graph: Graph, node: Node, form: Callable[..., Value], /, *operands: object, **attributes: object
) -> list[Node]:
    builder = GraphBuilder(facts=graph.facts)
    with builder.at(node.source):
        result = form(builder, *operands, **attributes)
    *steps, last = builder.finish([result]).nodes
    assert last.output is result
    return [*steps, replace(last, outputs=node.outputs)]


def _pool_max(builder: GraphBuilder, x: Value, **window: object) -> Value:
    taps = builder.add("unfold", x, fill=lowest(x.dtype), **window)
    return builder.add("max", taps, axes=range(x.rank, taps.rank), allow_empty=True)


def _pool_sum(builder: GraphBuilder, x: Value, **window: object) -> Value:
    taps = builder.add("unfold", x, **window)
    return builder.add("sum", taps, axes=range(x.rank, taps.rank))


_FORMS: dict[str, Callable[..., Value]] = {
    "conv": convolve,
    "conv_transpose": convolve_transposed,
    "pool_max": _pool_max,
    "pool_sum": _pool_sum,
}
