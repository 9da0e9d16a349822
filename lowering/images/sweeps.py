"""A pointwise loop that looks up rows and columns in separate tables, as a resize does.

Flattened, it would do both look-ups for each element. Here a thread takes the same columns of several rows,
so it looks up each column and each row once.
"""

from dataclasses import dataclass

from ..flatten import flatten
from ..formula import Workspace
from ..ir import Axis, Lookup, Term, loads_in
from ..kernel import Kernel
from ..loops import Loop, Work
from ..routines import Routine
from ..schedules.launch import Launch, Occasion, ceil_div
from ..schedules.vectors import Vectorization, Vectorizer

_THREADS = 128
_ROWS = 4
_MOST_LOADS = 32
"""A thread holds the elements of so many loads, at most."""


@dataclass(frozen=True)
class Sweep:
    """Its one nest has the stores over (row, column)."""

    def scheduler(self, kernel: Kernel) -> "SweepScheduler":
        return SweepScheduler(kernel)


@dataclass(frozen=True, slots=True, kw_only=True)
class SweepSchedule:
    kernel: Kernel
    rows: int
    threads: int
    vectorization: Vectorization

    def describe(self) -> str:
        return f"resampling, {self.vectorization.describe()} in {self.rows} rows for each thread"

    def terms(self) -> list[Term]:
        return list(self.kernel.stores)


class SweepScheduler:
    def __init__(self, kernel: Kernel) -> None:
        ((self._rows, self._columns), stores), self._kernel = kernel.nests[0], kernel
        self._vectorizer = Vectorizer(self._columns, (), stores)
        self._unroll = max(min(_ROWS, _MOST_LOADS // len(self._vectorizer.sources)), 1)

    def launches(self, occasion: Occasion) -> list[Launch]:
        how = self._vectorizer.choose(occasion)
        vectors = ceil_div(occasion.value(self._columns.size), how.width)
        blocks = ceil_div(ceil_div(occasion.value(self._rows.size), self._unroll) * vectors, _THREADS)
        schedule = SweepSchedule(kernel=self._kernel, rows=self._unroll, threads=_THREADS, vectorization=how)
        return [Launch(schedule=schedule, grid=(blocks, 1), block=(_THREADS, 1), scalars=(vectors,))]


def swept(space: Workspace, loop: Loop) -> Work:
    """A tidy loop, or a routine that does its work."""
    columns = None if loop.reduced else _column_axis(loop)
    if columns is None:
        return loop
    split = loop.axes.index(columns)
    nest = flatten(space, loop, [loop.axes[:split], loop.axes[split:]])
    return Routine(method=Sweep(), nests=(nest,), nodes=loop.nodes, takes_readers=True)


def _column_axis(loop: Loop) -> Axis | None:
    """The innermost axis that has a table of its own, in a load that has another for an outer one."""
    for load in loads_in(loop.stores):
        lookups = (variable for variable in load.offset.children if isinstance(variable, Lookup))
        axes = {axis for lookup in lookups if len(lookup.axes) == 1 for axis in lookup.axes}
        if len(axes) > 1:
            return max(axes, key=loop.axes.index)
    return None
