"""Finds the tensors that are quantised by their own range.

A product's kernel cannot finish that, since it sees only a tile of each row. So such a tensor is stored, and
read again by the kernel that measures it.
"""

from ..shapes.dtypes import FLOAT32, HALVES
from ..shapes.graph import Graph, Value


def measured_values(graph: Graph) -> set[Value]:
    """Each as it is before a last factor and a last widening, which cost its reader nothing."""
    makers = {value: node for node in graph.nodes for value in node.outputs}
    rounded = (makers.get(node.inputs[0]) for node in graph.nodes if node.op == "round")
    scaled = {node.inputs[0] for node in rounded if node and node.op in ("mul", "div")}

    def is_factor(value: Value) -> bool:
        return value in makers and makers[value].op in ("constant", "broadcast_to")

    def narrowest(value: Value) -> Value:
        node = makers.get(value)
        if node and node.op == "mul" and is_factor(node.inputs[1]):
            value, node = node.inputs[0], makers.get(node.inputs[0])
        return node.inputs[0] if node and node.op == "cast" and node.inputs[0].dtype in HALVES else value

    peaked = {node.inputs[0] for node in graph.nodes if node.op == "max"}
    return {narrowest(value) for value in scaled & peaked if value.dtype == FLOAT32}
