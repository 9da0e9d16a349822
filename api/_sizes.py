"""Chooses sizes for the input dims that a user left open, such that the model accepts them."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import SupportsIndex

from sympy import Symbol

from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph

TYPICAL_SIZE = 64
_REACH = 1024  # How far from the wanted size a search looks.
_DEAD_ENDS = 400  # How many it may meet.
_LOOKAHEAD = 24  # How many conditions it shows the prover at each step.


def require_dims(symbols: Mapping[str, Symbol], names: Iterable[str]) -> None:
    for name in names:
        if name not in symbols:
            raise InputError(f"the model has no dim {name!r}; its dims are {list(symbols)}")


def as_size(name: str, size: object) -> int:
    if isinstance(size, SupportsIndex) and 0 <= operator.index(size) < 2**63:
        return operator.index(size)
    raise InputError(f"the dim {name!r} must be an integer from 0 to 2**63 - 1, got {size!r}")


def named_sizes(symbols: Mapping[str, Symbol], given: Mapping[str, object]) -> dict[Symbol, int]:
    """Sizes as a user gave them, checked and keyed by symbol."""
    require_dims(symbols, given)
    return {symbols[name]: as_size(name, size) for name, size in given.items()}


def complete_sizes(graph: Graph, symbols: Sequence[Symbol], given: Mapping[str, object]) -> dict[Symbol, int]:
    """A size for each of `symbols`. Where `given` breaks a constraint, binding will say which."""
    fixed = named_sizes({symbol.name: symbol for symbol in symbols}, given)
    typical = {symbol: TYPICAL_SIZE for symbol in symbols if symbol not in fixed}
    stated = (x.condition for x in (*graph.assumptions, *graph.constraints) if not x.on_data)
    conditions = [x for x in stated if dims.symbols_of(x) & typical.keys()]
    ordinary = [dims.ge(symbol, 2) for symbol in typical]  # 0 and 1 get kernels of their own.
    found = find_sizes([*conditions, *ordinary], fixed, typical) or find_sizes(conditions, fixed, typical)
    sizes = found or {**typical, **fixed}
    return {symbol: sizes[symbol] for symbol in symbols}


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
    stack: list[Iterator[tuple[int, list[Condition]]]] = []
    while len(stack) < len(free):
        symbol = free[len(stack)]
        stack.append(_choices(left, symbol, near[symbol]))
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
