"""Gradients of branches and loops. Both compute again what their subgraphs did, and keep none of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...shapes import control, dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Condition, Dim
from ...shapes.dtypes import INT64, LIST
from ...shapes.graph import Graph, Node, Value
from ...shapes.liveness import without_dead_nodes
from ...shapes.scopes import nested
from .registry import Cotangents, no_gradient, node_gradient
from .replay import replay
from .sweep import has_cotangent, pull_back, variable, zeros_like


def _through(
    builder: GraphBuilder, graph: Graph, states: Mapping[Value, Value], given: Cotangents, by: Sequence[Value]
) -> list[Value]:
    """The cotangents of `by`, which are states of `graph` or values that it may capture."""
    inputs = {**states, **{x: variable(builder, states.get(x, x)) for x in by}}
    outputs = replay(builder, graph, [inputs.get(x, x) for x in graph.inputs])
    return pull_back(builder, outputs, given, [inputs[x] for x in by])


def _reached(graph: Graph, outputs: Iterable[int]) -> set[Value]:
    """What the cotangents of some outputs flow to. Zeros for the rest could meet an infinite derivative."""
    reached = {graph.outputs[k] for k in outputs}
    for node in reversed(graph.nodes):
        if not reached.isdisjoint(node.outputs):
            reached.update(filter(has_cotangent, node.inputs))
    return reached


def _like(x: Value) -> Value:
    return Value(x.type.with_shape(x.shape))


@node_gradient("branch")
def branch(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    condition, graphs = node.attributes["condition"], node.subgraphs
    seeded = [k for k, g in enumerate(given) if g is not None]
    reached = _reached(graphs[0], seeded) | _reached(graphs[1], seeded)
    by = [x for x, is_wanted in zip(node.inputs, wanted, strict=True) if is_wanted and x in reached]
    verdict = builder.context.facts.proves(condition)
    if verdict is None:
        sides = []
        for graph, premise in zip(graphs, (condition, dims.negate(condition)), strict=True):
            with nested(builder, scope := builder.supposing(premise)):
                sides.append(control.Side(scope, _through(builder, graph, {}, given, by)))
        results = list(map(_like, by))
        control.branch(builder, condition, sides[0], sides[1], results)
    else:
        results = _through(builder, graphs[not verdict], {}, given, by)
    return list(map(dict(zip(by, results, strict=True)).get, node.inputs))


@node_gradient("loop")
def loop(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    """One loop records the states of every turn, and another goes through them backwards.

    The loop is that of `while_loop` or one of these two: its states keep their shapes, and only `collect`
    uses the turn. The cotangent of a list that it collects is that of the stacked items.
    """
    count, places, whole = node.attributes["count"], range(control.state_count(node)), node.attributes["body"]
    enters = dims.all_of(node.attributes["enters"], dims.ge(count, 1))
    if builder.context.facts.proves(enters) is False:
        return [given[k] if k in places and is_wanted else None for k, is_wanted in enumerate(wanted)]
    carried = [k for k in places if node.outputs[k].dtype != LIST]
    collected = {k: g for k in places if k not in carried and (g := given[k]) is not None}
    body = _without_lists(whole, carried, list(collected))
    history = _history(builder, body, [node.inputs[k] for k in carried], enters, count)

    seeded = {k for k in places if given[k] is not None}
    reached = _reached(whole, seeded)
    while more := {k for k in places if whole.inputs[k] in reached} - seeded:
        seeded |= more
        reached = _reached(whole, seeded)
    floats = [k for k in carried if k in seeded]
    captured = [k for k in range(len(places), len(node.inputs)) if wanted[k] and node.inputs[k] in reached]
    by = [*(whole.inputs[k] for k in floats), *(node.inputs[k] for k in captured)]
    initial = [given[k] or zeros_like(builder, node.outputs[k]) for k in floats]
    initial += [zeros_like(builder, node.inputs[k]) for k in captured]
    last = idioms.scalar(builder, dims.sub(count, 1), INT64)

    back = control.Loop(builder, enters, count)
    turn, before = _like(last), list(map(_like, initial))
    with nested(builder, back.body):
        states = {x: builder.add("gather", past, turn) for x, past in zip(body.inputs, history, strict=False)}
        seeds = list(map(dict(zip(floats, before, strict=False)).get, carried))
        seeds += [builder.add("gather", g, turn) for g in collected.values()]
        after = _through(builder, body, states, seeds, by)
        for k in range(len(floats), len(after)):
            after[k] = builder.add("add", before[k], after[k])
        earlier = builder.add("sub", turn, builder.constant(1, INT64))
    finals = list(map(_like, initial))
    back.carry(last, turn, earlier, _like(last))
    for state in zip(initial, before, after, finals, strict=True):
        back.carry(*state)
    back.close(count)
    found = dict(zip([*floats, *captured], finals, strict=True))
    return [found.get(k) if is_wanted else None for k, is_wanted in enumerate(wanted)]


def _without_lists(body: Graph, carried: Sequence[int], collected: Sequence[int]) -> Graph:
    """It gives the `carried` states, and then the item that it would add to each `collected` list."""
    items = {node.output: node.inputs[1] for node in body.nodes if node.op == "list_insert"}
    inputs = (*(body.inputs[k] for k in carried), *body.inputs[len(body.outputs) :])
    outputs = (*(body.outputs[k] for k in carried), *(items[body.outputs[k]] for k in collected))
    return without_dead_nodes(replace(body, inputs=inputs, outputs=outputs))


def _history(
    builder: GraphBuilder, body: Graph, initial: Sequence[Value], enters: Condition, count: Dim
) -> list[Value]:
    """Each state as it was before each turn, stacked."""
    forth, before = control.Loop(builder, enters, count), list(map(_like, initial))
    with nested(builder, forth.body):
        after = replay(builder, body, [*before, *body.inputs[len(before) :]])
    for state in zip(initial, before, after, map(_like, initial), strict=False):
        forth.carry(*state)
    lists = [forth.collect(x, count) for x in before]
    forth.close(count)
    return list(map(forth.stacked, lists, before))


node_gradient("list_join")(lambda builder, node, given, wanted: given)
no_gradient("list", "list_insert", "list_erase", "list_at", because="only a loop may make a list")
