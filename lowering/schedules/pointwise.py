"""Pointwise nests: each block takes a contiguous run of vectors, in the order of the stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..ir import Term
from ..kernel import Nest
from .launch import Launch, Occasion, ceil_div
from .vectors import Vectorization, Vectorizer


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

    def launches(self, occasion: Occasion) -> list[Launch]:
        threads, unroll = self.shape(occasion)
        vectorizations = tuple(vectorizer.choose(occasion) for vectorizer in self._vectorizers)
        blocks = [
            ceil_div(occasion.value(v.axis.size), v.width * unroll * threads) for v in self._vectorizers
        ]
        *starts, total = accumulate(blocks)
        schedule = PointwiseSchedule(
            nests=self._nests, vectorizations=vectorizations, threads=threads, unroll=unroll
        )
        return [Launch(schedule=schedule, grid=(total, 1), block=(threads, 1), scalars=tuple(starts))]

    def shape(self, occasion: Occasion) -> tuple[int, int]:
        """Threads in a block, and vectors for each."""
        lanes = max(len(vectorizer.sources) * vectorizer.width for vectorizer in self._vectorizers)
        return 128, 2 if lanes <= 24 and len(self._nests) <= 8 else 1
