"""Branches and loops, for every front end. See "Flow" in docs/core-ops.md.

A front end fills a `Scope` for each side or body, makes a `Value` for each result, and has a node made of
them here. A data size that first appears as a dim of such a value is bound to that dim as the program runs.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sympy import Symbol

from . import dims
from .builder import GraphBuilder, Scope
from .dims import Condition, Dim
from .dtypes import LIST
from .graph import Graph, Node, Value
from .liveness import data_sizes_in, without_dead_nodes
from .tensor import Shape, TensorType


class Side(NamedTuple):
    scope: Scope
    outputs: Sequence[Value]


def branch(
    builder: GraphBuilder, condition: Condition, then: Side, otherwise: Side, results: Sequence[Value]
) -> None:
    """`results` are the outputs of `then` where `condition` holds, and else those of `otherwise`."""
    first, second = (scope.graph((), outputs) for scope, outputs in (then, otherwise))
    attributes = {"condition": condition, "then": first, "otherwise": second}
    binds = builder.claim(_dims_of(results))
    _append(builder, Node("branch", (), attributes, tuple(results), builder.context.source, True, binds))


class _Carried(NamedTuple):
    initial: Value
    before: Value  # A turn.
    after: Value
    final: Value


class Loop:
    """A loop in the making. Its body runs only where `enters` holds, and at most `limit` times."""

    def __init__(self, builder: GraphBuilder, enters: Condition, limit: Dim | None) -> None:
        self.body = builder.supposing(enters)
        self.turn = self.body.context.data_size("turn")
        if limit is not None:
            self.body.context.facts.assume(dims.lt(self.turn, limit))
        builder.claim([self.turn])
        self._builder, self._enters, self._limit = builder, enters, limit
        self._carried: list[_Carried] = []
        self._state_sizes: tuple[Symbol, ...] = ()

    def state(self, type: TensorType) -> Value:
        """What the body is given at each turn."""
        self._state_sizes += self._builder.claim(type.shape)
        return Value(type)

    def carry(self, initial: Value, before: Value, after: Value, final: Value) -> None:
        """The state `before` starts as `initial`, is `after` at the next turn, and ends as `final`."""
        self._carried.append(_Carried(initial, before, after, final))

    def collect(self, x: Value, count: Dim) -> Value:
        """The list of the body's `x` at every turn. It can be used once the loop is closed."""
        before, final = (Value(TensorType(LIST, (length,))) for length in (self.turn, count))
        with self._builder.inside(self.body):
            after = self._builder.add("list_insert", before, x, position=self.turn)
        self.carry(self._builder.add("list"), before, after, final)
        return final

    def stacked(self, collected: Value, x: Value) -> Value:
        """What `collect` made of `x`, as one tensor whose first axis is the turn."""
        shape = (*collected.shape, *self.outer_shape(x))
        return self._builder.add("list_join", collected, along=0, stack=True, dtype=x.dtype, shape=shape)

    def outer_shape(self, x: Value) -> Shape:
        """The shape of a value of the body that is the same at every turn, as it is known outside."""
        inner, outer = self.body.context, self._builder.context
        shape = (dims.substitute(dim, {self.turn: 0}) for dim in x.shape)
        return tuple(
            outer.data_size("loop", high=inner.outer_bounds(dim)[1]) if inner.is_local(dim) else dim
            for dim in shape
        )

    def close(self, count: Dim, goes_on: Condition = dims.TRUE) -> None:
        """Add the node. `goes_on` is asked after each turn; `count` is the number of turns, or its symbol."""
        builder = self._builder
        initial, before, after, final = ([carried[k] for carried in self._carried] for k in range(4))
        attributes = {
            "body": self.body.graph(before, after),
            "turn": self.turn,
            "state_sizes": self._state_sizes,
            "enters": self._enters,
            "limit": self._limit,
            "goes_on": goes_on,
            "count": count,
        }
        binds = builder.claim([count, *_dims_of(final)])
        _append(
            builder,
            Node("loop", tuple(initial), attributes, tuple(final), builder.context.source, True, binds),
        )


def counted_loop(builder: GraphBuilder, count: Dim) -> Loop:
    return Loop(builder, dims.ge(count, 1), count)


def state_count(node: Node) -> int:
    """How many inputs of a node and of its subgraphs are states. The others are captured from outside."""
    return len(node.outputs) if node.op == "loop" else 0


def with_subgraphs(node: Node, rewrite: Callable[[Graph], Graph]) -> Node:
    """`node` with its subgraphs rewritten and pruned. They may capture any value that precedes it."""
    states, attributes = state_count(node), dict(node.attributes)
    captured: dict[Value, None] = {}
    for name, old in node.attributes.items():
        if isinstance(old, Graph):
            new = without_dead_nodes(rewrite(old), data_sizes_in([attributes.get("goes_on", dims.TRUE)]))
            own = {*new.inputs[:states], *(value for inner in new.nodes for value in inner.outputs)}
            read = (*(value for inner in new.nodes for value in inner.inputs), *new.outputs)
            outer = dict.fromkeys(value for value in read if value not in own)
            attributes[name] = replace(new, inputs=(*new.inputs[:states], *outer))
            captured |= outer
    return replace(node, inputs=(*node.inputs[:states], *captured), attributes=attributes)


def _append(builder: GraphBuilder, node: Node) -> None:
    def without_weights(graph: Graph) -> Graph:
        """They move out, so that all weights are found in the main graph."""
        for inner in graph.nodes:
            if inner.op == "weight":
                builder.append(inner)
        return replace(graph, nodes=tuple(inner for inner in graph.nodes if inner.op != "weight"))

    builder.append(with_subgraphs(node, without_weights))


def _dims_of(values: Iterable[Value]) -> list[Dim]:
    return [dim for value in values for dim in value.shape]
