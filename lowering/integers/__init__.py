"""Products and convolutions of 8-bit operands, on tensor cores.

Front ends write them as they are defined: in int32 or in float32, on operands that have had their zero points
subtracted. This finds the bytes again, multiplies those, and accounts for zero points and scales afterwards.
"""

from dataclasses import replace

from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import BYTES
from ...shapes.graph import Graph, Node, Value
from . import formulas  # noqa: F401  (It registers one.)
from .operands import quantized
from .products import convolve, multiply

__all__ = ["rewrite"]

_FORMS = {"matmul": multiply, "conv": convolve}


def rewrite(graph: Graph) -> Graph:
    """It must come before constants are folded, which would turn small weights into floats."""
    if not any(x.dtype in BYTES for node in graph.nodes for x in node.inputs):
        return graph
    makers = {value: node for node in graph.nodes for value in node.outputs}
    return replace(graph, nodes=tuple(new for old in graph.nodes for new in _rewritten(graph, old, makers)))


def _rewritten(graph: Graph, node: Node, makers: dict[Value, Node]) -> list[Node]:
    if node.op not in _FORMS:
        return [node]
    builder = GraphBuilder(facts=graph.facts)
    with builder.at(node.source):
        left = quantized(builder, node.inputs[0], makers)
        right = left and quantized(builder, node.inputs[1], makers)
        result = left and right and _FORMS[node.op](builder, node, left, right)
    if result is None:
        return [node]
    *steps, last = builder.finish([result]).nodes
    assert last.output is result
    return [*steps, replace(last, outputs=node.outputs, replaced=node.replaced)]
