"""Chooses sizes for the input dims that a user left open, such that the model accepts them."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import SupportsIndex

from sympy import Symbol

from dimfuse.shapes import dims
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph

TYPICAL_SIZE = 64
_CANDIDATES = sorted(range(1025), key=lambda size: (size < 2, abs(size - TYPICAL_SIZE)))
"""0 and 1 come last, since they get kernels of their own."""
_REACH = 1024  # How far from the wanted size a search looks.
_ATTEMPTS = 400  # How often it may ask the prover in vain.


def require_dims(symbols: Mapping[str, Symbol], names: Iterable[str]) -> None:
    for name in names:
        if name not in symbols:
            raise InputError(f"the model has no dim {name!r}; its dims are {list(symbols)}")


def named_sizes(symbols: Mapping[str, Symbol], given: Mapping[str, object]) -> dict[Symbol, int]:
    """Sizes as a user gave them, checked and keyed by symbol."""
    require_dims(symbols, given)
    return {symbols[name]: as_size(name, size) for name, size in given.items()}


def find_sizes(
    conditions: Sequence[dims.Condition], given: Mapping[Symbol, int], near: Mapping[Symbol, int]
) -> dict[Symbol, int] | None:
    """`given`, and for each symbol of `near` in turn the closest size that lets all conditions hold.

    None if a short search finds no such sizes.
    """
    free, failures = list(near), count()

    def choices(left: Sequence[dims.Condition], symbol: Symbol) -> Iterator[tuple[int, list[dims.Condition]]]:
        """Sizes for `symbol`, each with what then remains of the conditions."""
        facts = dims.Facts()
        if not all(_admits(facts, condition) for condition in left):
            return
        low, high = facts.bounds(symbol)
        alone = [condition for condition in left if dims.symbols_of(condition) == {symbol}]
        for size in _around(near[symbol], low or 0, high):
            if all(dims.holds(condition, {symbol: size}) for condition in alone):
                remaining = [dims.substitute(condition, {symbol: size}) for condition in left]
                if dims.FALSE not in remaining:
                    yield size, [condition for condition in remaining if condition is not dims.TRUE]
                if next(failures) > _ATTEMPTS:
                    return

    left = [dims.substitute(condition, given) for condition in conditions]
    if dims.FALSE in left:
        return None
    if not free:
        return dict(given)
    sizes, stack = dict(given), [choices(left, free[0])]
    while stack:
        choice = next(stack[-1], None)
        if choice is None:
            stack.pop()
            continue
        sizes[free[len(stack) - 1]], left = choice
        if len(stack) == len(free):
            return sizes
        stack.append(choices(left, free[len(stack)]))
    return None


def _around(wanted: int, low: int, high: int | None) -> list[int]:
    centre = max(low, wanted if high is None else min(wanted, high))
    top = centre + _REACH if high is None else min(centre + _REACH, high)
    return sorted(range(max(low, centre - _REACH), top + 1), key=lambda size: abs(size - centre))


def complete_sizes(graph: Graph, symbols: Sequence[Symbol], given: Mapping[str, object]) -> dict[Symbol, int]:
    """A size for each of `symbols`. Where `given` breaks a constraint, binding will say which."""
    sizes = named_sizes({symbol.name: symbol for symbol in symbols}, given)
    facts = graph.facts.copy()
    for symbol, size in sizes.items():
        _admits(facts, dims.eq(symbol, size))
    free = [symbol for symbol in symbols if symbol not in sizes]
    for symbol in free:
        _admits(facts, dims.ge(symbol, 2))
    for symbol in free:
        least = facts.bounds(symbol)[0] or 0
        candidates = _CANDIDATES if least <= TYPICAL_SIZE else range(least, least + len(_CANDIDATES))
        sizes[symbol] = next((n for n in candidates if _admits(facts, dims.eq(symbol, n))), TYPICAL_SIZE)
    return {symbol: sizes[symbol] for symbol in symbols}


def _admits(facts: dims.Facts, condition: dims.Condition) -> bool:
    """Make `condition` a fact, unless it cannot hold."""
    try:
        facts.assume(condition)
    except dims.ContradictionError:
        return False
    return True


def as_size(name: str, size: object) -> int:
    if isinstance(size, SupportsIndex) and 0 <= operator.index(size) < 2**63:
        return operator.index(size)
    raise InputError(f"the dim {name!r} must be an integer from 0 to 2**63 - 1, got {size!r}")
