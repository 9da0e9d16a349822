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
from ..schedules.launch import Launch, Occasion, ceil_div, power_of_two
from ..schedules.symbolic import minimum
from ..schedules.vectors import Vectorization, Vectorizer
from .nests import value_of, widest_regular

THREADS = 256
_GROUP_BITS = 5
"""A group has 32 members. scatter.cuh agrees."""
_MOST_CLAIMS_IN_A_BLOCK = 4 * THREADS
_UNROLL = 4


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
    WINNERS = "scatter of the last update of each row"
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
        how = widest_regular(self._vectorizer, occasion)
        vectors = width // how.width
        unroll = (
            1 if vectors < 32 * _UNROLL or how.width > 8 else _UNROLL // (2 if self._method.combine else 1)
        )
        team = minimum(power_of_two(ceil_div(vectors, unroll)), THREADS)
        pieces = minimum(ceil_div(vectors, team * unroll), occasion.limits.grid[1])
        plain = ScatterSchedule(
            kernel=self._kernel,
            combine=self._method.combine,
            stage=Stage.CLAIM,
            vectorization=Vectorization(width=1),
            unroll=1,
        )

        def over(items: int, stage: Stage, *scalars: int) -> Launch:
            schedule = replace(plain, stage=stage, vectorization=how, unroll=unroll)
            grid = ceil_div(items, THREADS // team), pieces
            return Launch(schedule=schedule, grid=grid, block=(team, THREADS // team), scalars=scalars)

        if not self._method.may_collide:
            return [over(count, Stage.DISTINCT)]
        if self._method.combine is None:
            claim = Launch(schedule=plain, grid=(ceil_div(count, THREADS), 1), block=(THREADS, 1))
            if count <= _MOST_CLAIMS_IN_A_BLOCK:  # One block can wait for itself between the two rounds.
                launches = [replace(claim, grid=(1, 1), scalars=(0, 2))]
            else:
                launches = [replace(claim, scalars=(k, k + 1)) for k in range(2)]
            launches.append(over(count, Stage.WINNERS))
            scratch_bytes = rows * (8 if occasion.wide else 4)
        else:
            crowd = occasion.value(self._kernel.sizes[0])
            levels = (ceil_div(crowd, 128) - 1).bit_length()
            levels = ceil_div(levels, _GROUP_BITS)  # The top of the tree has at most 128 members.
            launches = [over(count >> _GROUP_BITS * k, Stage.GROUPS, k) for k in range(1, levels + 1)]
            launches.append(over(count, Stage.SORTED, levels))
            scratch_bytes = ceil_div(count, 2**_GROUP_BITS - 1) * width * self._total_bytes
        return [replace(launches[0], scratch_bytes=scratch_bytes), *launches[1:]]
