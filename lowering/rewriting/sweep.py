"""Applies one rule to a graph, in one sweep from its first node to its last.

A match never includes a node that the rule has made, and uses up at least one node of the original graph.
So rewriting ends, whatever the rule.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ...shapes.control import with_subgraphs
from ...shapes.graph import Graph, Miss, Node, PassReport, Source, Value
from ..readers import readers_in
from ..simplify import prune
from .check import Check
from .finding import Finder
from .replacing import Replacer
from .rule import Rule
from .spellings import WRAPPERS, Spellings
from .values import NOTHING_KNOWN, Known, Values
from .walk import Attempt

_AFTER_CHECKS = Check.stage + 1


class Rewrite(Rule):
    """A rule as a pass."""

    def apply(self, graph: Graph, known: Known = NOTHING_KNOWN) -> Graph:
        sweep = _Sweep(self, Values(known))
        rewritten = prune(sweep.run(prune(graph)))
        return replace(rewritten, passes=(*graph.passes, sweep.report()))


class _Sweep:
    def __init__(self, rule: Rule, values: Values) -> None:
        self._rule, self._values = rule, values
        self._matches: list[Source] = []
        self._covered: set[int] = set()  # Ops go by the identity of their sources.
        self._misses: list[tuple[Source, Attempt]] = []

    def run(self, graph: Graph) -> Graph:
        program = Spellings(self._values, graph.facts)
        finder, wrapped = Finder(self._rule, program), _only_wrapped(graph)
        done: list[Node] = []
        for old in graph.nodes:
            node = with_subgraphs(old, self.run) if old.on_host and old.subgraphs else old
            done.append(node)
            finder.add(node)
            if len(node.outputs) == 1 and node.inputs and node.output not in wrapped:
                self._rewrite(list(_layers(program, node.output, wrapped)), program, finder, done)
        return replace(graph, nodes=tuple(done))

    def report(self) -> PassReport:
        nearest = sorted(self._misses, key=lambda miss: miss[1].nearness, reverse=True)
        misses, told = [], self._covered.copy()
        for source, attempt in nearest:
            if id(source) not in told:
                told.add(id(source))
                misses.append(Miss(source, attempt.reason()))
        if not self._matches and not misses:
            last = self._rule.sketch.graph.nodes[-1]
            misses.append(Miss(None, f"the program has no {last.source.op}, with which the pattern ends"))
        return PassReport(self._rule.name, tuple(self._matches), tuple(misses))

    def _rewrite(self, roots: Sequence[Node], program: Spellings, finder: Finder, done: list[Node]) -> None:
        """Replaces the first of `roots` at which the rule matches."""
        attempt = Attempt()
        for root in roots:
            attempt = Attempt()
            for match in finder.matches(root.output, attempt):
                replacer = Replacer(self._rule, program, match)
                if reason := replacer.objection():
                    attempt.fail((_AFTER_CHECKS,), partial(str, reason))
                elif (parts := _split(done, match.roots, match.operands)) is None:
                    reason = "one result of the pattern is needed to compute an operand of another"
                    attempt.fail((_AFTER_CHECKS,), partial(str, reason))
                else:
                    (start, before, after), new = parts, replacer.nodes()
                    done[start:] = *before, *new, *after
                    _forget(program, match.roots, new)
                    self._matches.append(replacer.source)
                    self._covered.update(map(id, match.covered))
                    return
        ends_in_wrapper = self._rule.sketch.graph.nodes[-1].op in WRAPPERS
        if attempt.nearness and (roots[-1].op not in WRAPPERS or ends_in_wrapper):
            self._misses.append((roots[-1].source, attempt))


def _only_wrapped(graph: Graph) -> set[Value]:
    """The values that only a reshape or a `narrow` reads. They are how a front end spells the one after."""
    readers = readers_in(graph).items()
    found = {x for x, (first, *others) in readers if first.op in ("reshape", "narrow") and not others}
    return found.difference(graph.outputs)


def _layers(program: Spellings, value: Value, wrapped: set[Value]) -> Iterator[Node]:
    """The node that makes `value`, and those that it only wraps."""
    node = program.maker(value)
    while node and node.inputs:
        yield node
        node = program.maker(node.inputs[0]) if node.inputs[0] in wrapped else None


def _split(
    nodes: list[Node], roots: Sequence[Value], operands: Sequence[Value]
) -> tuple[int, list[Node], list[Node]] | None:
    """Where the first root is made, and which later nodes must precede and follow the replacement."""
    start, missing = len(nodes), set(roots)
    while missing:
        start -= 1
        missing.difference_update(nodes[start].outputs)
    before, after, later, is_behind_host = [], [], set(roots), False
    for node in nodes[start:]:
        if node.outputs and node.outputs[0] in roots:
            continue
        if (is_behind_host and node.op != "constant") or not later.isdisjoint(node.inputs):
            is_behind_host |= node.on_host  # Any later node may need the sizes that it binds.
            later.update(node.outputs)
            after.append(node)
        else:
            before.append(node)
    return (start, before, after) if later.isdisjoint(operands) else None


def _forget(program: Spellings, roots: Sequence[Value], new: Sequence[Node]) -> None:
    """A replacement that only passes an operand on is looked through: it may bring old nodes together."""
    for root in roots:
        program.close(root)
    if all(node.op == "reshape" for node in new):
        for node in new:
            program.add(node)
