"""The tiles of an attention kernel, and how many blocks share the keys of a row."""

from dataclasses import dataclass, replace
from enum import Enum

from ...shapes.dtypes import FLOAT16, FLOAT64, HALVES, DType, widened
from ...shapes.ops.attention import Zeros
from ...shapes.signature import ALIGNMENT
from ..ir import Load, Store, Term
from ..kernel import Kernel, Nest
from ..schedules.launch import Launch, Occasion, ceil_div, clamp, round_up
from ..schedules.symbolic import minimum

MOST_DEPTH = 512
"""Wider queries and keys do not fit into shared memory, and are multiplied without tensor cores."""

_DEPTHS = (32, 64, 96, 128, 192, 256, MOST_DEPTH)
_HOPPER = (9, 0)
_MOST_SPLITS = 64
_LEAST_SPAN = 256  # A block with fewer keys saves less time than the merging launch takes.
_PANEL = 128
_TILE_ALIGNMENT = 1024


@dataclass(frozen=True, slots=True)
class Attention:
    """Its nests are the query, the key, the value, the score and the result.

    Its sizes are the rows for each position, and the offsets of the earliest and the latest key.
    """

    factor: float
    """Multiplies the score."""
    zeros: Zeros
    has_earliest: bool
    has_latest: bool

    def scheduler(self, kernel: Kernel) -> "AttentionScheduler":
        return AttentionScheduler(kernel, self)


class Stage(Enum):
    WHOLE = ""
    PART = ", over a part of the keys"
    MERGE = "merges the parts"


@dataclass(frozen=True, slots=True, kw_only=True)
class Tiles:
    """A block takes `rows` rows and `width` columns of the result through `keys` keys at a time."""

    rows: int
    keys: int
    width: int
    depth: int = 0
    """The widest query that tensor cores take; 0 for plain arithmetic."""
    aligned: bool = False
    grouped: bool = False
    """Whether four warps drive the tensor cores together."""
    resident: int = 1
    """How many blocks must share the registers of a multiprocessor."""

    def shared_bytes(self, dtype: DType) -> int:
        """As `TensorCores` lays it out."""
        if not self.depth:
            return 0
        key, value = (round_up(size * dtype.itemsize, _PANEL) for size in (self.depth, self.width))
        stage, is_held = self.keys * (key + value), not self.grouped and key <= 2 * _PANEL
        return _TILE_ALIGNMENT + max(2 * stage, (1 if is_held else 2) * stage + self.rows * key)


@dataclass(frozen=True, slots=True)
class AttentionSchedule:
    kernel: Kernel
    method: Attention
    tiles: Tiles
    stage: Stage = Stage.WHOLE

    @property
    def threads(self) -> int:
        return 128 if self.stage is Stage.MERGE else 2 * self.tiles.rows

    def describe(self) -> str:
        if self.stage is Stage.MERGE:
            return f"attention: {self.stage.value}"
        tiles = self.tiles
        unit = "tensor cores" if tiles.depth else "plain arithmetic"
        notes = " in warp groups" * tiles.grouped + ", unaligned" * (bool(tiles.depth) and not tiles.aligned)
        return f"attention by {unit}{notes}, {tiles.rows} rows by {tiles.keys} keys{self.stage.value}"

    def terms(self) -> list[Term]:
        nests = self.kernel.nests
        used = {Stage.WHOLE: nests, Stage.PART: nests[:-1], Stage.MERGE: nests[-1:]}[self.stage]
        return [term for nest in used for term in nest.terms]


class AttentionScheduler:
    def __init__(self, kernel: Kernel, method: Attention) -> None:
        self._kernel, self._method = kernel, method
        query, key, value, _, result = kernel.nests
        self._in_rows = query, key, value, result
        self._sizes = [axis.size for axis in (*query.axes, *value.axes[1:])]
        self._dtype = access_of(result).buffer.dtype

    def launches(self, occasion: Occasion) -> list[Launch]:
        problems, rows, _, keys, width = map(occasion.value, self._sizes)
        tiles = self._tiles(occasion)
        blocks = problems * ceil_div(rows, tiles.rows) * ceil_div(width, tiles.width)
        most = 2 * occasion.limits.multiprocessors // blocks
        splits = clamp(1, minimum(most, keys // _LEAST_SPAN), _MOST_SPLITS)
        if splits == 1:
            return [self._launch(occasion, tiles, Stage.WHOLE, 1)]
        part = self._launch(occasion, tiles, Stage.PART, splits)
        merge = self._launch(occasion, Tiles(rows=1, keys=1, width=1), Stage.MERGE, splits)
        scratch = problems * rows * splits * (width + 2) * widened(self._dtype).itemsize
        return [replace(part, scratch_bytes=scratch), replace(merge, grid=(problems * rows, 1))]

    def general(self, occasion: Occasion) -> list[Launch]:
        return [self._launch(occasion, _PLAIN, Stage.WHOLE, 1)]

    def _launch(self, occasion: Occasion, tiles: Tiles, stage: Stage, splits: int) -> Launch:
        problems, rows, _, keys, width = map(occasion.value, self._sizes)
        schedule = AttentionSchedule(self._kernel, self._method, tiles, stage)
        return Launch(
            schedule=schedule,
            grid=(problems * ceil_div(rows, tiles.rows), splits * ceil_div(width, tiles.width)),
            block=(schedule.threads, 1),
            shared_bytes=tiles.shared_bytes(self._dtype),
            scalars=(splits, round_up(ceil_div(keys, splits), tiles.keys)),
        )

    def _tiles(self, occasion: Occasion) -> Tiles:
        problems, rows, depth, _, width = map(occasion.value, self._sizes)
        limits, dtype = occasion.limits, self._dtype
        if dtype == FLOAT64 or depth > MOST_DEPTH or (limits.capability < (8, 0) and dtype != FLOAT16):
            return _PLAIN
        depth = next(size for size in _DEPTHS if depth <= size)
        width = next((size for size in _DEPTHS[:3] if width <= size), 128)
        aligned = all(self._is_aligned(occasion, nest) for nest in self._in_rows)
        grouped = limits.capability == _HOPPER and dtype in HALVES and depth <= 256
        # Taller tiles read the keys less often, if there are enough of them to go round.
        is_tall = rows > 64 and problems * ceil_div(rows, 128) >= limits.multiprocessors
        tiles = Tiles(
            rows=128 if is_tall else 64,
            keys=64 if dtype in HALVES else 32,
            width=round_up(width, 64) if grouped else width,
            depth=depth,
            aligned=aligned,
            grouped=grouped,
        )
        smaller = (replace(tiles, rows=64, keys=keys, grouped=False) for keys in (32, 16))
        fitting = (x for x in (tiles, *smaller) if x.shared_bytes(dtype) <= limits.shared_bytes_per_block)
        return next(fitting, _PLAIN)

    def _is_aligned(self, occasion: Occasion, nest: Nest) -> bool:
        """Whether each row is whole vectors."""
        access, column = access_of(nest), nest.axes[-1]
        strides = [stride for variable, stride in access.offset.terms if variable is not column]
        start = occasion.value(access.offset.constant) + occasion.phase(access.buffer)
        steps = start, *map(occasion.value, (column.size, *strides))
        return all(step % (ALIGNMENT // self._dtype.itemsize) == 0 for step in steps)


_PLAIN = Tiles(rows=64, keys=32, width=64)


def access_of(nest: Nest) -> Load | Store:
    (access,) = nest.terms
    assert isinstance(access, Load | Store)
    return access
