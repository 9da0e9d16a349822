"""The sizes at which to run a model: some that it should accept, and some that break each constraint."""

from collections.abc import Iterator, Mapping
from itertools import cycle

from sympy import Symbol

from dimfuse._report.report import Report
from dimfuse.shapes import dims
from dimfuse.shapes.search import find_sizes

_SMALL = (2, 3, 5, 7, 4, 6)  # Unlike each other, so that a formula with the wrong symbol shows.
_MEDIUM = (3, 13, 22, 17, 10, 19)
_LARGE = 101
_DIMS_VARIED = 6
_CONSTRAINTS_BROKEN = 24  # A cache whose dims have no names gives hundreds, all alike.
_MAX_BYTES = 2 << 30
"""A run keeps all of its results. Sizes that nobody asked for must not exhaust the machine."""

Sizes = dict[Symbol, int]


def trial_sizes(report: Report, given: Mapping[Symbol, int]) -> list[Sizes]:
    """Each of them has the sizes in `given`."""
    search = _Search(report, given)
    first = find_sizes([*search.valid, *search.positive], given, search.small)
    if first is None:
        first = find_sizes(search.valid, given, search.small)
    if first is None:
        return [{symbol: {**search.small, **given}[symbol] for symbol in report.dims.values()}]
    found = [first, *search.accepted(first), *search.at_the_edges()]
    rows = dict.fromkeys(tuple(map(x.__getitem__, report.dims.values())) for x in found if x is not None)
    return [dict(zip(report.dims.values(), row, strict=True)) for row in rows]


class _Search:
    def __init__(self, report: Report, given: Mapping[Symbol, int]) -> None:
        self._report, self._given = report, given
        self._free = [symbol for symbol in report.dims.values() if symbol not in given]
        self._assumed = [x.condition for x in report.assumptions]
        self._required = [x.condition for x in report.constraints]
        self.valid = [*self._assumed, *self._required]
        self.positive = [dims.ge(symbol, 1) for symbol in self._free]
        self.small = dict(zip(self._free, cycle(_SMALL)))

    def accepted(self, first: Sizes) -> Iterator[Sizes | None]:
        """The least sizes, medium ones, and each dim large and empty in turn."""
        yield self._near(dict.fromkeys(self._free, 1), *self.valid, *self.positive)
        yield self._near({s: first[s] + step for s, step in zip(self._free, cycle(_MEDIUM))}, *self.valid)
        for symbol in self._free[:_DIMS_VARIED]:
            others = {s: size for s, size in self.small.items() if s != symbol}
            yield self._near({symbol: first[symbol] + _LARGE, **others}, *self.valid, *self.positive)
            yield self._near(self.small, *self.valid, dims.eq(symbol, 0))

    def at_the_edges(self) -> Iterator[Sizes | None]:
        """For each constraint: each way to meet it, sizes that break it, and the closest ones that do not."""
        for position, condition in enumerate(self._required[:_CONSTRAINTS_BROKEN]):
            for alternative in condition.args if isinstance(condition, dims.AnyOf) else ():
                others = (dims.negate(other) for other in condition.args if other != alternative)
                yield self._near(self.small, *self.valid, *self.positive, alternative, *others)
            broken = [*self._assumed, *self._required[:position], dims.negate(condition)]
            sizes = (
                self._near(self.small, *broken, *self.positive, *self._required[position + 1 :])
                or self._near(self.small, *broken, *self.positive)
                or self._near(self.small, *broken)
            )
            if sizes is not None:
                yield sizes
                yield self._near({s: sizes[s] for s in self._free}, *self.valid, *self.positive)

    def _near(self, wanted: Sizes, *conditions: dims.Condition) -> Sizes | None:
        for target in (wanted, dict.fromkeys(self._free, 1)):
            sizes = find_sizes(conditions, self._given, target)
            if sizes is None or _affordable(self._report, sizes):
                return sizes
        return None


def _affordable(report: Report, sizes: Sizes) -> bool:
    """Weights are left out, since no choice of sizes changes them."""
    total = 0
    for x in report.values():
        if x.shape is not None and x.dtype is not None:
            count = dims.mul(*x.shape)
            if not count.is_Integer and dims.symbols_of(count) <= sizes.keys():
                total += abs(dims.evaluate(count, sizes)) * x.dtype.itemsize
    return total <= _MAX_BYTES
