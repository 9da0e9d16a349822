"""Find ``softmax(formula(q @ k)) @ v`` in a graph, for any elementwise formula, and make it one op."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Dim
from ...shapes.dtypes import FLOAT32, FLOATS, HALVES
from ...shapes.graph import Graph, Node, Value
from ...shapes.ops.attention import Zeros
from ...shapes.registry import op_named
from ...shapes.scoring import Scores, flipped
from ..options import may_fuse
from ..readers import readers_in
from ..rewriting import Recogniser
from ..simplify import prune
from .tiles import MOST_DEPTH

_LONGEST_FORMULA = 32
_VIEWS = ("reshape", "broadcast_to")
_COMPOSITE = ("sigmoid", "gelu")


class _Weights(NamedTuple):
    scores: Value
    nodes: list[Node]
    """From the scores to the weights."""
    zeros: Zeros = Zeros.NONE
    views: tuple[Node, ...] = ()
    """The casts and views among them that follow the softmax."""


def _softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def with_attention(graph: Graph) -> Graph:
    finder = _Finder(graph)
    nodes = tuple(new for node in graph.nodes for new in finder.replacement(node))
    return graph if nodes == graph.nodes else prune(replace(graph, nodes=nodes))


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers = graph, readers_in(graph)
        self._producers = {value: node for node in graph.nodes for value in node.outputs}

    def replacement(self, last: Node) -> tuple[Node, ...]:
        """The nodes that do the work of `last`."""
        is_product = last.op == "matmul" and last.output.dtype in FLOATS
        if not (is_product and (weights := self._weights(last.inputs[0], _LONGEST_FORMULA))):
            return (last,)
        above: dict[Node, None] = {}
        self._collect(weights.scores, above, _LONGEST_FORMULA)
        for first in (node for node in above if node.op == "matmul" and node.output.dtype in FLOATS):
            formula = _dependents(first, list(above))
            widths = first.inputs[0].shape[-1], last.output.shape[-1]
            if (
                not any(width.is_Integer and width > MOST_DEPTH for width in widths)
                and self._is_private([first, *formula, *weights.nodes], last)
                and _reshapes_whole(first, formula)
                and may_fuse([first, *formula, *weights.nodes, last])
            ):
                del self._producers[last.output]  # It is no product for a later attention to start from.
                return self._attention(first, formula, weights, last)
        return (last,)

    def _made_by(self, value: Value, *ops: str) -> Node | None:
        node = self._producers.get(value)
        return node if node and node.op in ops else None

    def _keeps_matrices(self, view: Node) -> bool:
        old, new = view.inputs[0].shape[-2:], view.output.shape[-2:]
        equal = (a == b or self._graph.facts.proves(dims.eq(a, b)) for a, b in zip(old, new, strict=True))
        return len(old) == len(new) == 2 and all(equal)

    def _is_filled_with(self, value: Value, number: float) -> bool:
        while node := self._made_by(value, "cast", "narrow", *_VIEWS):
            value = node.inputs[0]
        constant = self._made_by(value, "constant")
        return bool(constant and np.all(constant.attributes["value"] == number))

    def _weights(self, value: Value, patience: int) -> _Weights | None:
        """The softmax behind `value`, through casts, views, and a guard against NaN."""
        node = self._producers.get(value)
        if node is None or not patience or value.dtype not in FLOATS:
            return None
        if node.op == "softmax" and node.attributes["axes"] == (value.rank - 1,):
            return _Weights(node.inputs[0], [node])
        if node.op in ("div", "mul") and self._spelt_softmax:
            spelt = self._spelt_softmax.at(value)
            return _Weights(spelt.operands[0], spelt.nodes) if spelt else None
        if node.op == "where" and self._is_filled_with(node.inputs[1], 0):
            found = self._weights(node.inputs[2], patience - 1)
            return found and self._guarded(found, node)
        if node.op in ("cast", "narrow") or (node.op in _VIEWS and self._keeps_matrices(node)):
            found = self._weights(node.inputs[0], patience - 1)
            return found and found._replace(nodes=[*found.nodes, node], views=(*found.views, node))
        return None

    @cached_property
    def _spelt_softmax(self) -> Recogniser | None:
        has_parts = {"max", "exp"} <= {node.op for node in self._graph.nodes}
        return Recogniser(_softmax, self._graph) if has_parts else None

    def _row_reduction(self, value: Value, op: str, of: Value) -> list[Node]:
        """The nodes by which `value` is `op` of each row of `of`, as a column; or none."""
        node = self._made_by(value, op, "reshape")
        inner = self._made_by(node.inputs[0], op) if node and node.op == "reshape" else node
        if not (node and inner and inner.inputs[0] is of and inner.attributes["axes"] == (of.rank - 1,)):
            return []
        return [inner, node] if value.shape == (*of.shape[:-1], dims.ONE) else []

    def _guarded(self, weights: _Weights, where: Node) -> _Weights | None:
        """``where(isnan(weights), 0, weights)``, or ``where(all(scores == -inf), 0, weights)``."""
        condition, _, guarded = where.inputs
        if not self._keeps_matrices(replace(where, inputs=(guarded,))):
            return None
        if (test := self._made_by(condition, "isnan")) and test.inputs[0] is guarded:
            return weights._replace(nodes=[*weights.nodes, test, where], zeros=Zeros.UNDEFINED)
        for test in self._readers[weights.scores]:
            is_hidden = test.op == "eq" and self._is_filled_with(test.inputs[1], -np.inf)
            if is_hidden and (every := self._row_reduction(condition, "min", test.output)):
                zeros = Zeros.HIDDEN if weights.zeros is Zeros.NONE else weights.zeros
                return weights._replace(nodes=[*weights.nodes, test, *every, where], zeros=zeros)
        return None

    def _collect(self, value: Value, found: dict[Node, None], patience: int) -> None:
        """Add the elementwise ops and views behind `value`, back to products, each after its operands."""
        node = self._producers.get(value)
        if node is None or node in found or not patience:
            return
        is_view = node.op in _VIEWS and self._keeps_matrices(node)
        if is_view or _is_step(node):
            for operand in node.inputs:
                self._collect(operand, found, patience - 1)
        elif node.op != "matmul":
            return
        found[node] = None

    def _is_private(self, nodes: list[Node], last: Node) -> bool:
        """Whether nothing else needs the scores."""
        values, inside = {node.output for node in nodes}, {*nodes, last}
        is_shown = not values.isdisjoint((*self._graph.outputs, last.inputs[1]))
        return not is_shown and all(inside.issuperset(self._readers[value]) for value in values)

    def _attention(self, first: Node, formula: list[Node], weights: _Weights, last: Node) -> tuple[Node, ...]:
        builder = GraphBuilder(facts=self._graph.facts)
        with builder.at(first.source):
            types = first.output.dtype, last.output.dtype
            dtype = FLOAT32 if set(types) == HALVES else max(types, key=lambda dtype: dtype.itemsize)
            operands = first.inputs[0], flipped(builder, first.inputs[1]), last.inputs[1]
            query, key, value = (idioms.cast(builder, x, dtype) for x in operands)
            rows, keys = weights.scores.shape[-2:]
            scores = Scores(builder, _with_rows(builder, query, rows), _with_rows(builder, key, keys))
            self._replay(scores, first, formula, weights)
            result = idioms.cast(builder, scores.attend(value, weights.zeros), last.output.dtype)
            if result.shape != last.output.shape:
                result = builder.add("broadcast_to", result, shape=last.output.shape)
        replaced = tuple(node.source for node in (*formula, *weights.nodes, last))
        made = builder.finish([result]).nodes
        *nodes, final = (
            replace(node, replaced=replaced) if node.op == "attention" else node for node in made
        )
        return *nodes, replace(final, outputs=last.outputs)

    def _replay(self, scores: Scores, first: Node, formula: list[Node], weights: _Weights) -> None:
        if (dtype := first.output.dtype) != scores.dtype:
            scores.apply("narrow" if scores.dtype == FLOAT32 else "cast", dtype, scores.current)
        steps: dict[Value, Value | int] = {first.output: scores.current}
        for node in formula:
            operands = [steps[x] if x in steps else self._term(scores, x) for x in node.inputs]
            _follow(scores, node)
            is_view = node.op in _VIEWS
            steps[node.output] = (
                operands[0] if is_view else scores.apply(node.op, node.output.dtype, *operands)
            )
        for node in weights.views:
            _follow(scores, node)

    def _term(self, scores: Scores, value: Value) -> Value | int:
        """What joins a bias and a mask becomes a step. Stored, it would be as large as the scores."""
        node = self._producers.get(value)
        is_joint = node and _is_step(node) and all(x.shape != value.shape for x in node.inputs)
        if not (node and is_joint and value.dtype in FLOATS):
            return value
        return scores.apply(node.op, value.dtype, *node.inputs)


def _is_step(node: Node) -> bool:
    return op_named(node.op).elementwise and node.op not in _COMPOSITE


def _dependents(first: Node, nodes: list[Node]) -> list[Node]:
    found, values = [], {first.output}
    for node in nodes:
        if not values.isdisjoint(node.inputs):
            found.append(node)
            values.add(node.output)
    return found


def _reshapes_whole(first: Node, formula: list[Node]) -> bool:
    """Whether no step reads scores from before a reshape, which have other leading axes."""
    current, stale = {first.output}, set[Value]()
    for node in formula:
        if not stale.isdisjoint(node.inputs):
            return False
        if node.op == "reshape":
            current, stale = set(), stale | current
        current.add(node.output)
    return True


def _with_rows(builder: GraphBuilder, x: Value, rows: Dim) -> Value:
    """A mask may stretch the scores of a single query, or of a single key."""
    if builder.context.proves_equal(x.shape[-2], rows):
        return x
    return builder.add("broadcast_to", x, shape=(*x.shape[:-2], rows, x.shape[-1]))


def _follow(scores: Scores, node: Node) -> None:
    if node.op == "reshape":
        scores.regroup(node.inputs[0].shape[:-2], node.output.shape[:-2])
