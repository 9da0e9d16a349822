"""The schedule of a convolution: a block for each tile of the result, or a cluster if tiles are few."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from ...shapes.dtypes import BFLOAT16, BYTES, FLOAT32, DType
from ...shapes.signature import ALIGNMENT
from ..ir import Axis, Store, Term, loads_in
from ..kernel import Kernel
from ..limits import PORTABLE_CLUSTER, DeviceLimits
from ..schedules.launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two_within, round_up
from ..schedules.symbolic import maximum, minimum
from ..schedules.vectors import Vectorization, Vectorizer

_STEP_BYTES = 128
"""How much of each window and each filter a block takes at a time."""
_STAGE_ALIGNMENT = 1024
_SUM_PADDING = 8
_LARGE_SHARE = 16
_SMALL_SHARE = 4
"""The fewest steps for each block of a cluster, by the size of its tile."""
_USUAL_MULTIPLE = 8
"""Of the filters of a layer."""
_SHALLOW = 2
"""Up to so many steps of halves or bytes, the stores take the time, and small blocks overlap them best."""


class Units(Enum):
    SCALAR = "float32 units"
    WARP = "tensor cores"
    GROUP = "tensor cores, four warps as one"


class Tile(NamedTuple):
    pixels: int
    filters: int
    warps_down: int
    """Along the pixels."""
    warps_across: int
    stages: int
    """Steps that shared memory holds."""
    blocks: int
    """That a multiprocessor should have the registers for."""

    @property
    def threads(self) -> int:
        return self.warps_down * self.warps_across * WARP

    @property
    def suits_groups(self) -> bool:
        return self.warps_down % 4 == 0 and self.filters // self.warps_across % 64 == 0


@dataclass(frozen=True)
class Tiled:
    """Its nests: the windows over (group, pixel, depth), the filters over (group, filter, depth), and the
    stores over (pixel, group * filter). Its fields are the words that describe it.
    """

    name: str = "convolution"
    rows: str = "pixels"
    columns: str = "filters"

    def scheduler(self, kernel: Kernel) -> "TileScheduler":
        return TileScheduler(kernel)


class _Tiles(NamedTuple):
    """Each list is from the most filters to the fewest."""

    large: tuple[Tile, ...]
    """They move the least through the second-level cache, which limits the speed."""
    small: tuple[Tile, ...]


_FOR_NARROW = _Tiles(
    large=(Tile(128, 128, 4, 1, 3, 2), Tile(128, 64, 4, 1, 3, 3), Tile(128, 32, 4, 1, 3, 3)),
    small=(Tile(64, 64, 4, 1, 4, 3), Tile(64, 32, 4, 1, 4, 4)),
)
_FOR_FLOATS = _Tiles(
    large=(Tile(64, 64, 4, 1, 3, 3), Tile(128, 32, 4, 1, 3, 3)), small=(Tile(32, 32, 2, 2, 6, 4),)
)


class _Layer(NamedTuple):
    pixels: int
    groups: int
    filters: int
    """In each group."""
    steps: int

    def count(self, tile: Tile) -> int:
        return ceil_div(self.pixels, tile.pixels) * self.groups * ceil_div(self.filters, tile.filters)


@dataclass(frozen=True, slots=True, kw_only=True)
class ConvolutionSchedule:
    kernel: Kernel
    tile: Tile
    units: Units
    along_pixels: bool
    """Whether the results lie in planes, so that their vectors run along the pixels."""
    vectorization: Vectorization

    @property
    def method(self) -> Tiled:
        assert isinstance(self.kernel.method, Tiled)
        return self.kernel.method

    def describe(self) -> str:
        stores = self.vectorization.describe() + " along the pixels" * self.along_pixels
        method = self.method
        tile = f"{self.tile.pixels} {method.rows} x {self.tile.filters} {method.columns}"
        return f"{method.name} on {self.units.value}, {tile}, stores {stores}"

    def terms(self) -> list[Term]:
        return list(self.kernel.stores)


class TileScheduler:
    def __init__(self, kernel: Kernel) -> None:
        _, self._weights, results = kernel.nests
        self._kernel, self._dtype = kernel, loads_in(self._weights.terms)[0].dtype
        self._pixels, filters = results.axes
        self._along_pixels = not any(_runs_along(filters, store) for store in results.stores)
        stored = max(store.buffer.dtype.itemsize for store in results.stores)
        along = self._pixels if self._along_pixels else filters
        self._widest = Vectorizer(along, (), results.stores).resized(
            ALIGNMENT // stored
        )  # Whatever a bias is.

    def launches(self, occasion: Occasion) -> list[Launch]:
        groups, filters, depth = (occasion.value(axis.size) for axis in self._weights.axes)
        steps = ceil_div(depth * self._dtype.itemsize, _STEP_BYTES)
        limits, layer = occasion.limits, _Layer(occasion.value(self._pixels.size), groups, filters, steps)
        tile, parts = self._choose(layer, limits)
        schedule = ConvolutionSchedule(
            kernel=self._kernel,
            tile=tile,
            units=_units(self._dtype, tile, limits),
            along_pixels=self._along_pixels,
            vectorization=self._vectorizer(layer).choose(occasion),
        )
        launch = Launch(
            schedule=schedule,
            grid=(layer.count(tile) * parts, 1),
            block=(tile.threads, 1),
            cluster=parts,
            shared_bytes=self._shared_bytes(tile, steps, limits),
            scalars=(parts,),
        )
        return [launch]

    def _vectorizer(self, layer: _Layer) -> Vectorizer:
        """The widest whose vectors stay within a group. It is ragged only if it is short."""
        return next(
            narrower
            for narrower in self._widest.narrowings()
            if self._along_pixels
            or layer.filters % narrower.width == 0
            or (layer.groups == 1 and narrower.width <= _USUAL_MULTIPLE)
        )

    def _choose(self, layer: _Layer, limits: DeviceLimits) -> tuple[Tile, int]:
        """The tile, and how many blocks share each."""
        tiles = _FOR_FLOATS if self._dtype == FLOAT32 else _FOR_NARROW
        has_few_rows = self._dtype in BYTES and layer.pixels <= tiles.small[0].pixels
        if self._dtype == FLOAT32 or (layer.steps > _SHALLOW and not has_few_rows):
            tile = self._fitting(tiles.large, layer, limits)
            parts = _parts(tile, layer, _LARGE_SHARE, limits)
            if layer.count(tile) * parts >= limits.multiprocessors:
                return tile, parts
        tile = self._fitting(tiles.small, layer, limits)
        return tile, _parts(tile, layer, _SMALL_SHARE, limits)

    def _fitting(self, tiles: tuple[Tile, ...], layer: _Layer, limits: DeviceLimits) -> Tile:
        """The widest tile that wastes at most a quarter of its filters."""
        staged = (tile._replace(stages=stages) for tile in tiles for stages in range(tile.stages, 1, -1))
        most = limits.shared_bytes_per_block
        fitting = [tile for tile in staged if self._shared_bytes(tile, layer.steps, limits) <= most]
        useful = (tile for tile in fitting if 3 * round_up(layer.filters, tile.filters) <= 4 * layer.filters)
        return next(useful, min(fitting, key=lambda tile: tile.filters))

    def _shared_bytes(self, tile: Tile, steps: int, limits: DeviceLimits) -> int:
        """Its operands, and later its sums in the same place."""
        rows = minimum(tile.stages, steps) * (tile.pixels + tile.filters)
        if self._dtype == FLOAT32 and _units(self._dtype, tile, limits) is Units.GROUP:
            rows += 2 * tile.filters  # Their low parts, for two steps.
        sums = tile.pixels * tile.filters + _SUM_PADDING * max(tile.pixels, tile.filters)
        return maximum(rows * _STEP_BYTES + _STAGE_ALIGNMENT, sums * FLOAT32.itemsize)


def _parts(tile: Tile, layer: _Layer, fewest_steps: int, limits: DeviceLimits) -> int:
    """As many as make two blocks for each multiprocessor."""
    most = clamp(1, layer.steps // fewest_steps, min(PORTABLE_CLUSTER, limits.blocks_per_cluster))
    return power_of_two_within(clamp(1, 2 * limits.multiprocessors // layer.count(tile), most))


def _runs_along(axis: Axis, store: Store) -> bool:
    return bool(store.offset.coefficient(axis) == 1)


def _units(dtype: DType, tile: Tile, limits: DeviceLimits) -> Units:
    if limits.capability == (9, 0) and tile.suits_groups:
        return Units.GROUP
    if dtype == FLOAT32:  # It takes three products, and only data centre GPUs do those faster than one FMA.
        return Units.WARP if limits.capability in ((8, 0), (9, 0), (10, 0)) else Units.SCALAR
    return Units.SCALAR if dtype == BFLOAT16 and limits.capability < (8, 0) else Units.WARP
