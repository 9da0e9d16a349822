"""How the terms of a nest change across a vector: a few neighbouring positions of one axis.

A quotient, or the test of a branch, changes only now and then along an axis; such a place is a break. A
vector with no break in it is steady, and one address then serves all its lanes.
"""

from collections.abc import Container, Iterable
from enum import Enum, auto

from ..shapes import dims
from .ir import Apply, Axis, Branch, Expr, Given, Index, Load, Lookup, Position, Quotient, Result, Term, walk


class Fetch(Enum):
    """How a steady vector gets the lanes of a source."""

    UNIFORM = auto()  # One value for all.
    CONTIGUOUS = auto()  # One access; for a choice among loads, at the chosen address.
    BRANCHING = auto()  # One test, and then the chosen side as a vector.
    GENERATED = auto()  # Random words, of which one block serves four lanes.
    SCATTERED = auto()  # Each lane by itself.


class Lanes:
    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self._varies: dict[Term, bool] = {}

    def sources(self, roots: Iterable[Term], known: Container[Term] = ()) -> list[Expr]:
        """The outermost terms that touch memory, branch or draw. All above them is arithmetic on lanes."""

        def is_arithmetic(term: Term) -> bool:
            varies = self.axis in term.axes and term not in known
            return isinstance(term, Apply) and varies and not self._is_generated(term)

        def is_source(term: Term) -> bool:
            looks_up = isinstance(term, Position) and _reads_data(term)
            return isinstance(term, Load | Branch) or looks_up or self._is_generated(term)

        return [
            term
            for term in walk(roots, enter=is_arithmetic)
            if isinstance(term, Expr) and self.axis in term.axes and term not in known and is_source(term)
        ]

    def fetch(self, source: Expr) -> Fetch:
        if not self.varies(source):
            return Fetch.UNIFORM
        if isinstance(source, Load) and self.is_contiguous(source.offset):
            return Fetch.CONTIGUOUS
        if self._is_generated(source):
            return Fetch.GENERATED
        if isinstance(source, Branch) and not _reads_data(source.test):
            sides = source.below, source.otherwise
            is_choice = all(isinstance(s, Load | Branch) and self.fetch(s) is Fetch.CONTIGUOUS for s in sides)
            return Fetch.CONTIGUOUS if is_choice and sides[0].dtype == sides[1].dtype else Fetch.BRANCHING
        return Fetch.SCATTERED

    def _is_generated(self, term: Term) -> bool:
        match term:
            case Apply(op="philox", operands=(seed, offset, Position(index=place))):
                return self.axis not in seed.axes | offset.axes and self.is_contiguous(place)
        return False

    def is_contiguous(self, offset: Index) -> bool:
        others = (variable for variable, _ in offset.terms if variable is not self.axis)
        return offset.coefficient(self.axis) == dims.ONE and not any(map(self.varies, others))

    def varies(self, term: Term) -> bool:
        """Whether it can differ between the lanes of a steady vector."""
        if self.axis not in term.axes:
            return False
        if term not in self._varies:
            match term:
                case Axis() | Result() | Given():
                    found = True
                case Quotient():
                    found = _reads_data(term)
                case Branch() if not _reads_data(term.test):
                    found = self.varies(term.below) or self.varies(term.otherwise)
                case _:
                    found = any(map(self.varies, term.children))
            self._varies[term] = found
        return self._varies[term]

    def breaks(self, root: Term) -> list[Quotient | Index]:
        """The quotients and the branch tests that `root` takes to be the same at both ends of a vector."""

        def matters(term: Term) -> bool:
            scattered = isinstance(term, Load | Branch | Position) and self.fetch(term) is Fetch.SCATTERED
            return self.axis in term.axes and not isinstance(term, Result) and not scattered

        found: list[Quotient | Index] = []
        for term in filter(matters, walk([root], enter=matters)):
            if isinstance(term, Quotient):
                found.append(term)
            elif self._is_generated(term):
                found += self.breaks(term.children[-1].children[0])
            elif isinstance(term, Branch) and self.axis in term.test.axes:
                found.append(term.test)
        return found

    def vector_loads(self, source: Expr) -> list[Load]:
        """The loads in `source` that move whole vectors."""
        fetch = self.fetch(source)
        if fetch in (Fetch.UNIFORM, Fetch.GENERATED, Fetch.SCATTERED):
            return []
        if isinstance(source, Load):
            return [source]
        assert isinstance(source, Branch)
        inner = self.sources([source.below, source.otherwise])
        return [load for side in inner for load in self.vector_loads(side)]


def _reads_data(term: Term) -> bool:
    return any(isinstance(part, Lookup) for part in walk([term]))
