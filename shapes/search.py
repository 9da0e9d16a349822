"""Finds sizes at which some conditions hold."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice

from sympy import Symbol

from . import dims
from .dims import Condition

TYPICAL_SIZE = 64
_REACH = 1024  # How far from the wanted size a search looks.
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
    for size in _around(wanted, low or 0, high):
        if all(dims.holds(condition, {symbol: size}) for condition in alone):
            rest = [dims.substitute(condition, {symbol: size}) for condition in own]
            if dims.FALSE not in rest:
                yield size, [*rest, *others]


def _around(wanted: int, low: int, high: int | None) -> Iterator[int]:
    centre = max(low, wanted if high is None else min(wanted, high))
    for distance in range(_REACH + 1):
        for size in dict.fromkeys((centre - distance, centre + distance)):
            if size >= low and (high is None or size <= high):
                yield size
