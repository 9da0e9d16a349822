"""The values that each input of a graph may have in one call: ids within their table, masks, lengths."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sympy import Symbol

from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.dtypes import BOOL, INEXACT, INTEGERS, Array
from dimfuse.shapes.frontend import Program
from dimfuse.shapes.graph import Graph, Value
from dimfuse.shapes.search import find_sizes

from .uses import Uses, uses_of

_LARGEST_COUNT = 8  # For an input that is used as a size.
_FEW = 4


class Between(NamedTuple):
    low: float | None  # Both ends are included. None leaves the values open.
    high: float | None
    distinct: bool = False


class Mask:
    """Ones and zeros. Each row starts with a one, or a softmax over it would be NaN."""


Domain = Between | Mask | Array


class Domains:
    """With `is_partial`, the graph lacks ops, so an integer that it never reads may yet be an index."""

    def __init__(self, graph: Graph, *, is_partial: bool = False) -> None:
        self._uses, self._is_partial = uses_of(graph), is_partial
        read = [x for uses in self._uses.values() for x in (*uses.sizes, uses.total)]
        self._read: list[Symbol] = [x for x in read if x is not None and x.is_Symbol]
        bounds = [bound for size in graph.data_sizes if size.symbol in self._read for bound in size.bounds]
        stated = [x.condition for x in (*graph.assumptions, *graph.constraints) if x.on_data]
        self._conditions = [x for x in (*bounds, *stated) if dims.symbols_of(x).intersection(self._read)]

    @staticmethod
    def of_program(program: Program) -> "Domains":
        translation = program.translate()  # That of a report leaves out what decides no shape.
        return Domains(translation.graph, is_partial=bool(translation.missing_ops))

    def at(self, sizes: Mapping[Symbol, int], below: Callable[[int], int]) -> dict[str, Domain]:
        """By the name of the input. ``below(n)`` makes the choices, each from 0 to ``n - 1``."""
        known = {*sizes, *self._read}
        conditions = [x for x in self._conditions if dims.symbols_of(x) <= known]
        wanted = {symbol: 1 + below(_LARGEST_COUNT) for symbol in self._read}
        positive = [dims.ge(symbol, 1) for symbol in wanted]
        found = find_sizes([*conditions, *positive], sizes, wanted) or find_sizes(conditions, sizes, wanted)
        return {x.name: self._domain(x, uses, found or sizes, below) for x, uses in self._uses.items()}

    def _domain(
        self, x: Value, uses: Uses, sizes: Mapping[Symbol, int], below: Callable[[int], int]
    ) -> Domain:
        if x.dtype in INEXACT:
            if x.rank <= 1 and x.type.size.is_Integer and x.type.size <= _FEW:
                return Between(0.5, 1)  # A few numbers are likely to be scales or thresholds.
            return Between(0.1, 2) if uses.is_positive else Between(-2, 2)
        if x.dtype != BOOL and x.dtype not in INTEGERS:
            return Between(None, None)
        shape = [_size(dim, sizes) or 0 for dim in x.shape]
        if uses.sizes and None not in (elements := [_size(dim, sizes) for dim in uses.sizes]):
            return np.array(elements).astype(x.dtype).reshape(shape)
        if uses.total is not None and x.rank == 1 and (total := _size(uses.total, sizes)) is not None:
            cuts = sorted(below(total + 1) for _ in range(shape[0] - 1))
            return np.diff([0, *cuts, total])[: shape[0]].astype(x.dtype)
        if x.dtype != BOOL and (uses.ranges or uses.hints):
            low, high = _common([*uses.ranges, *uses.hints], sizes)
            low, high = (low, high) if low <= high or not uses.ranges else _common(uses.ranges, sizes)
            high = min(max(high, 0), np.iinfo(x.dtype).max)
            return Between(min(low, high), high, uses.is_distinct)
        if uses.is_delicate:
            return Between(1, 1)
        if uses.is_mask:
            return Mask() if x.rank > 1 else Between(0, 1)
        return (
            Between(1, 7) if uses.is_positive else Between(0, 1) if self._is_partial else Between(None, None)
        )


def plainest(domain: Domain) -> Array | float:
    """Elements that lie in it, for an integer or a bool input."""
    if isinstance(domain, Between):
        return 1 if domain.low is None else domain.low
    return 1 if isinstance(domain, Mask) else domain


def _common(ranges: Sequence[tuple[Dim, Dim]], sizes: Mapping[Symbol, int]) -> tuple[int, int]:
    """Of a table whose size depends on data, only the first row is likely to exist."""
    lows, highs = ([_size(end, sizes) or 0 for end in ends] for ends in zip(*ranges, strict=True))
    return max(lows), min(highs)


def _size(dim: Dim, sizes: Mapping[Symbol, int]) -> int | None:
    return dims.evaluate(dim, sizes) if dims.symbols_of(dim) <= sizes.keys() else None
