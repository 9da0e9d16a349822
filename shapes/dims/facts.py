"""What is known about the sizes, and what follows from it."""

from collections.abc import Iterator
from typing import Any, overload

from .arithmetic import as_dim
from .conditions import all_of, as_condition, eq, ge, gt, le, lt, negate
from .inequalities import MAX_OPTIONS
from .knowledge import Knowledge
from .learning import ContradictionError, declare, learn
from .nodes import (
    AnyOf,
    Broadcast,
    Choice,
    Condition,
    Dim,
    DimLike,
    Junction,
    NonZero,
    Select,
    Symbol,
    Truth,
    functions_in,
    symbols_of,
)
from .polynomials import polynomial
from .simplification import Simplifier

MAX_CASES = 16
"""How many cases one proof may look at."""


class Facts:
    """Conditions that are taken to hold, and a prover over them that answers yes, no or unknown."""

    def __init__(self) -> None:
        self._adopt(Knowledge())

    def _adopt(self, known: Knowledge) -> None:
        self._known = known
        self._simplify = Simplifier(known)
        self._verdicts: dict[Condition, bool | None] = {}

    def copy(self) -> "Facts":
        """Facts that can grow apart from these. It is cheap: knowledge is shared until one of them does."""
        other = Facts.__new__(Facts)
        other.__dict__.update(self.__dict__)
        return other

    def declare(self, *dims: DimLike) -> None:
        """Introduce symbols, oldest first. Otherwise a symbol's age dates from the first fact about it."""
        known = self._known.copy()
        for dim in dims:
            declare(known, as_dim(dim))
        self._adopt(known)

    def assume(self, condition: Condition) -> None:
        """Take a condition to hold. If it provably cannot, raise `ContradictionError` and change nothing."""
        condition = as_condition(condition)
        simplified = self._simplify(condition)
        if isinstance(simplified, Truth) and simplified:
            return
        known = self._known.copy()
        if not learn(known, condition):
            raise ContradictionError(f"{condition} cannot hold, given what is known")
        self._adopt(known)

    def proves(self, condition: Condition) -> bool | None:
        """True if the condition holds wherever the facts do, False if it holds nowhere, None if unsure."""
        try:
            return self._verdicts[condition]
        except KeyError:
            verdict = self._verdicts[condition] = self._decide(self._simplify(as_condition(condition)))
            return verdict

    def _decide(self, condition: Condition) -> bool | None:
        if isinstance(condition, Truth):
            return bool(condition)
        symbols = symbols_of(condition)
        if isinstance(condition, Junction) or next(_splits(self._known, symbols, condition), None):
            for verdict, opposite in (True, negate(condition)), (False, condition):
                if _refutes(self._known, opposite, symbols, iter(range(MAX_CASES))):
                    return verdict
        return None

    @overload
    def simplify(self, formula: Condition) -> Condition: ...
    @overload
    def simplify(self, formula: DimLike) -> Dim: ...
    def simplify(self, formula: Any) -> Any:
        """A dim or a condition that is the same wherever the facts hold, and often shorter."""
        return self._simplify(formula if isinstance(formula, Condition) else as_dim(formula))

    def bounds(self, dim: DimLike) -> tuple[int | None, int | None]:
        """Numbers that the dim is at least and at most. None stands for no known bound."""
        p = polynomial(self.simplify(dim))
        low, negated_high = self._known.inequalities.least(p), self._known.inequalities.least(-p)
        return low, None if negated_high is None else -negated_high


def _refutes(known: Knowledge, condition: Condition, symbols: frozenset[Symbol], fuel: Iterator[int]) -> bool:
    """Whether a condition leads to a contradiction, in every case that it and the facts leave open."""
    if next(fuel, None) is None:
        return False
    known = known.copy()
    if not learn(known, condition):
        return True
    cases = next(_splits(known, symbols), None)
    return cases is not None and all(_refutes(known, case, symbols, fuel) for case in cases)


def _splits(known: Knowledge, symbols: frozenset[Symbol], *extra: Condition) -> Iterator[tuple[Condition, ...]]:
    """Sets of open cases of which one must hold, from the newest conditions that mention these symbols."""
    simplify = Simplifier(known)
    for condition in (*extra, *reversed(known.conditions)):
        if symbols.isdisjoint(symbols_of(condition)):
            continue
        if isinstance(condition, AnyOf):
            yield condition.args
        for atom in functions_in(condition):
            if isinstance(atom, Choice) and len(atom.options) <= MAX_OPTIONS:
                if not isinstance(question := simplify(_question(atom)), Truth):
                    yield question, negate(question)


def _question(choice: Choice) -> Condition:
    """A condition whose answer, either way, rules out an option."""
    if isinstance(choice, Select):
        return as_condition(choice.args[0])
    return eq(choice.args[0], 1) if isinstance(choice, Broadcast) else le(*choice.args[:2])
