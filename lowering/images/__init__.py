"""Convolutions and pooling. Images stay channels-last from one convolution to the next."""

from collections.abc import Callable
from dataclasses import replace

from ...shapes.builder import GraphBuilder
from ...shapes.graph import Graph, Node, Value
from ...shapes.ops.windows import lowest
from . import packed, windows  # noqa: F401  (They register formulas.)
from .convolution import convolve
from .transposed import convolve_transposed


def rewrite(graph: Graph) -> Graph:
    """Write each sliding op in the form that kernels run. Weights are rearranged by ops, which fold away."""
    return replace(graph, nodes=tuple(new for old in graph.nodes for new in _expand(old, graph)))


def _expand(node: Node, graph: Graph) -> tuple[Node, ...]:
    if node.op not in _FORMS:
        return (node,)
    builder = GraphBuilder(facts=graph.facts)
    with builder.at(node.source):
        result = _FORMS[node.op](builder, *node.inputs, **node.attributes)
    *steps, last = builder.finish([result]).nodes
    assert last.output is result
    return *steps, replace(last, outputs=node.outputs)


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
