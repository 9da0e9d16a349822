"""Rewrites that hold at every size: constant folding, common subexpressions and dead code."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..shapes import dims
from ..shapes.dtypes import Array
from ..shapes.graph import Graph, Node, Value
from ..shapes.liveness import formulas_of, without_dead_nodes
from ..shapes.registry import map_dims, op_named

SMALL = 4096
"""Constants of up to this many elements are folded, and compared by value. Kernels do the rest faster."""


def prune(graph: Graph) -> Graph:
    """Drop the nodes that no output depends on. Their constraints stay."""
    if graph.has_flow:
        return without_dead_nodes(graph)
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))


def simplify(graph: Graph) -> Graph:
    """Read the weights, fold small constants, and compute each distinct thing once."""
    same: dict[Value, Value] = {}
    constants: dict[Value, Array] = {}
    seen: dict[Hashable, Node] = {}
    nodes = []
    for old in prune(graph).nodes:
        node = _fold(replace(old, inputs=tuple(same.get(value, value) for value in old.inputs)), constants)
        key = node.op, node.inputs, attributes_key(node)
        first = seen.setdefault((key, node.source.options), node)
        if first is not node:
            same.update(zip(node.outputs, first.outputs, strict=True))
            continue
        nodes.append(node)
        if node.op == "constant":
            constants[node.output] = node.attributes["value"]
    outputs = tuple(same.get(value, value) for value in graph.outputs)
    return prune(replace(graph, nodes=tuple(nodes), outputs=outputs))


def _fold(node: Node, constants: dict[Value, Array]) -> Node:
    if node.op == "weight":
        value = node.attributes["load"]()
    elif _can_fold(node, constants):
        operands = (constants[value] for value in node.inputs)
        value = op_named(node.op).evaluate(*operands, **map_dims(node.attributes, int))
    else:
        return node
    return replace(node, op="constant", inputs=(), attributes={"value": np.asarray(value, order="C")})


def _can_fold(node: Node, constants: dict[Value, Array]) -> bool:
    # A folded `narrow` would round; an `iota` or a broadcast is cheaper to compute than to read.
    if node.op in ("constant", "narrow", "iota", "broadcast_to") or not op_named(node.op).evaluates:
        return False
    if not all(value in constants for value in node.inputs):
        return False
    return is_fixed(node) and int(node.output.type.size) <= SMALL


def is_fixed(node: Node) -> bool:
    """Whether its shapes and attributes are the same at every size."""
    return not any(map(dims.symbols_of, formulas_of(node)))


def attributes_key(node: Node) -> Hashable:
    """It is equal for nodes of one op that do the same to their operands."""
    return tuple((name, _key(value)) for name, value in node.attributes.items())


def _key(attribute: Any) -> Hashable:
    if isinstance(attribute, np.ndarray):
        data = attribute.tobytes() if attribute.size <= SMALL else id(attribute)
        return attribute.dtype, attribute.shape, data
    return tuple(map(_key, attribute)) if isinstance(attribute, tuple | list) else attribute
