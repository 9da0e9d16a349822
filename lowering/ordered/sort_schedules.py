"""The ways to sort rows, or to find their first few items.

An item is an element's bits, made to compare as an unsigned integer, together with its place. No two items
are equal, so every method gives the stable order, whatever the order in which it meets them.
"""

from dataclasses import dataclass, replace
from enum import Enum

from ..ir import Term
from ..kernel import Kernel
from ..schedules.launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two, power_of_two_within
from ..schedules.symbolic import maximum, minimum
from .nests import value_of

MOST_THREADS = 512
_THREADS = 256
_ITEMS = 8
"""How many a thread sorts or merges. sort.cuh agrees."""
_DIGITS = 256
"""The values that a byte of a key can have."""
_DIGITS_SCANNED = 8
"""By one block of the scan over the tiles' counts."""
_MOST_PICKED = 16
_MOST_HELD = 32
_SHORTEST_PART = 4096


@dataclass(frozen=True, slots=True, kw_only=True)
class Sort:
    """Its nests read ``[rows, length]`` and write ``[rows, count]``. A size, if any, bounds the keys."""

    descending: bool
    is_whole: bool
    """Whether `count` is `length` at every size."""

    def scheduler(self, kernel: Kernel) -> "SortScheduler":
        return SortScheduler(kernel, self)


class Stage(Enum):
    SORT = "merge sort of whole rows in shared memory"
    SORT_TILES = "merge sort of tiles in shared memory"
    MERGE = "merge of sorted runs in pairs"
    COUNT_DIGITS = "radix sort: the digits of each tile are counted"
    SCAN_DIGITS = "radix sort: the counts are added up"
    MOVE_BY_DIGIT = "radix sort: items move by one digit"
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
        reads = self.stage not in (Stage.MERGE, Stage.SCAN_DIGITS, Stage.SELECT_AMONG_PARTS)
        writes = self.stage not in (
            Stage.SORT_TILES,
            Stage.COUNT_DIGITS,
            Stage.SCAN_DIGITS,
            Stage.SELECT_PARTS,
        )
        return [*read.terms * reads, *write.terms * writes]


@dataclass(frozen=True, slots=True)
class SortScheduler:
    kernel: Kernel
    method: Sort

    def launches(self, occasion: Occasion) -> list[Launch]:
        return _Problem(self.kernel, self.method, occasion).launches()


class _Problem:
    """One call of a sort."""

    def __init__(self, kernel: Kernel, method: Sort, occasion: Occasion) -> None:
        read, write = kernel.nests
        self.method, self.occasion = method, occasion
        self.schedule = SortSchedule(kernel=kernel, descending=method.descending, stage=Stage.SORT)
        self.rows, self.length, self.count = (
            occasion.value(axis.size) for axis in (*read.axes, write.axes[1])
        )
        self.key_bytes = value_of(read).dtype.itemsize
        self.item_bytes = 16 if occasion.wide or self.key_bytes == 8 else 8
        self.cell_bytes = (_ITEMS + 1) * self.item_bytes  # One of padding keeps threads in different banks.
        room = power_of_two_within(occasion.limits.shared_bytes_per_block // self.cell_bytes)
        self.most_threads = min(MOST_THREADS, room)
        self.tile = self.most_threads * _ITEMS

    def launches(self) -> list[Launch]:
        length, count = self.length, self.count
        if not self.method.is_whole:
            if count <= _MOST_PICKED and _ITEMS < length <= WARP * _MOST_HELD:
                return [self._pick()]
            if 4 * count <= self.tile and length > maximum(4 * count, WARP * _MOST_HELD):
                return self._select()
        if length <= self.tile:
            team = power_of_two(ceil_div(length, _ITEMS))
            teams = maximum(_THREADS // 2 // team, 1)
            return [self._with_cells(Stage.SORT, ceil_div(self.rows, teams), team, teams)]
        digits = self.key_bytes
        for greatest in map(self.occasion.value, self.schedule.kernel.sizes):
            digits = next((k for k in range(1, digits) if greatest < _DIGITS**k), digits)
        # A digit costs somewhat more than a round of merges, which may also drop all but `count` of a run.
        return self._radix(digits) if count > self.tile << digits else self._merge()

    def _pick(self) -> Launch:
        held = _ITEMS if self.length <= WARP * _ITEMS else _MOST_HELD
        team = power_of_two(ceil_div(self.length, held))
        teams = _THREADS // 2 // team
        schedule = replace(self.schedule, stage=Stage.PICK, held=held)
        return Launch(schedule=schedule, grid=(ceil_div(self.rows, teams), 1), block=(team, teams))

    def _select(self) -> list[Launch]:
        """Parts spread few rows over the GPU, but one block must then go through what all of them kept."""
        rows, count = self.rows, self.count
        threads = clamp(_THREADS, power_of_two(2 * count), self.most_threads)
        wanted = maximum(self.occasion.resident_threads // (2 * rows * threads), 1)
        part = maximum(ceil_div(self.length, wanted), _SHORTEST_PART, 8 * count)
        parts = minimum(self.length // part, ceil_div(8 * part, count))
        if parts < 3:
            return [self._with_cells(Stage.SELECT, rows, threads)]
        first, second = (
            replace(self._with_cells(stage, rows, threads), scalars=(parts,))
            for stage in (Stage.SELECT_PARTS, Stage.SELECT_AMONG_PARTS)
        )
        return [
            replace(first, grid=(rows, parts), scratch_bytes=rows * parts * count * self.item_bytes),
            second,
        ]

    def _merge(self) -> list[Launch]:
        tiles = ceil_div(self.length, self.tile)
        sort = self._with_cells(Stage.SORT_TILES, self.rows * tiles, self.most_threads)
        merge = self._with_cells(Stage.MERGE, self.rows * ceil_div(self.length, _THREADS * _ITEMS), _THREADS)
        merges = (replace(merge, scalars=(self.tile << k, k % 2)) for k in range((tiles - 1).bit_length()))
        return [replace(sort, scratch_bytes=2 * self.rows * self.length * self.item_bytes), *merges]

    def _radix(self, digits: int) -> list[Launch]:
        tiles, threads = ceil_div(self.length, self.tile), self.most_threads
        index_bytes = 8 if self.occasion.wide else 4
        counting = self._launch(Stage.COUNT_DIGITS, self.rows * tiles, (threads, 1), 4 * _DIGITS)
        deep = clamp(
            WARP // _DIGITS_SCANNED, power_of_two(ceil_div(tiles, _ITEMS)), threads // _DIGITS_SCANNED
        )
        strips = self.rows * (_DIGITS // _DIGITS_SCANNED)
        scanning = self._launch(Stage.SCAN_DIGITS, strips, (_DIGITS_SCANNED, deep), 2 * threads * index_bytes)
        # Slots for a scan of pairs, an offset for each digit, each warp's counts, and the tile.
        shared_bytes = (
            (4 * WARP + _DIGITS) * index_bytes + threads // WARP * _DIGITS * 4 + self.tile * self.item_bytes
        )
        moving = self._launch(Stage.MOVE_BY_DIGIT, self.rows * tiles, (threads, 1), shared_bytes)
        launches = []
        for digit in range(digits):
            launches.append(replace(counting, scalars=(digit,)))
            launches.append(replace(scanning, scalars=(tiles,)))
            launches.append(replace(moving, scalars=(digit, digits)))
        scratch_bytes = self.rows * (2 * self.length * self.item_bytes + tiles * _DIGITS * index_bytes)
        return [replace(launches[0], scratch_bytes=scratch_bytes), *launches[1:]]

    def _with_cells(self, stage: Stage, blocks: int, team: int, teams: int = 1) -> Launch:
        return self._launch(stage, blocks, (team, teams), 16 + team * teams * self.cell_bytes)

    def _launch(self, stage: Stage, blocks: int, block: tuple[int, int], shared_bytes: int) -> Launch:
        schedule = replace(self.schedule, stage=stage)
        return Launch(schedule=schedule, grid=(blocks, 1), block=block, shared_bytes=shared_bytes)
