"""Patterns as questions, for the steps of lowering that build what replaces a match themselves."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...shapes.graph import Graph, Node, Value
from .finding import Finder
from .rule import Rule
from .spellings import Spellings
from .values import NOTHING_KNOWN, Values
from .walk import Attempt


class Recognised(NamedTuple):
    operands: tuple[Value, ...]
    nodes: list[Node]
    """From the operands to the result, in order, without those that make constants."""


class Recogniser:
    """Finds a pattern with one result in a graph whose common subexpressions are merged."""

    def __init__(self, pattern: Callable[..., Any], graph: Graph) -> None:
        self._program = Spellings(Values(NOTHING_KNOWN), graph.facts)
        self._finder = Finder(Rule(pattern, pattern, None, (), pattern.__name__), self._program)
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        for node in graph.nodes:
            self._finder.add(node)

    def at(self, result: Value) -> Recognised | None:
        program, matches = self._program, self._finder.matches(result, Attempt())
        match = next((x for x in matches if program.imagined.isdisjoint(x.operands)), None)
        if match is None:
            return None
        ends = {x for operand in match.operands for x in program.unwrapped(operand)}
        nodes, pending = set(), [result]
        while pending:
            node = program.maker(value := pending.pop())
            if node and node not in nodes and value not in ends and value not in program.values.without_data:
                nodes.add(node)
                pending += node.inputs
        return Recognised(match.operands, sorted(nodes, key=self._order.__getitem__))
