"""Running a subgraph again in another scope, for the values that its gradient needs."""

from collections.abc import Sequence
from dataclasses import replace

from ...shapes.builder import GraphBuilder
from ...shapes.errors import UnsupportedError
from ...shapes.graph import Graph, Node, Value


def replay(builder: GraphBuilder, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """Add the nodes and conditions of `graph`. It binds its own data sizes again, to the same numbers."""
    ctx = builder.context
    for size in graph.data_sizes:
        ctx.data_sizes.append(size)
        ctx.facts.define(size.symbol, size.low, size.high)
    for state, conditions in (ctx.assume, graph.assumptions), (ctx.require, graph.constraints):
        for known in conditions:
            with builder.at(known.source):
                state(known.condition, known.reason)
    copy = _copy(graph, dict(zip(graph.inputs, inputs, strict=True)))
    for node in copy.nodes:
        builder.append(node)
    return list(copy.outputs)


def _copy(graph: Graph, new: dict[Value, Value]) -> Graph:
    """`new` has the copy of each value so far. No value may be made in two places of a program."""

    def fresh(values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(new.setdefault(value, Value(value.type)) for value in values)

    def copied(node: Node) -> Node:
        if node.op == "draw_key":
            raise UnsupportedError(
                f"{node.source}: a branch or a loop that draws random numbers has no gradient"
            )
        inner = {name: _copy(x, new) for name, x in node.attributes.items() if isinstance(x, Graph)}
        attributes = {**node.attributes, **inner}
        return replace(node, inputs=fresh(node.inputs), attributes=attributes, outputs=fresh(node.outputs))

    inputs, nodes = fresh(graph.inputs), tuple(map(copied, graph.nodes))
    return replace(graph, inputs=inputs, nodes=nodes, outputs=fresh(graph.outputs))
