"""Interval arithmetic: the quickest way to learn the sign of a polynomial."""

from collections.abc import Collection, Iterable
from math import inf
from typing import NamedTuple

from .nodes import Broadcast, Choice, Dim, FloorDiv, Max, Min, Mod, memoized
from .polynomials import Monomial, Polynomial, polynomial

End = int | float
"""An integer, or an infinity."""

_HUGE = 1 << 256
"""Larger ends are loosened, since Python cannot add an integer of over 1024 bits to an infinity."""


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: End = -inf
    high: End = inf

    def includes(self, value: int) -> bool:
        return self.low <= value <= self.high

    def meet(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def times(self, other: "Interval") -> "Interval":
        corners = [a * b if a and b else 0 for a in self for b in other]  # 0 * inf is 0 here.
        low, high = min(corners), max(corners)
        return Interval(min(low, _HUGE) if low > -_HUGE else -inf, max(high, -_HUGE) if high < _HUGE else inf)

    def negated(self) -> "Interval":
        return Interval(-self.high, -self.low)


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return Interval(min(lows), max(highs))


def floor_ratio(a: End, b: End) -> End:
    """``a // b`` for a positive `b`, or its limit when an end is infinite."""
    if isinstance(a, float):
        return a
    return -(a < 0) if isinstance(b, float) else a // b


def _quotients(x: Interval, d: Interval) -> Interval:
    parts = [Interval(0, 0)] if d.includes(0) else []
    for dividend, divisor in (x, d), (x.negated(), d.negated()):  # x//d == (-x)//(-d)
        if divisor.high >= 1:
            corners = [floor_ratio(a, b) for a in dividend for b in (max(divisor.low, 1), divisor.high)]
            parts.append(Interval(min(corners), max(corners)))
    return hull(parts or [Interval()])


def _remainders(x: Interval, d: Interval) -> Interval:
    if x.low == x.high and d.low == d.high != 0:
        return Interval(x.low % d.low, x.low % d.low)
    low, high = min(d.low + 1, 0), max(d.high - 1, 0)
    return Interval(low, min(high, x.high) if x.low >= 0 else high)


class Bounds:
    """Answers questions about signs from the range of each atom. Subclasses know more."""

    def of_atom(self, atom: Dim) -> Interval:
        return _natural_range(atom)

    def of_monomial(self, monomial: Monomial) -> Interval:
        if not monomial:
            return Interval(1, 1)
        product = self.of_atom(monomial[0])
        for atom in monomial[1:]:
            product = product.times(self.of_atom(atom))
        if len(monomial) % 2 == 0 and product.low < 0 and monomial[::2] == monomial[1::2]:  # A square.
            return Interval(0, product.high)
        return product

    def interval(self, p: Polynomial) -> Interval:
        low: End = 0
        high: End = 0
        try:
            for monomial, coefficient in p.terms.items():
                least, greatest = self.of_monomial(monomial)
                if coefficient < 0:
                    least, greatest = greatest, least
                low += coefficient * least
                high += coefficient * greatest
        except OverflowError:  # A coefficient of over 1024 bits, as a long search can make, met an infinity.
            return Interval()
        return Interval(low, high)

    def nonnegative(self, p: Polynomial) -> bool:
        """Whether ``p >= 0`` is certain. False means only that it is not."""
        return self.interval(p).low >= 0

    def positive(self, p: Polynomial) -> bool:
        return self.nonnegative(p - 1)

    def nonzero(self, p: Polynomial) -> bool:
        return self.positive(p) or self.positive(-p)

    def from_definition(self, atom: Dim) -> Interval:
        """The range of an atom that follows from the ranges of its arguments."""
        if atom.is_Symbol:
            return Interval(0, inf) if atom.is_nonnegative else Interval()
        operands = atom.options if isinstance(atom, Choice) else atom.args
        ranges = [self.interval(polynomial(operand)) for operand in operands]
        match atom:
            case FloorDiv():
                return _quotients(*ranges)
            case Mod():
                return _remainders(*ranges)
            case Min():
                return Interval(min(r.low for r in ranges), min(r.high for r in ranges))
            case Max():
                return Interval(max(r.low for r in ranges), max(r.high for r in ranges))
            case Broadcast():  # An operand that cannot be 1 is the result.
                return next((r for r in ranges if not r.includes(1)), hull(ranges))
        return hull(ranges)


class Corner(Bounds):
    """One point: each symbol is as near to 0 as its range allows, but some may be far from it."""

    def __init__(self, ranges: Bounds, far: Collection[Dim]) -> None:
        self._ranges, self._far = ranges, far

    def of_atom(self, atom: Dim) -> Interval:
        if not atom.is_Symbol:
            return self.from_definition(atom)
        low, high = self._ranges.of_atom(atom)
        value = min(max(1021 if atom in self._far else 0, low), high)
        return Interval(value, value)


ALWAYS = Bounds()
"""What holds at every value of the symbols."""


@memoized
def _natural_range(atom: Dim) -> Interval:
    return ALWAYS.from_definition(atom)
