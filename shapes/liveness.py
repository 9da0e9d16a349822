"""What a graph with flow needs. Beside tensors, a node needs the data sizes in its formulas."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from sympy import Basic, Symbol

from . import dims
from .graph import Graph, Node, Value

COLLECTIVE = "collective"
"""The op by which ranks communicate. It is never dead, since others wait for it."""


def without_dead_nodes(graph: Graph, wanted: Iterable[Symbol] = ()) -> Graph:
    """Keep the nodes that an output, a condition or one of the `wanted` sizes depends on."""
    needed: set[Value | Symbol] = {*graph.outputs, *wanted, *data_sizes_in(conditions_of(graph))}
    kept = []
    for node in reversed(graph.nodes):
        if node.op == COLLECTIVE or not (needed.isdisjoint(node.outputs) and needed.isdisjoint(node.binds)):
            needed.update(node.inputs, sizes_needed(node))
            kept.append(node)
    return replace(graph, nodes=tuple(reversed(kept)))


def sizes_needed(node: Node) -> set[Symbol]:
    """The data sizes that must be known before `node` runs."""
    formulas = list(formulas_of(node))
    own = set(node.binds)
    for subgraph in node.subgraphs:
        formulas += conditions_of(subgraph)
        formulas += (size for inner in subgraph.nodes for size in sizes_needed(inner))
        own.update(size.symbol for size in subgraph.data_sizes)
    return data_sizes_in(formulas) - own


def turn_sizes(node: Node) -> set[Symbol]:
    """The data sizes that a loop binds anew at each turn. Any other node has none."""
    return {node.attributes["turn"], *node.attributes["state_sizes"]} if node.op == "loop" else set()


def formulas_of(node: Node) -> Iterator[Any]:
    """The dims and conditions in a node's types and attributes, but not those of its subgraphs."""
    for value in (*node.inputs, *node.outputs):
        yield from value.shape
    pending = list(node.attributes.values())
    while pending:
        if isinstance(attribute := pending.pop(), tuple):
            pending += attribute
        elif isinstance(attribute, Basic):
            yield attribute


def data_sizes_in(formulas: Iterable[Any]) -> set[Symbol]:
    on_data = filter(dims.depends_on_data, formulas)
    return {x for formula in on_data for x in dims.symbols_of(formula) if dims.depends_on_data(x)}


def conditions_of(graph: Graph) -> list[dims.Condition]:
    return [x.condition for x in (*graph.assumptions, *graph.constraints)]
