"""Running totals. A team of threads takes a line tile by tile, and carries the total from one to the next.

Where there are too few lines to fill the GPU, each is split into parts. A first launch then finds the total
of each part, and a second starts each part from the totals before it.
"""

from dataclasses import dataclass, replace
from enum import Enum

from ...shapes import dims
from ...shapes.dtypes import widened
from ...shapes.graph import Node
from ..formula import Formula, Workspace
from ..ir import Given, Term, walk
from ..kernel import Kernel
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..schedules.launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two
from ..schedules.symbolic import maximum, minimum
from ..schedules.vectors import Vectorization, Vectorizer
from .nests import new_result, storing, value_of, widest_regular

MOST_ROW_THREADS = 1024
MOST_COLUMN_THREADS = 512
_THREADS = 256
_NARROWEST_STRIP = 8
"""Vectors side by side that a block takes down its columns: one cache line."""
_PARTS_PER_MULTIPROCESSOR = 8


@formula_of("cumsum", "cumprod", "logcumsumexp")
def _scan(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    (x,), axis = operands, node.attributes["axis"]
    outer, length, inner = dims.mul(*x.shape[:axis]), x.shape[axis], dims.mul(*x.shape[axis + 1 :])
    if length == dims.ONE:
        return Formula.of_node(node, x.body, operands)
    is_rows = space.case.decide(dims.eq(inner, 1))
    lines = space.reshape(x, (outer, length) if is_rows else (outer, length, inner))
    result = new_result(space, node.output.dtype, lines.shape)
    nests = computing(lines.axes, lines.body), storing(result)
    space.work.append(Routine(method=Scan(node.op), nests=nests, nodes=x.nodes | {node}, takes_readers=True))
    return space.reshape(result, x.shape)


@dataclass(frozen=True, slots=True)
class Scan:
    """Its nests read and write ``[rows, length]``, or ``[matrices, length, columns]``."""

    op: str

    def scheduler(self, kernel: Kernel) -> "ScanScheduler":
        return ScanScheduler(kernel, self.op)


class Stage(Enum):
    WHOLE = "whole lines"
    TOTALS = "the totals of parts"
    PARTS = "parts, after the totals before them"


@dataclass(frozen=True, slots=True, kw_only=True)
class ScanSchedule:
    kernel: Kernel
    op: str
    vectorization: Vectorization
    unroll: int
    """Vectors that a thread has in hand."""
    stage: Stage = Stage.WHOLE

    @property
    def is_rows(self) -> bool:
        return len(self.kernel.nests[0].axes) == 2

    def describe(self) -> str:
        direction = "along rows" if self.is_rows else "down columns"
        return f"scan {direction}, {self.stage.value}, {self.unroll} {self.vectorization.describe()}"

    def terms(self) -> list[Term]:
        return list(self.kernel.nests[0].terms if self.stage is Stage.TOTALS else self.kernel.stores)


class ScanScheduler:
    def __init__(self, kernel: Kernel, op: str) -> None:
        read, write = kernel.nests
        self._kernel, self._op, self._axes = kernel, op, read.axes
        self._total_bytes = widened(value_of(read).dtype).itemsize
        self._vectorizer = Vectorizer(read.axes[-1], [value_of(read)], write.stores)
        if any(isinstance(term, Given) for term in walk(self._vectorizer.sources)):
            # A reader makes an index of the total, which a lane beyond the end of a row must not do.
            self._vectorizer = self._vectorizer.resized(1)
        self._vectorizer = self._vectorizer.resized(min(self._vectorizer.width, 8))

    def launches(self, occasion: Occasion) -> list[Launch]:
        sizes = (occasion.value(axis.size) for axis in self._axes)
        return (self._rows if len(self._axes) == 2 else self._columns)(occasion, *sizes)

    def _rows(self, occasion: Occasion, rows: int, length: int) -> list[Launch]:
        how = self._vectorizer.choose(occasion, peel=True)
        vectors = ceil_div(length + (how.width - 1 if how.anchor else 0), how.width)
        unroll = 1 if vectors <= WARP else clamp(2, 16 // how.width, 4)
        # Small teams wait less for each other, but only many rows can keep enough loads in flight with them.
        is_split = self._is_split(occasion, rows, ceil_div(vectors, MOST_ROW_THREADS * unroll))
        wanted = power_of_two(ceil_div(occasion.resident_threads // 2, rows))
        team = _THREADS if is_split else clamp(_THREADS // 2, wanted, MOST_ROW_THREADS)
        team = minimum(team, power_of_two(ceil_div(vectors, unroll)))
        teams = maximum(_THREADS // team, 1)
        schedule = ScanSchedule(kernel=self._kernel, op=self._op, vectorization=how, unroll=unroll)
        whole = Launch(
            schedule=schedule,
            grid=(ceil_div(rows, teams), 1),
            block=(team, teams),
            shared_bytes=2 * WARP * self._total_bytes,
        )
        return self._staged(occasion, schedule, whole, vectors, team * unroll, rows if is_split else None)

    def _columns(self, occasion: Occasion, matrices: int, length: int, columns: int) -> list[Launch]:
        how = widest_regular(self._vectorizer, occasion)
        lines, unroll = matrices * (columns // how.width), 8 if how.width <= 2 else 4
        wanted = power_of_two(ceil_div(occasion.resident_threads // 2, lines))
        narrowest = minimum(power_of_two(lines), _NARROWEST_STRIP)
        deep = minimum(wanted, power_of_two(ceil_div(length, unroll)), MOST_COLUMN_THREADS // narrowest)
        wide = maximum(narrowest, _THREADS // deep)
        strips, tile = ceil_div(lines, wide), deep * unroll
        schedule = ScanSchedule(kernel=self._kernel, op=self._op, vectorization=how, unroll=unroll)
        whole = Launch(
            schedule=schedule,
            grid=(strips, 1),
            block=(wide, deep),
            shared_bytes=2 * wide * deep * how.width * self._total_bytes,
        )
        is_split = self._is_split(occasion, strips, ceil_div(length, tile))
        return self._staged(occasion, schedule, whole, length, tile, matrices * columns if is_split else None)

    @staticmethod
    def _is_split(occasion: Occasion, blocks: int, tiles: int) -> bool:
        return 2 * blocks < occasion.limits.multiprocessors and tiles > 2

    def _staged(
        self,
        occasion: Occasion,
        schedule: ScanSchedule,
        whole: Launch,
        length: int,
        tile: int,
        lines: int | None,
    ) -> list[Launch]:
        """`whole`, or two launches if there are `lines` to split. Its scalar is the length of a part."""
        if lines is None:
            return [replace(whole, scalars=(length,))]
        wanted = ceil_div(_PARTS_PER_MULTIPROCESSOR * occasion.limits.multiprocessors, whole.grid[0])
        part = tile * ceil_div(length, tile * wanted)
        parts = ceil_div(length, part)
        split = replace(whole, grid=(whole.grid[0], parts), scalars=(part,))
        split = replace(split, scratch_bytes=lines * parts * self._total_bytes)
        return [replace(split, schedule=replace(schedule, stage=s)) for s in (Stage.TOTALS, Stage.PARTS)]
