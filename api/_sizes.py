"""Chooses sizes for the input dims that a user left open, such that the model accepts them."""

import operator
from collections.abc import Mapping, Sequence
from typing import SupportsIndex

from sympy import Symbol

from dimfuse.shapes import dims
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph

TYPICAL_SIZE = 64
_CANDIDATES = sorted(range(1025), key=lambda size: (size < 2, abs(size - TYPICAL_SIZE)))
"""0 and 1 come last, since they get kernels of their own."""


def complete_sizes(graph: Graph, symbols: Sequence[Symbol], given: Mapping[str, object]) -> dict[Symbol, int]:
    """A size for each of `symbols`. Where `given` breaks a constraint, binding will say which."""
    by_name = {symbol.name: symbol for symbol in symbols}
    sizes = {}
    for name, size in given.items():
        if name not in by_name:
            raise InputError(f"the model has no dim {name!r}; its dims are {list(by_name)}")
        sizes[by_name[name]] = _as_size(name, size)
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


def _as_size(name: str, size: object) -> int:
    if isinstance(size, SupportsIndex) and 0 <= operator.index(size) < 2**63:
        return operator.index(size)
    raise InputError(f"the dim {name!r} must be an integer from 0 to 2**63 - 1, got {size!r}")
