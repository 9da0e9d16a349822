"""Pointwise nests: each block takes a contiguous run of vectors, in the order of the stores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ...shapes.signature import ALIGNMENT
from ..ir import Index, Quotient, Term, loads_in
from ..kernel import Nest
from .launch import Launch, Occasion, ceil_div, clamp
from .vectors import Vectorization, Vectorizer

_THREADS = 128


@dataclass(frozen=True, slots=True, kw_only=True)
class PointwiseSchedule:
    nests: tuple[Nest, ...]
    """Each has its own range of blocks."""
    vectorizations: tuple[Vectorization, ...]
    threads: int
    unroll: int
    """Vectors for each thread. All are loaded before the first is used."""

    def describe(self) -> str:
        parts = f"{len(self.nests)} loops side by side, " if len(self.nests) > 1 else ""
        vectors = " or ".join(dict.fromkeys(v.describe() for v in self.vectorizations))
        return f"pointwise, {parts}{self.unroll} x {vectors} for each thread"

    def terms(self) -> list[Term]:
        return [store for nest in self.nests for store in nest.stores]


class PointwiseScheduler:
    def __init__(self, nests: Sequence[Nest]) -> None:
        self._nests = tuple(nests)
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
        threads, unroll = _THREADS, self._unroll
        vectorizations = tuple(vectorizer.choose(occasion) for vectorizer in self._vectorizers)
        blocks = [
            ceil_div(occasion.value(v.axis.size), v.width * unroll * threads) for v in self._vectorizers
        ]
        *starts, total = accumulate(blocks)
        period = ceil_div(self._period(occasion), self._vectorizers[0].width * unroll * threads)
        grid = (ceil_div(total, period), period) if 1 < period <= occasion.limits.grid[1] else (total, 1)
        schedule = PointwiseSchedule(
            nests=self._nests, vectorizations=vectorizations, threads=threads, unroll=unroll
        )
        return [Launch(schedule=schedule, grid=grid, block=(threads, 1), scalars=tuple(starts))]

    def _period(self, occasion: Occasion) -> int:
        """After how many points the loads of a large broadcast operand repeat; 0 if there is none.

        The cache would lose it between its uses, so blocks one period apart are launched together.
        """
        repeated: Counter[int] = Counter()
        for load, quotient in self._quotients:
            period = occasion.value(quotient.divisor)
            if occasion.value(load.offset.coefficient(quotient)) == -period < 0:
                repeated[period] += period * load.dtype.itemsize
        points = occasion.value(self._vectorizers[0].axis.size)
        large = [p for p, size in repeated.items() if size > occasion.limits.cache_bytes // 16 and p < points]
        return max(large, default=0)
