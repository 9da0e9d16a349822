"""Narrows down the sizes that one symbol can have: by bounds, by a remainder, or as a divisor."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count, islice
from math import gcd
from typing import NamedTuple

from sympy import Symbol, divisors
from sympy.ntheory.modular import solve_congruence

from . import dims
from .dims import Condition, Dim
from .dims.polynomials import Polynomial, polynomial

_REACH = 4096  # How many sizes are looked at on each side of the wanted one.
_LARGEST_FACTORED = 2**48
_MAX_STEPS = 1500


class Candidates(NamedTuple):
    """The sizes from `low` to `high` that leave `remainder` by `step`, and that divide `multiple`."""

    low: int
    high: int | None
    remainder: int
    step: int
    multiple: int

    def around(self, wanted: int) -> Iterator[int]:
        """The closest first. Of two that are equally close, the smaller."""
        low, high = self.low, self.high
        centre = max(low, wanted if high is None else min(wanted, high))
        if 0 < self.multiple <= _LARGEST_FACTORED:
            sizes = iter(sorted([0, *divisors(self.multiple)], key=lambda size: abs(size - centre)))
        else:
            sizes = _outwards(centre, self.remainder, self.step)
        return (size for size in sizes if size >= low and (high is None or size <= high))


@lru_cache(1024)
def candidates(conditions: tuple[Condition, ...], symbol: Symbol) -> tuple[Candidates | None, int]:
    """None if the conditions contradict each other. Beside it, how many steps the prover took."""
    taken = count()
    return _narrowed(dims.Facts()._within(islice(taken, _MAX_STEPS)), conditions, symbol), next(taken)


def _narrowed(facts: dims.Facts, conditions: tuple[Condition, ...], symbol: Symbol) -> Candidates | None:
    try:
        for condition in conditions:
            facts.assume(condition)
    except dims.ContradictionError:
        return None
    low, high = facts.bounds(symbol)
    zeros = [x.args[0] for x in conditions if isinstance(x, dims.IsZero)]
    if (congruence := solve_congruence((0, 1), *(_congruence(x, symbol) for x in zeros))) is None:
        return None
    remainder, step = map(int, congruence)
    return Candidates(low or 0, high, remainder, step, gcd(*(_multiple(x, symbol) for x in zeros)))


def _outwards(centre: int, remainder: int, step: int) -> Iterator[int]:
    below = centre - (centre - remainder) % step
    is_below_closer = 2 * (centre - below) <= step
    for distance in range(0, _REACH * step, step):
        pair = below - distance, below + step + distance
        yield from pair if is_below_closer else reversed(pair)


def _congruence(zero: Dim, symbol: Symbol) -> tuple[int, int]:
    """The symbol's remainder and its modulus, as ``h % 32 == 1`` or ``h == 32*w + 1`` gives them."""
    unwrapped, modulus = Polynomial({}), 0
    for monomial, factor in polynomial(zero).terms.items():
        match monomial:
            case (dims.Mod(args=(dividend, divisor)),) if divisor.is_Integer:
                unwrapped += polynomial(dividend) * factor
                modulus = gcd(modulus, factor * int(divisor))
            case _:
                unwrapped += Polynomial.term(factor, monomial)
    others = dict(unwrapped.terms)
    slope, constant = others.pop((symbol,), 0), others.pop((), 0)
    modulus = gcd(modulus, *others.values())
    if not modulus:
        return 0, 1
    common = gcd(slope, modulus)
    step = modulus // common
    return -constant // common * pow(slope // common, -1, step) % step, step


def _multiple(zero: Dim, symbol: Symbol) -> int:
    """A number that the symbol divides, as ``h*w == 196`` or ``196 % h == 0`` gives it. 0 says nothing."""
    if isinstance(zero, dims.Mod) and zero.args[1] == symbol and zero.args[0].is_Integer:
        return int(zero.args[0])
    terms = polynomial(zero).terms
    return terms.get((), 0) if all(symbol in monomial for monomial in terms if monomial) else 0
