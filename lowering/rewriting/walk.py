"""Walks a pattern and a program side by side, from a result towards the inputs, in every way that fits.

A `Search` finds the candidates, and a `Check` then proves each of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...shapes.graph import Node, Source, Value
from .patterns import Pattern
from .spellings import Spellings
from .values import COMMUTATIVE

_ASSOCIATIVE = COMMUTATIVE - {"eq", "ne"}
_MOST_TERMS = 8
_MOST_STEPS = 20_000


class State(NamedTuple):
    bound: Mapping[int, tuple[Value, ...]] = {}
    """For each parameter so far, the values that it may stand for."""
    covered: tuple[Source, ...] = ()


class Attempt:
    """The matching at one node. It remembers the failure that came nearest to a match."""

    def __init__(self) -> None:
        self.nearness: tuple[int, ...] = ()
        self.reason: Callable[[], str] = str
        self.steps = 0

    def fail(self, nearness: tuple[int, ...], reason: Callable[[], str]) -> None:
        if nearness > self.nearness:
            self.nearness, self.reason = nearness, reason


class Walk(ABC):
    stage: int

    def __init__(self, pattern: Pattern, program: Spellings, names: Sequence[str], attempt: Attempt) -> None:
        self._pattern, self._program, self._names, self._attempt = pattern, program, names, attempt

    @abstractmethod
    def match(self, ours: Value, theirs: Value, state: State) -> Iterator[State]:
        """Each way in which a value of the pattern fits one of the program."""

    @abstractmethod
    def _nodes(self, side: Spellings, value: Value) -> list[Node]:
        """The last node of each spelling."""

    @abstractmethod
    def _agree(self, ours: Node, theirs: Node, state: State) -> State | None:
        """Compares all but the operands."""

    def _fail(self, state: State, reason: Callable[[], str], *, telling: bool = True) -> None:
        if state.covered or self.stage:
            self._attempt.fail((self.stage, len(state.covered), telling), reason)

    def _fail_at(self, state: State, wanted: Callable[[], str], theirs: Value, *, telling: bool) -> None:
        describe = self._program.describe
        self._fail(
            state,
            lambda: f"the pattern has {wanted()} where the program has {describe(theirs)}",
            telling=telling,
        )

    def _same_op(self, ours: Value, theirs: Value, state: State) -> Iterator[State]:
        self._attempt.steps += 1
        if self._attempt.steps > _MOST_STEPS:
            self._attempt.fail((self.stage + 1,), lambda: "there are too many ways to order the operands")
            return
        wanted, given = self._nodes(self._pattern, ours), self._nodes(self._program, theirs)
        pairs = [(a, b) for a in wanted for b in given if a.op == b.op and len(a.inputs) == len(b.inputs)]
        if wanted and not pairs:
            self._fail_at(
                state, lambda: wanted[0].op, given[0].output if given else theirs, telling=bool(given)
            )
        for a, b in pairs:
            if agreed := self._agree(a, b, state._replace(covered=(*state.covered, b.source))):
                yield from self._operands(a, b, agreed)

    def _operands(self, ours: Node, theirs: Node, state: State) -> Iterator[State]:
        yield from self._assign(ours.inputs, theirs.inputs, state, in_order=ours.op not in COMMUTATIVE)
        if ours.op in _ASSOCIATIVE and 2 < len(terms := self._terms(ours)) <= _MOST_TERMS:
            for parts, sources in self._cuts(ours.op, theirs.inputs, len(terms)):
                yield from self._assign(
                    terms, parts, state._replace(covered=state.covered + sources), in_order=False
                )

    def _assign(
        self, ours: Sequence[Value], theirs: Sequence[Value], state: State, *, in_order: bool
    ) -> Iterator[State]:
        if not ours:
            yield state
            return
        for k, x in enumerate(theirs[:1] if in_order else theirs):
            if x not in theirs[:k] and self._attempt.steps <= _MOST_STEPS:
                for found in self.match(ours[0], x, state):
                    yield from self._assign(
                        ours[1:], [*theirs[:k], *theirs[k + 1 :]], found, in_order=in_order
                    )

    def _spelt_as(self, op: str, side: Spellings, value: Value) -> Node | None:
        return next((node for node in self._nodes(side, value) if node.op == op), None)

    def _terms(self, node: Node) -> list[Value]:
        """The factors of a whole product of the pattern, the terms of a whole sum, and so on."""
        terms: list[Value] = []
        pending = list(node.inputs[::-1])
        while pending and len(terms) <= _MOST_TERMS:
            if inner := self._spelt_as(node.op, self._pattern, x := pending.pop()):
                pending += inner.inputs[::-1]
            else:
                terms.append(x)
        # Parameters fit anything, so a wrong order fails sooner if they come last.
        return sorted(terms, key=lambda x: not self._nodes(self._pattern, x))

    def _cuts(
        self, op: str, parts: tuple[Value, ...], count: int, start: int = 0
    ) -> Iterator[tuple[tuple[Value, ...], tuple[Source, ...]]]:
        """Each way to take `parts` apart into `count` terms, with the ops that it dissolves."""
        if len(parts) == count:
            yield parts, ()
            return
        for k in range(start, len(parts)):
            if inner := self._spelt_as(op, self._program, parts[k]):
                for found, sources in self._cuts(op, (*parts[:k], *inner.inputs, *parts[k + 1 :]), count, k):
                    yield found, (inner.source, *sources)
