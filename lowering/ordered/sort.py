"""Sorting, and finding the first k of a sorted order.

An item is an element's bits, made to compare as an unsigned integer, together with its place. No two items
are equal, so every method gives the stable order, whatever the order in which it meets them.
"""

from dataclasses import dataclass, replace
from enum import Enum

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.dtypes import INT64
from ...shapes.graph import Node
from ..formula import Formula, Workspace
from ..ir import Constant, Term
from ..kernel import Kernel
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..scalar_rules import rounded
from ..schedules.launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two, power_of_two_within
from ..schedules.symbolic import maximum, minimum
from .nests import new_result, storing, transposed, value_of

ITEMS = 8
"""How many a thread sorts or merges. sort.cuh agrees."""
MOST_THREADS = 512
_THREADS = 256
_MOST_PICKED = 16
_MOST_HELD = 32
_SHORTEST_PART = 4096


@formula_of("argsort", "top_k")
def _argsort(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    (x,), axis = operands, node.attributes["axis"]
    order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
    x = transposed(space, replace(x, nodes=x.nodes | {node}), order)
    places = sorted_places(space, x, node.output.shape[axis], descending=node.attributes["descending"])
    return transposed(space, places, [order.index(k) for k in range(len(order))])


def sorted_places(space: Workspace, x: Formula, count: Dim, *, descending: bool) -> Formula:
    """The places of the first `count` elements in the sorted order of the last axis."""
    *outer, length = x.shape
    if length == dims.ONE:
        return Formula(x.shape, Constant.of(0, INT64), x.nodes)
    rows = space.reshape(x, (dims.mul(*outer), length))
    result = new_result(space, INT64, (rows.shape[0], count))
    nests = computing(rows.axes, rounded(rows.body)), storing(result)
    method = Sort(descending=descending, is_whole=count == length)
    space.work.append(Routine(method=method, nests=nests, nodes=x.nodes, takes_readers=True))
    return space.reshape(result, (*outer, count))


@dataclass(frozen=True, slots=True, kw_only=True)
class Sort:
    """Its nests read ``[rows, length]`` and write ``[rows, count]``."""

    descending: bool
    is_whole: bool
    """Whether `count` is `length` at every size."""

    def scheduler(self, kernel: Kernel) -> "SortScheduler":
        return SortScheduler(kernel, self)


class Stage(Enum):
    SORT = "merge sort of whole rows in shared memory"
    SORT_TILES = "merge sort of tiles in shared memory"
    MERGE = "merge of sorted runs in pairs"
    PICK = "the best of a row in registers, one after the other"
    SELECT = "the best of a row, streamed past a threshold"
    SELECT_PARTS = "the best of each part of a row, streamed past a threshold"
    SELECT_AMONG_PARTS = "the best of the best of all parts"


@dataclass(frozen=True, slots=True, kw_only=True)
class SortSchedule:
    kernel: Kernel
    descending: bool
    stage: Stage
    held: int = 0
    """The elements that a thread picks from."""

    def describe(self) -> str:
        return self.stage.value + (f", {self.held} in each thread" if self.held else "")

    def terms(self) -> list[Term]:
        read, write = self.kernel.nests
        reads = self.stage not in (Stage.MERGE, Stage.SELECT_AMONG_PARTS)
        writes = self.stage not in (Stage.SORT_TILES, Stage.SELECT_PARTS)
        return [*read.terms * reads, *write.terms * writes]


class SortScheduler:
    def __init__(self, kernel: Kernel, method: Sort) -> None:
        self._kernel, self._method = kernel, method
        self._key_bytes = value_of(kernel.nests[0]).dtype.itemsize

    def launches(self, occasion: Occasion) -> list[Launch]:
        read, write = self._kernel.nests
        rows, length, count = (occasion.value(axis.size) for axis in (*read.axes, write.axes[1]))
        item_bytes = 16 if occasion.wide or self._key_bytes == 8 else 8
        thread_bytes = (ITEMS + 1) * item_bytes  # One cell of padding keeps threads in different banks.
        most = min(MOST_THREADS, power_of_two_within(occasion.limits.shared_bytes_per_block // thread_bytes))
        if not self._method.is_whole:
            if count <= _MOST_PICKED and ITEMS < length <= WARP * _MOST_HELD:
                return [self._pick(rows, length)]
            if count <= most * ITEMS // 4 and length > maximum(4 * count, WARP * _MOST_HELD):
                threads = clamp(_THREADS, power_of_two(2 * count), most)
                whole = self._launch(Stage.SELECT, rows, (threads, 1), thread_bytes)
                return self._select(occasion, whole, length, count, item_bytes)
        if length <= most * ITEMS:
            team = power_of_two(ceil_div(length, ITEMS))
            teams = maximum(_THREADS // 2 // team, 1)
            return [self._launch(Stage.SORT, ceil_div(rows, teams), (team, teams), thread_bytes)]
        run = most * ITEMS
        tiles = self._launch(Stage.SORT_TILES, rows * ceil_div(length, run), (most, 1), thread_bytes)
        merge = self._launch(
            Stage.MERGE, rows * ceil_div(length, _THREADS * ITEMS), (_THREADS, 1), thread_bytes
        )
        launches = [replace(tiles, scratch_bytes=2 * rows * length * item_bytes)]
        for turn in range((ceil_div(length, run) - 1).bit_length()):
            launches.append(replace(merge, scalars=(run << turn, turn % 2)))
        return launches

    def _pick(self, rows: int, length: int) -> Launch:
        held = ITEMS if length <= WARP * ITEMS else _MOST_HELD
        team = power_of_two(ceil_div(length, held))
        teams = _THREADS // 2 // team
        schedule = replace(self._schedule(Stage.PICK), held=held)
        return Launch(schedule=schedule, grid=(ceil_div(rows, teams), 1), block=(team, teams))

    def _select(
        self, occasion: Occasion, whole: Launch, length: int, count: int, item_bytes: int
    ) -> list[Launch]:
        """Parts spread few rows over the GPU, but one block must then go through what all of them kept."""
        rows = whole.grid[0]
        wanted = occasion.resident_threads // (2 * rows * whole.block[0])
        part = maximum(ceil_div(length, maximum(wanted, 1)), _SHORTEST_PART, 8 * count)
        parts = minimum(length // part, ceil_div(8 * part, count))
        if parts < 3:
            return [whole]
        first = replace(
            whole, schedule=self._schedule(Stage.SELECT_PARTS), grid=(rows, parts), scalars=(parts,)
        )
        second = replace(whole, schedule=self._schedule(Stage.SELECT_AMONG_PARTS), scalars=(parts,))
        return [replace(first, scratch_bytes=rows * parts * count * item_bytes), second]

    def _launch(self, stage: Stage, blocks: int, block: tuple[int, int], thread_bytes: int) -> Launch:
        shared_bytes = 16 + block[0] * block[1] * thread_bytes  # Counters come first.
        return Launch(
            schedule=self._schedule(stage), grid=(blocks, 1), block=block, shared_bytes=shared_bytes
        )

    def _schedule(self, stage: Stage) -> SortSchedule:
        return SortSchedule(kernel=self._kernel, descending=self._method.descending, stage=stage)
