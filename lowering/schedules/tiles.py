"""Transposes: a tile is loaded along one axis and stored along another, with shared memory between."""

from dataclasses import dataclass

from ...shapes.dtypes import widened
from ..ir import Expr, Term, loads_in
from ..kernel import Nest
from ..lanes import Lanes
from .launch import Launch, Occasion, ceil_div, division_constants, power_of_two, round_up
from .pointwise import PointwiseScheduler
from .symbolic import minimum
from .vectors import Vectorization, Vectorizer

_MOST_STAGED = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class TileSchedule:
    nest: Nest
    staged: tuple[Expr, ...]
    """The sources that pass through shared memory. Others are read along the stores."""
    threads: int
    load_side: int
    store_side: int
    loads: Vectorization
    stores: Vectorization

    @property
    def pitch(self) -> int:
        """Odd, so that a column of the tile lies in different banks."""
        return max(self.load_side, self.store_side) + 1

    @property
    def offsets(self) -> list[int]:
        """Where the tile of each staged source starts in shared memory, and where the last one ends."""
        found = [0]
        for source in self.staged:
            size = self.pitch * min(self.load_side, self.store_side) * widened(source.dtype).itemsize
            found.append(found[-1] + round_up(size, 16))
        return found

    def describe(self) -> str:
        return (
            f"transpose in tiles of {self.store_side} x {self.load_side}, "
            f"loading {self.loads.describe()} and storing {self.stores.describe()}"
        )

    def terms(self) -> list[Term]:
        return list(self.nest.stores)


class TileScheduler:
    def __init__(self, tiled: Nest, flat: Nest) -> None:
        _, loaded, stored = tiled.axes
        self._nest = tiled
        self._flat = PointwiseScheduler([flat])
        self._staged = tuple(
            source
            for source in Lanes(stored).sources(store.value for store in tiled.stores)
            if any(x.offset.coefficient(loaded) in (1, -1) and stored in x.axes for x in loads_in([source]))
        )[:_MOST_STAGED]
        self._loads = Vectorizer(loaded, self._staged, ())
        self._stores = Vectorizer(stored, (), tiled.stores, known=self._staged)

    def launches(self, occasion: Occasion) -> list[Launch]:
        batch, loaded, stored = (occasion.value(axis.size) for axis in self._nest.axes)
        shape = self.shape(occasion, loaded, stored) if self._staged else None
        if shape is None:
            return self._flat.launches(occasion)
        threads, load_side, store_side = shape
        schedule = TileSchedule(
            nest=self._nest,
            staged=self._staged,
            threads=threads,
            load_side=load_side,
            store_side=store_side,
            loads=_regular_or_scalar(self._loads, occasion, load_side),
            stores=_regular_or_scalar(self._stores, occasion, store_side),
        )
        if schedule.offsets[-1] > occasion.limits.shared_bytes_per_block:
            return self._flat.launches(occasion)
        counts = ceil_div(loaded, load_side), ceil_div(stored, store_side)
        return [
            Launch(
                schedule=schedule,
                grid=(batch * counts[0] * counts[1], 1),
                block=(threads, 1),
                shared_bytes=schedule.offsets[-1],
                scalars=tuple(
                    x for count in counts for x in (count, *division_constants(count, occasion.wide))
                ),
            )
        ]

    def general(self, occasion: Occasion) -> list[Launch]:
        return self._flat.general(occasion)

    def shape(self, occasion: Occasion, loaded: int, stored: int) -> tuple[int, int, int] | None:
        """Threads, and the sides of a tile along the loads and the stores. None if tiles do not pay."""
        # With few interleaved streams, or small matrices, the caches do the transposing.
        if minimum(loaded, stored) <= 4 or loaded * stored < 1024:
            return None
        if self._stores.is_regular(occasion) and stored % 8 == 0:
            threads, size, store_side = 256, 4096, 64
        else:  # Each run of stores ends within a sector that another block must fill, so make runs long.
            threads, size, store_side = 512, 8192, 256
        store_side = minimum(store_side, power_of_two(stored))
        load_side = minimum(size // store_side, power_of_two(loaded))
        store_side = minimum(size // load_side, power_of_two(stored))
        return minimum(threads, load_side * store_side // 16), load_side, store_side


def _regular_or_scalar(vectorizer: Vectorizer, occasion: Occasion, side: int) -> Vectorization:
    """A tile's rows are too short to make up for partial vectors at both ends."""
    is_regular = vectorizer.is_regular(occasion) and side % vectorizer.width == 0
    return Vectorization(width=vectorizer.width if is_regular else 1)
