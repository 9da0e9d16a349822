"""Finds sizes at which some conditions hold."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import merge
from itertools import count, islice
from math import lcm

from sympy import Symbol

from . import dims
from .dims import Condition
from .dims.nodes import functions_in

TYPICAL_SIZE = 64
_REACH = 1024  # How many sizes a search tries on each side of the wanted one.
_DEAD_ENDS = 400  # How many it may meet.
_LOOKAHEAD = 24  # How many conditions it shows the prover at each step.


def find_sizes(
    conditions: Sequence[Condition], given: Mapping[Symbol, int], near: Mapping[Symbol, int]
) -> dict[Symbol, int] | None:
    """`given`, and for each symbol of `near` in turn the closest size that lets all conditions hold.

    None if a short search finds no such sizes.
    """
    left = [dims.substitute(condition, given) for condition in conditions]
    if dims.FALSE in left:
        return None
    free, sizes, dead_ends = list(near), dict(given), count()
    coupled = {symbol for x in left if len(own := dims.symbols_of(x)) > 1 for symbol in own}
    stack: list[Iterator[tuple[int, list[Condition]]]] = []
    while len(stack) < len(free):
        symbol = free[len(stack)]
        choices = _choices(left, symbol, near[symbol])
        # Another size for a symbol that shares no condition cannot help the others.
        stack.append(choices if symbol in coupled else islice(choices, 1))
        while (choice := next(stack[-1], None)) is None:
            stack.pop()
            if not stack or next(dead_ends) > _DEAD_ENDS:
                return None
        sizes[free[len(stack) - 1]], left = choice
    return sizes


def _choices(
    conditions: Sequence[Condition], symbol: Symbol, wanted: int
) -> Iterator[tuple[int, list[Condition]]]:
    """Sizes for `symbol`, the closest first, each with what then remains of the conditions."""
    own = [x for x in conditions if symbol in dims.symbols_of(x)]
    others = [x for x in conditions if symbol not in dims.symbols_of(x) and x is not dims.TRUE]
    alone = [x for x in own if len(dims.symbols_of(x)) == 1]
    facts = dims.Facts()
    try:
        for condition in [*alone, *own, *others][:_LOOKAHEAD] if len(own) > len(alone) else alone:
            facts.assume(condition)
    except dims.ContradictionError:
        return
    low, high = facts.bounds(symbol)
    for size in _around(wanted, low or 0, high, *_congruence(facts, alone, symbol)):
        if all(dims.holds(condition, {symbol: size}) for condition in alone):
            rest = [dims.substitute(condition, {symbol: size}) for condition in own]
            if dims.FALSE not in rest:
                yield size, [*rest, *others]


def _congruence(facts: dims.Facts, conditions: Sequence[Condition], symbol: Symbol) -> tuple[int, int]:
    """The largest modulus by which the facts fix the symbol's remainder, and that remainder."""
    divisors = {
        x.args[1] for condition in conditions for x in functions_in(condition) if isinstance(x, dims.Mod)
    }
    moduli = [int(x) for x in divisors if x.is_Integer and x > 1]
    fixed = [x for x in moduli if facts.simplify(dims.mod(symbol, x)).is_Integer]
    remainder = facts.simplify(dims.mod(symbol, step := lcm(*fixed))) if fixed else None
    return (step, int(remainder)) if remainder is not None and remainder.is_Integer else (1, 0)


def _around(wanted: int, low: int, high: int | None, step: int, remainder: int) -> Iterator[int]:
    centre = max(low, wanted if high is None else min(wanted, high))
    below = centre - (centre - remainder) % step
    reach = _REACH * step
    down, up = range(below, below - reach - 1, -step), range(below + step, below + reach + 1, step)
    for size in merge(down, up, key=lambda size: abs(size - centre)):
        if size >= low and (high is None or size <= high):
            yield size
