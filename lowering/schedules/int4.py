"""The schedules of 4-bit weights. A block takes a few tiles of 32 columns, and its warps share the depth."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...shapes.dtypes import FLOAT32
from ...shapes.ops.int4 import BLOCK, TILE
from ...shapes.signature import ALIGNMENT
from ..ir import Load, Term
from ..kernel import Kernel, Nest
from .launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two_within

BAND = 8
"""The rows that one tensor core instruction multiplies."""
UNPACKING_WARPS = 8
MOST_WARPS = 16
"""For a block, and for a multiprocessor: they then have 128 registers each, for their loads in flight."""
_FEWEST_WARPS = _MOST_TILES = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class ProductSchedule:
    kernel: Kernel
    group: int
    bands: int
    tiles: int
    warps: int
    step: int
    """The blocks of weights that a warp loads at once."""
    rows_aligned: bool
    weights_aligned: bool

    def describe(self) -> str:
        block = f"{self.bands * BAND} rows x {self.tiles * TILE} columns"
        return f"4-bit product on tensor cores, {block} by {self.warps} warps"

    def terms(self) -> list[Term]:
        return list(self.kernel.stores)


@dataclass(frozen=True, slots=True, kw_only=True)
class UnpackingSchedule:
    kernel: Kernel
    group: int
    weights_aligned: bool

    def describe(self) -> str:
        return f"unpacking of 4-bit weights, a warp for each {TILE} x {BLOCK}"

    def terms(self) -> list[Term]:
        return list(self.kernel.stores)


@dataclass(frozen=True, slots=True)
class ProductScheduler:
    kernel: Kernel
    group: int

    def launches(self, occasion: Occasion) -> list[Launch]:
        x, *matrix, _ = self.kernel.nests
        rows, tiles, blocks = occasion.value(x.axes[0].size), *(int(a.size) for a in matrix[1].axes[:2])
        bands = 1 if rows <= BAND else 2
        is_wide = load_of(x).dtype == FLOAT32
        step = 4 // bands // (2 if is_wide else 1)  # The rows of a step take 16 registers.
        passes = ceil_div(rows, bands * BAND)
        # Many rows are more to read than the weights, so tiles share them. The blocks stay as many.
        together = _MOST_TILES if passes >= _MOST_TILES else 2 if passes >= 2 else 1
        # All blocks should be resident at once, and two small ones overlap better than a large one.
        room = occasion.limits.multiprocessors * MOST_WARPS // tiles
        room = room // 2 if room >= MOST_WARPS else room
        warps = power_of_two_within(clamp(_FEWEST_WARPS, min(room, blocks // step), MOST_WARPS))
        schedule = ProductSchedule(
            kernel=self.kernel,
            group=self.group,
            bands=bands,
            tiles=together,
            warps=warps,
            step=step,
            rows_aligned=int(x.axes[1].size) % 8 == 0 and _are_aligned([x], occasion),
            weights_aligned=_are_aligned(matrix, occasion),
        )
        launch = Launch(
            schedule=schedule,
            grid=(ceil_div(tiles, together) * passes, 1),
            block=(WARP * warps, 1),
            shared_bytes=warps * bands * BAND * TILE * FLOAT32.itemsize,
            scalars=(passes,),
        )
        return [launch]


@dataclass(frozen=True, slots=True)
class UnpackingScheduler:
    kernel: Kernel
    group: int

    def launches(self, occasion: Occasion) -> list[Launch]:
        *matrix, _ = self.kernel.nests
        tiles, blocks = (int(axis.size) for axis in matrix[1].axes[:2])
        aligned = _are_aligned(matrix, occasion)
        schedule = UnpackingSchedule(kernel=self.kernel, group=self.group, weights_aligned=aligned)
        grid = ceil_div(tiles * blocks, UNPACKING_WARPS), 1
        return [Launch(schedule=schedule, grid=grid, block=(WARP * UNPACKING_WARPS, 1))]


def load_of(nest: Nest) -> Load:
    (load,) = nest.terms
    assert isinstance(load, Load)
    return load


def _are_aligned(nests: Sequence[Nest], occasion: Occasion) -> bool:
    """Whether each of their lines starts at a multiple of 16 bytes."""
    for nest in nests:
        load = load_of(nest)
        start = occasion.phase(load.buffer) + occasion.value(load.offset.constant)
        strides = [occasion.value(load.offset.coefficient(axis)) for axis in nest.axes[:-1]]
        if any(count * load.dtype.itemsize % ALIGNMENT != 0 for count in (start, *strides)):
            return False
    return True
