"""The tiles of an attention kernel. They are small, so that blocks hide each other's softmax."""

from dataclasses import dataclass, replace

from ...shapes.dtypes import FLOAT16, FLOAT64, HALVES, DType
from ..limits import DeviceLimits
from ..schedules.launch import round_up

MOST_DEPTH = 512
"""Wider queries and keys do not fit into shared memory."""

_WIDTHS = (32, 64, 96, 128, 192, 256, MOST_DEPTH)
_HOPPER = (9, 0)
_PANEL = 128
_ALIGNMENT = 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class Tiles:
    """A block takes `rows` rows and `width` columns of the result through `keys` keys at a time."""

    rows: int
    keys: int
    width: int
    depth: int = 0
    """Of the tiles of queries and keys in shared memory; 0 if there are none."""
    aligned: bool = False
    grouped: bool = False
    """Whether four warps drive the tensor cores together."""
    resident: int = 1
    """How many blocks must share the registers of a multiprocessor."""

    def describe(self) -> str:
        source = "on tensor cores" if self.depth else "from global memory"
        notes = " in warp groups" * self.grouped + ", unaligned" * (bool(self.depth) and not self.aligned)
        return f"{source}{notes}, {self.rows} rows by {self.keys} keys"

    def shared_bytes(self, dtype: DType) -> int:
        """As `TensorCores` lays it out."""
        if not self.depth:
            return 0
        key, value = (round_up(size * dtype.itemsize, _PANEL) for size in (self.depth, self.width))
        stage, is_held = self.keys * (key + value), not self.grouped and key <= 2 * _PANEL
        return _ALIGNMENT + max(2 * stage, (1 if is_held else 2) * stage + self.rows * key)


UNSTAGED = Tiles(rows=64, keys=32, width=64, resident=2)
"""Valid for all types, sizes and addresses."""


def choose_tiles(
    dtype: DType, depth: int, width: int, limits: DeviceLimits, *, aligned: bool, tall: bool, masked: bool
) -> Tiles:
    """`tall`: blocks of 128 rows would still fill the GPU. `masked`: the score needs registers."""
    if dtype == FLOAT64 or depth > MOST_DEPTH or (limits.capability < (8, 0) and dtype != FLOAT16):
        return UNSTAGED
    depth = next(size for size in _WIDTHS if depth <= size)
    grouped = limits.capability == _HOPPER and dtype in HALVES and depth <= 256
    widths = (64, 128, 192, 256) if grouped else _WIDTHS[:4]
    width = next((size for size in widths if width <= size), widths[-1])
    is_narrow = max(depth, width) <= 64
    if dtype not in HALVES:
        rows, keys, resident = 64, 32, 3 if is_narrow else 2
    elif is_narrow and aligned:
        rows, keys, resident = 64, 64, 5 if grouped and not masked else 4
    elif tall:  # Wide keys must be read by fewer blocks, or the cache cannot keep up.
        rows, keys, resident = 128, 64, 2 if grouped and max(depth, width) <= 128 else 1
    else:
        rows, keys, resident = 64, 64, 2
    best = Tiles(
        rows=rows, keys=keys, width=width, depth=depth, aligned=aligned, grouped=grouped, resident=resident
    )
    smaller = (replace(best, rows=64, keys=keys, grouped=False, resident=1) for keys in (32, 16))
    fitting = (x for x in (best, *smaller) if x.shared_bytes(dtype) <= limits.shared_bytes_per_block)
    return next(fitting, UNSTAGED)
