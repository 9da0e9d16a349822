"""Pointwise nests: each block takes a contiguous run of vectors, in the order of the stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ...shapes.signature import ALIGNMENT
from ..ir import Index, Quotient, Term, loads_in
from ..kernel import Nest
from .launch import Launch, Occasion, ceil_div, clamp
from .symbolic import maximum
from .vectors import SCALAR, Vectorization, Vectorizer

_THREADS = 128


@dataclass(frozen=True, slots=True, kw_only=True)
class PointwiseSchedule:
    nests: tuple[Nest, ...]
    """Each has its own range of blocks."""
    vectorizations: tuple[Vectorization, ...]
    threads: int
    unroll: int
    """Vectors for each thread. All are loaded before the first is used."""
    backwards: bool

    def describe(self) -> str:
        parts = f"{len(self.nests)} loops side by side, " if len(self.nests) > 1 else ""
        vectors = " or ".join(dict.fromkeys(v.describe() for v in self.vectorizations))
        return f"pointwise, {parts}{self.unroll} x {vectors} for each thread{', backwards' * self.backwards}"

    def terms(self) -> list[Term]:
        return [store for nest in self.nests for store in nest.stores]


class PointwiseScheduler:
    def __init__(self, nests: Sequence[Nest], backwards: bool = False) -> None:
        self._nests, self._backwards = tuple(nests), backwards
        self._vectorizers = [Vectorizer(nest.axes[0], (), nest.stores) for nest in nests]
        # Enough vectors that a thread has 16 bytes in flight, however narrow the sources are.
        loaded = min(v.width * sum(source.dtype.itemsize for source in v.sources) for v in self._vectorizers)
        self._unroll = clamp(1, ALIGNMENT // max(loaded, 1), 4)
        position = Index.at(nests[0].axes[0])
        self._quotients = [
            (load, variable)
            for load in loads_in(nests[0].stores if len(nests) == 1 else ())
            for variable in load.offset.children
            if isinstance(variable, Quotient) and variable.numerator is position
        ]

    def launches(self, occasion: Occasion) -> list[Launch]:
        return self._launches(occasion, [v.choose(occasion) for v in self._vectorizers], self._unroll)

    def general(self, occasion: Occasion) -> list[Launch]:
        return self._launches(occasion, [SCALAR] * len(self._nests), unroll=4)

    def _launches(self, occasion: Occasion, hows: list[Vectorization], unroll: int) -> list[Launch]:
        spans = [how.width * unroll * _THREADS for how in hows]
        sizes = (occasion.value(nest.axes[0].size) for nest in self._nests)
        *starts, total = accumulate(map(ceil_div, sizes, spans))
        period = ceil_div(self._period(occasion), spans[0])
        period = maximum(period * (period <= occasion.limits.grid[1]), 1)
        schedule = PointwiseSchedule(
            nests=self._nests,
            vectorizations=tuple(hows),
            threads=_THREADS,
            unroll=unroll,
            backwards=self._backwards,
        )
        grid = ceil_div(total, period), period
        return [Launch(schedule=schedule, grid=grid, block=(_THREADS, 1), scalars=tuple(starts))]

    def _period(self, occasion: Occasion) -> int:
        """After how many points the loads of a large broadcast operand repeat; 0 if there is none.

        The cache would lose it between its uses, so blocks one period apart are launched together.
        """
        reuses = []
        for load, quotient in self._quotients:
            period = occasion.value(quotient.divisor)
            repeats = occasion.value(load.offset.coefficient(quotient)) == -period
            reuses.append((period, repeats * load.dtype.itemsize))
        points, longest = occasion.value(self._vectorizers[0].axis.size), 0
        for period, _ in reuses:  # Without a branch, since the period is no part of the kernel's text.
            nbytes = period * sum(itemsize * (other == period) for other, itemsize in reuses)
            is_large = (nbytes > occasion.limits.cache_bytes // 16) * (period < points)
            longest = maximum(longest, period * is_large)
        return longest
