"""Work on weights alone, such as reordering a convolution's filters, is done once, on the host."""

from dataclasses import replace

import numpy as np

from ..shapes.dtypes import FLOAT32, HALVES, Array
from ..shapes.graph import Graph, Node, Value
from ..shapes.registry import map_dims, op_named
from .simplify import is_fixed

_SLIGHT_BYTES = 2**20
_SLIGHT_GROWTH = 8
"""A result of up to `_SLIGHT_BYTES` may be so much larger than its weights, as padded filters are."""
_PADDING = 1 / 8
"""The share by which a result of any size may be larger."""
_READING_PACKED = ("byte_matmul", "packed_conv")
"""They would need a copy of any other view at each call."""


def fold_weights(graph: Graph) -> Graph:
    """Replace what is computed from constants by a constant, unless it is free, or larger than they are."""
    makers: dict[Value, Node] = {}  # Of the values that no input affects.
    for node in graph.nodes:
        is_plain = len(node.outputs) == 1 and op_named(node.op).evaluates
        if is_plain and all(value in makers for value in node.inputs) and is_fixed(node):
            makers[node.output] = node
    wanted = {*graph.outputs}
    packed = {x for node in graph.nodes if node.op in _READING_PACKED for x in node.inputs}
    nodes = []
    for node in reversed(graph.nodes):
        if wanted.isdisjoint(node.outputs):
            continue
        if node.inputs and node.outputs[0] in makers:
            cone = _cone(node, makers)
            if _pays(cone) or (node.output in packed and not all(map(_keeps_order, cone))):
                node = replace(node, op="constant", inputs=(), attributes={"value": _evaluate(cone)})
        wanted.update(node.inputs)
        nodes.append(node)
    return replace(graph, nodes=tuple(reversed(nodes)))


def _cone(last: Node, makers: dict[Value, Node]) -> list[Node]:
    """`last` and all that it needs, in order."""
    found: dict[Node, None] = {}
    stack = [last]
    while stack:
        if waiting := [makers[x] for x in stack[-1].inputs if makers[x] not in found]:
            stack += waiting
        else:
            found[stack.pop()] = None
    return list(found)


def _pays(cone: list[Node]) -> bool:
    if all(map(_is_free, cone)) or cone[-1].output.type.size == 1:
        return False
    before = sum(_bytes(node.output) for node in cone if node.op == "constant")
    after = _bytes(cone[-1].output)
    return after <= before * (1 + _PADDING) or after <= min(_SLIGHT_BYTES, before * _SLIGHT_GROWTH)


def _is_free(node: Node) -> bool:
    """Kernels and cuBLAS read such views in place, and tied weights then stay one array."""
    if node.op == "cast":
        return node.inputs[0].dtype in HALVES and node.output.dtype == FLOAT32
    return node.op in ("constant", "reshape", "slice") or (node.op == "transpose" and node.output.rank == 2)


def _keeps_order(node: Node) -> bool:
    return node.op in ("constant", "reshape")


def _bytes(value: Value) -> int:
    return int(value.type.size) * value.dtype.itemsize


def _evaluate(cone: list[Node]) -> Array:
    arrays: dict[Value, Array] = {}
    for node in cone:
        operands = (arrays[value] for value in node.inputs)
        arrays[node.output] = op_named(node.op).evaluate(*operands, **map_dims(node.attributes, int))
    return np.asarray(arrays[cone[-1].output], order="C")
