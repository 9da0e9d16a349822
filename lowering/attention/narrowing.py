"""Attention that widens half-precision operands, and rounds its result again, can run in half precision.

Its products are exact and its sums are in float32 either way. Only the weights are now rounded, which costs
about as much as rounding the result. torch writes attention so whenever no fused kernel takes its mask.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import FLOAT32, HALVES, DType
from ...shapes.graph import Graph, Node, Value
from ...shapes.ops.attention import Step
from ..readers import readers_in
from ..simplify import prune

_VIEWS = ("reshape", "transpose", "broadcast_to", "slice")


class _Path(NamedTuple):
    """How a value comes from `origin`."""

    origin: Node | None
    views: list[Node]
    scales: list[Value]


def in_half_precision(graph: Graph) -> Graph:
    if all(node.op != "attention" or node.output.dtype != FLOAT32 for node in graph.nodes):
        return graph
    narrower = _Narrower(graph)
    return prune(replace(graph, nodes=tuple(new for old in graph.nodes for new in narrower.replacement(old))))


class _Narrower:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers = graph, readers_in(graph)
        self._producers = {value: node for node in graph.nodes for value in node.outputs}

    def replacement(self, last: Node) -> Sequence[Node]:
        if last.op not in ("cast", "narrow") or last.output.dtype not in HALVES:
            return (last,)
        wide, views, scales = self._path(last.inputs[0])
        if wide is None or wide.op != "attention" or wide.output.dtype != FLOAT32 or scales:
            return (last,)
        results = [node.output for node in (wide, *views)]
        is_shared = any(len(self._readers[x]) > 1 or x in self._graph.outputs for x in results)
        query, key, value = paths = [self._path(x) for x in wide.inputs[:3]]
        if is_shared or value.scales or not all(_widens(path.origin, last.output.dtype) for path in paths):
            return (last,)

        builder, terms, scales = (
            GraphBuilder(facts=self._graph.facts),
            wide.inputs[3:],
            query.scales + key.scales,
        )
        operands = [_viewed(builder, path.origin.inputs[0], path.views) for path in paths if path.origin]
        scaling = (Step("mul", FLOAT32, (-1, len(terms) + k)) for k in range(len(scales)))
        attributes = {**wide.attributes, "steps": (*scaling, *wide.attributes["steps"])}
        with builder.at(wide.source):
            result = builder.add("attention", *operands, *terms, *scales, **attributes)
        *nodes, final = builder.finish([_viewed(builder, result, views)]).nodes
        return *nodes, replace(final, outputs=last.outputs)

    def _path(self, value: Value) -> _Path:
        views, scales = list[Node](), list[Value]()
        while node := self._producers.get(value):
            if node.op in _VIEWS:
                views.insert(0, node)
                value = node.inputs[0]
            elif node.op == "mul" and min(x.rank for x in node.inputs) == 0:
                scale, value = sorted(node.inputs, key=lambda x: x.rank)
                scales.append(scale)
            else:
                break
        return _Path(node, views, scales)


def _widens(node: Node | None, half: DType) -> bool:
    return node is not None and node.op == "cast" and node.inputs[0].dtype == half


def _viewed(builder: GraphBuilder, x: Value, views: list[Node]) -> Value:
    for view in views:
        with builder.at(view.source):
            x = builder.add(view.op, x, **view.attributes)
    return x
