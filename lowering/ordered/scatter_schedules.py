"""How updates reach their rows, with the same result on every run.

Updates that cannot collide are simply stored. Where the last of several must win, each first claims its row
with an integer maximum. Where several combine, they arrive sorted by row, and the first does the work of all.
So that a crowded row does not take long, aligned groups of its updates are combined beforehand, as a tree.
"""

from dataclasses import dataclass, replace
from enum import Enum

from ...shapes.dtypes import widened
from ..ir import Term
from ..kernel import Kernel, Nest
from ..schedules.launch import WARP, Launch, Occasion, ceil_div, power_of_two
from ..schedules.symbolic import minimum
from ..schedules.vectors import Vectorization, Vectorizer
from .nests import value_of, widest_regular

THREADS = 256
_GROUP_BITS = 5
"""A group has 32 members. scatter.cuh agrees."""
_MOST_AT_THE_TOP = 128
_MOST_CLAIMS_IN_A_BLOCK = 4 * THREADS
_UNROLL = 4
_DENSE = 4
"""With so many rows to an update or fewer, going through all rows in order beats finding some at random."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Scatter:
    """Its nests: the updates, the old rows, each update's row, and the store.

    If updates must be sorted, their order precedes the store, and its size is the most that one row can get.
    """

    combine: str | None
    may_collide: bool

    def scheduler(self, kernel: Kernel) -> "ScatterScheduler":
        return ScatterScheduler(kernel, self)


class Stage(Enum):
    DISTINCT = "scatter of updates that cannot collide"
    CLAIM = "claims of updates on their rows"
    WINNERS = "scatter of the updates that won their rows"
    FETCH = "each row fetches its last update"
    GROUPS = "totals of groups of updates that share a row"
    SORTED = "scatter of updates sorted by row"


@dataclass(frozen=True, slots=True, kw_only=True)
class ScatterSchedule:
    kernel: Kernel
    combine: str | None
    stage: Stage
    vectorization: Vectorization
    unroll: int

    def describe(self) -> str:
        vectors = f", {self.unroll} {self.vectorization.describe()}" * (self.stage is not Stage.CLAIM)
        return self.stage.value + vectors

    def terms(self) -> list[Term]:
        updates, _, *indices, store = self.kernel.nests
        moved: list[Nest] = [] if self.stage in (Stage.CLAIM, Stage.GROUPS) else [updates, store]
        return [term for nest in (*indices, *moved) for term in nest.terms]


class ScatterScheduler:
    def __init__(self, kernel: Kernel, method: Scatter) -> None:
        updates, old, *_, store = kernel.nests
        self._kernel, self._method = kernel, method
        self._vectorizer = Vectorizer(updates.axes[1], [value_of(updates), value_of(old)], store.stores)
        self._total_bytes = widened(value_of(old).dtype).itemsize

    def launches(self, occasion: Occasion) -> list[Launch]:
        updates, old, *_ = self._kernel.nests
        count, rows, width = (occasion.value(axis.size) for axis in (updates.axes[0], *old.axes))
        if not self._method.may_collide:
            return [self._over(occasion, count, Stage.DISTINCT)]
        if self._method.combine is None:
            first, *others = self._claiming(occasion, count, rows)
            return [replace(first, scratch_bytes=rows * (8 if occasion.wide else 4)), *others]
        tops = ceil_div(occasion.value(self._kernel.sizes[0]), _MOST_AT_THE_TOP)
        levels = ceil_div((tops - 1).bit_length(), _GROUP_BITS)
        first, *others = (
            *(self._over(occasion, count >> _GROUP_BITS * k, Stage.GROUPS, k) for k in range(1, levels + 1)),
            self._over(occasion, count, Stage.SORTED, levels),
        )
        members = ceil_div(count, 2**_GROUP_BITS - 1)
        return [replace(first, scratch_bytes=members * width * self._total_bytes), *others]

    def _claiming(self, occasion: Occasion, count: int, rows: int) -> list[Launch]:
        """The scalars of a claim are the rounds that it runs, and how many rows the first clears."""
        schedule = self._schedule(Stage.CLAIM, Vectorization(width=1), 1)

        def claim(items: int, *scalars: int) -> Launch:
            return Launch(
                schedule=schedule, grid=(ceil_div(items, THREADS), 1), block=(THREADS, 1), scalars=scalars
            )

        if count <= _MOST_CLAIMS_IN_A_BLOCK:  # One block can wait for itself between the two rounds.
            return [claim(1, 0, 2, 0), self._over(occasion, count, Stage.WINNERS)]
        if rows > _DENSE * count:
            return [claim(count, 0, 1, 0), claim(count, 1, 2, 0), self._over(occasion, count, Stage.WINNERS)]
        clear = claim(ceil_div(rows, _UNROLL), 0, 1, rows)
        return [clear, claim(count, 1, 2, rows), self._over(occasion, rows, Stage.FETCH, rows)]

    def _over(self, occasion: Occasion, items: int, stage: Stage, *scalars: int) -> Launch:
        """A team for each of `items`, across the width of a row."""
        how = widest_regular(self._vectorizer, occasion)
        vectors = occasion.value(self._vectorizer.axis.size) // how.width
        unroll = _UNROLL // 2 if self._method.combine else _UNROLL
        unroll = unroll if how.width <= 8 and vectors >= WARP * _UNROLL else 1
        team = minimum(power_of_two(ceil_div(vectors, unroll)), THREADS)
        pieces = minimum(ceil_div(vectors, team * unroll), occasion.limits.grid[1])
        return Launch(
            schedule=self._schedule(stage, how, unroll),
            grid=(ceil_div(items, THREADS // team), pieces),
            block=(team, THREADS // team),
            scalars=scalars,
        )

    def _schedule(self, stage: Stage, how: Vectorization, unroll: int) -> ScatterSchedule:
        return ScatterSchedule(
            kernel=self._kernel, combine=self._method.combine, stage=stage, vectorization=how, unroll=unroll
        )
