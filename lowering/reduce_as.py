"""Once a case says which dims are 1, `reduce_as` is a plain sum, or nothing at all."""

from dataclasses import replace

from ..shapes import dims
from ..shapes.graph import Graph, Node, Value
from .case import Case


def with_plain_sums(graph: Graph, case: Case) -> Graph:
    """`graph` is specialised. What adds up nothing is dropped, so that its operand's readers are counted."""
    if all(node.op != "reduce_as" for node in graph.nodes):
        return graph
    same: dict[Value, Value] = {}
    nodes = []
    for old in graph.nodes:
        node = replace(old, inputs=tuple(same.get(x, x) for x in old.inputs))
        if node.op != "reduce_as":
            nodes.append(node)
        elif node.inputs[0].shape == node.output.shape:
            same[node.output] = node.inputs[0]
        else:
            nodes += _summing(node, case)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(same.get(x, x) for x in graph.outputs))


def _summing(node: Node, case: Case) -> list[Node]:
    (x,), shape = node.inputs, node.output.shape
    padded = (dims.ONE,) * (x.rank - len(shape)) + shape
    axes = tuple(k for k in range(x.rank) if not case.decide(dims.eq(x.shape[k], padded[k])))
    if not axes:
        return [replace(node, op="reshape")]
    total = Value(x.type.with_shape(tuple(size for k, size in enumerate(x.shape) if k not in axes)))
    return [
        Node("sum", (x,), {"axes": axes, "keepdims": False}, (total,), node.source),
        replace(node, op="reshape", inputs=(total,)),
    ]
