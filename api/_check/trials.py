"""The sizes at which to run a model: some that it should accept, and some that break each constraint."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, takewhile

from sympy import Symbol

from dimfuse._sizes import find_sizes
from dimfuse.report import Report
from dimfuse.shapes import dims

_SMALL = (2, 3, 5, 7, 4, 6)  # Unlike each other, so that a formula with the wrong symbol shows.
_MEDIUM = (3, 13, 22, 17, 10, 19)
_LARGE = 101
_DIMS_VARIED = 6
_MAX_BYTES = 2 << 30
"""A run keeps all of its results. Sizes that nobody asked for must not exhaust the machine."""

Sizes = dict[Symbol, int]


def trial_sizes(report: Report, given: Mapping[Symbol, int]) -> list[Sizes]:
    """Each of them has the sizes in `given`."""
    symbols = list(report.dims.values())
    free = [symbol for symbol in symbols if symbol not in given]
    assumed = [x.condition for x in report.assumptions if dims.symbols_of(x.condition) <= {*symbols}]
    required = [x.condition for x in report.constraints if dims.symbols_of(x.condition) <= {*symbols}]
    small = dict(zip(free, cycle(_SMALL)))

    def found(conditions: Sequence[dims.Condition], near: Mapping[Symbol, int]) -> Sizes | None:
        attempts = (find_sizes(conditions, given, wanted) for wanted in (near, dict.fromkeys(free, 1)))
        return next((x for x in takewhile(bool, attempts) if x and _affordable(report, x)), None)

    def candidates() -> Iterator[Sizes | None]:
        valid, positive = [*assumed, *required], [dims.ge(symbol, 1) for symbol in free]
        first = find_sizes([*valid, *positive], given, small) or find_sizes(valid, given, small)
        yield first or {**given, **small}
        if first is not None:
            yield found([*valid, *positive], dict.fromkeys(free, 1))
            yield found(valid, {s: first[s] + step for s, step in zip(free, cycle(_MEDIUM))})
            for symbol in free[:_DIMS_VARIED]:
                others = {s: size for s, size in small.items() if s != symbol}
                yield found([*valid, *positive], {symbol: first[symbol] + _LARGE, **others})
                yield found([*valid, dims.eq(symbol, 0)], small)
        for position, condition in enumerate(required):
            # The search ends as near to the small sizes as it can: just past the boundary.
            broken = [*assumed, *required[:position], dims.negate(condition), *positive]
            sizes = found([*broken, *required[position + 1 :]], small) or found(broken, small)
            yield sizes
            if sizes is not None and first is not None:
                yield found([*valid, *positive], {symbol: sizes[symbol] for symbol in free})

    trials: list[Sizes] = []
    for sizes in candidates():
        if sizes is not None and sizes not in trials:
            trials.append({symbol: sizes[symbol] for symbol in symbols})
    return trials


def _affordable(report: Report, sizes: Sizes) -> bool:
    """Weights are left out, since no choice of sizes changes them."""
    total = 0
    for x in report.values():
        if x.shape is not None and x.dtype is not None:
            count = dims.mul(*x.shape)
            if not count.is_Integer and dims.symbols_of(count) <= sizes.keys():
                total += abs(dims.evaluate(count, sizes)) * x.dtype.itemsize
    return total <= _MAX_BYTES
