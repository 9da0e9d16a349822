"""What is known about the sizes, and what follows from it."""

from collections.abc import Iterator
from math import inf
from typing import Any, overload

from .arithmetic import as_dim
from .cases import decide_by_cases
from .conditions import as_condition
from .inequalities import Limits
from .intervals import Interval
from .knowledge import Knowledge
from .learning import ContradictionError, declare, learn
from .nodes import TRUE, Condition, Dim, DimLike, Symbol, Truth
from .polynomials import polynomial
from .simplification import Simplifier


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

    def _within(self, effort: Iterator[int]) -> "Facts":
        """A copy whose searches, with those of its own copies, take an item of `effort` for each step."""
        known, other = self._known.copy(), Facts()
        known.inequalities.effort = effort
        other._adopt(known)
        return other

    def declare(self, *dims: DimLike) -> None:
        """Introduce symbols, oldest first. Otherwise a symbol's age dates from the first fact about it."""
        known = self._known.copy()
        for dim in dims:
            declare(known, as_dim(dim))
        self._adopt(known)

    def define(self, symbol: Symbol, low: Dim | None, high: Dim | None) -> None:
        """Bound a symbol that is new to these facts and to all of their copies. It takes constant time."""
        signs = self._known.inequalities
        least = -inf if low is None else signs.interval(polynomial(low)).low
        most = inf if high is None else signs.interval(polynomial(high)).high
        signs.definitions[symbol] = Limits(Interval(least, most), low, high)

    def assume(self, condition: Condition) -> None:
        """Take a condition to hold. If it provably cannot, raise `ContradictionError` and change nothing."""
        condition = as_condition(condition)
        if self._simplify(condition) is TRUE:
            return
        known = self._known.copy()
        if self.proves(condition) is False or not learn(known, condition):
            raise ContradictionError(f"{condition} cannot hold, given what is known")
        self._adopt(known)

    def proves(self, condition: Condition) -> bool | None:
        """True if the condition holds wherever the facts do, False if it holds nowhere, None if unsure."""
        try:
            return self._verdicts[condition]
        except KeyError:
            simple = self._simplify(as_condition(condition))
            verdict = bool(simple) if isinstance(simple, Truth) else decide_by_cases(self._known, simple)
            self._verdicts[condition] = verdict
            return verdict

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
