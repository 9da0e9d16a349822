"""Chooses sizes for the input dims that a user left open, such that the model accepts them."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import SupportsIndex

import numpy as np
from sympy import Symbol

from dimfuse.shapes import dims
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.search import TYPICAL_SIZE, find_sizes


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


def named_ranges(graph: Graph, given: Mapping[str, object]) -> dict[Symbol, range]:
    """Ranges as a user gave them: a size, a `range`, or the least and the greatest size."""
    return ranges_of({dim.name: dim for x in graph.inputs for dim in x.shape if dim.is_Symbol}, given)


def ranges_of(symbols: Mapping[str, Symbol], given: Mapping[str, object]) -> dict[Symbol, range]:
    require_dims(symbols, given)
    return {symbols[name]: _as_range(name, sizes) for name, sizes in given.items()}


def _as_range(name: str, sizes: object) -> range:
    ends, step = sizes, 1
    if isinstance(sizes, range) and sizes:
        ends, step = sorted((sizes[0], sizes[-1])), abs(sizes.step)
    elif isinstance(sizes, int | np.integer):
        ends = sizes, sizes
    if isinstance(ends, tuple | list) and len(ends) == 2:
        low, high = (as_size(name, end) for end in ends)
        if low <= high:
            return range(low, high + 1, step)
    raise InputError(f"the range of {name!r} must be a size, a range, or (least, greatest), got {sizes!r}")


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
