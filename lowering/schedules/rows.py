"""Reductions along the contiguous axis. A team of threads, along x, takes a row; a block has teams along y.

Rows that fit are held in registers. Longer ones are streamed, in the form with the fewest passes, and kept
for the next pass in the shared memory of a block or a cluster. The longest are read again, partly from L2.
"""

from dataclasses import dataclass, replace

from ..ir import Load
from ..kernel import Nest
from ..lanes import Lanes
from ..phases import Phases
from .launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two, round_up
from .reductions import HELD_REGISTERS, MOST_PARTS, Layout, ReductionSchedule, Sharing, staged
from .vectors import Vectorization, Vectorizer

_PORTABLE_CLUSTER = 8
_STASH_BYTES = 64 * 1024
"""For a block, so that a multiprocessor has several, and some load while others compute."""
SLOTS_PER_LEVEL = WARP + 1
"""States in shared memory: one for each warp, and one for the cluster."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RowSchedule(ReductionSchedule):
    stashed: tuple[Load, ...] = ()
    """What a streamed row keeps in shared memory from its first pass."""

    def describe(self) -> str:
        return f"rows {ReductionSchedule.describe(self)}" + ", kept in shared memory" * bool(self.stashed)


def states_bytes(phases: Phases) -> int:
    return round_up(len(phases.levels) * SLOTS_PER_LEVEL * phases.state_bytes, 16)


def _rounds(vectors: int, layout: Layout) -> int:
    return ceil_div(vectors, layout.parts * layout.unroll * layout.block[0])


class RowForm:
    """One form of a reduction, analysed for vectors along its rows."""

    def __init__(self, nest: Nest) -> None:
        self.phases = phases = Phases(nest)
        self.vectorizer = Vectorizer(phases.reduced, phases.swept(), phases.full_stores)
        self.registers = self.vectorizer.width * phases.registers_per_lane(self.vectorizer.sources)
        """What it takes to hold one vector of everything."""
        lanes = Lanes(phases.reduced)
        first, later = (
            lanes.sources(roots) for roots in (phases.operands(0) if phases.levels else [], phases.swept(1))
        )
        self.reread = tuple(x for x in first if x in later and isinstance(x, Load) and phases.is_fresh(x))
        self.reread_bytes = self.vectorizer.width * sum(load.dtype.itemsize for load in self.reread)
        """Of one vector of everything that the first pass reads and a later one needs again."""
        shared = (source for source in self.vectorizer.sources if not phases.is_fresh(source))
        self.reads_shared_vectors = any(map(lanes.vector_loads, shared))

    def sizes(self, occasion: Occasion) -> tuple[int, int]:
        return occasion.value(self.phases.kept.size), occasion.value(self.phases.reduced.size)

    def vectorize(self, occasion: Occasion, peel: bool = True) -> tuple[Vectorization, int]:
        """How rows are cut into vectors, and into how many at most."""
        _, length = self.sizes(occasion)
        width = self.vectorizer.width
        found = self.vectorizer.choose(occasion, peel=peel and (length >= 2 * width or occasion.wide))
        return found, ceil_div(length + (width - 1 if found.anchor else 0), width)

    def shared_bytes(self, vectors: int, layout: Layout) -> int:
        cells = _rounds(vectors, layout) * layout.unroll * layout.block[0] if layout.stash else 0
        return states_bytes(self.phases) + cells * self.reread_bytes

    def launch(self, occasion: Occasion, vectorization: Vectorization, layout: Layout) -> Launch:
        groups = ceil_div(self.sizes(occasion)[0], layout.block[1])
        cluster = layout.parts if layout.sharing is Sharing.CLUSTER else 1
        _, vectors = self.vectorize(occasion)
        schedule = RowSchedule(
            stashed=tuple(sorted(self.reread, key=lambda load: -load.dtype.itemsize)) if layout.stash else (),
            nest=self.phases.nest,
            vectorization=vectorization,
            unroll=layout.unroll,
            resident=layout.resident,
            sharing=layout.sharing,
            most_threads=layout.most_threads,
        )
        return Launch(
            schedule=schedule,
            grid=(groups * cluster, layout.parts // cluster),
            block=layout.block,
            cluster=cluster,
            shared_bytes=self.shared_bytes(vectors, layout),
            scalars=() if layout.resident else (_rounds(vectors, layout),),
        )


class RowScheduler:
    def __init__(self, plain: Nest, online: Nest) -> None:
        self.plain, self.online = RowForm(plain), RowForm(online)

    def launches(self, occasion: Occasion) -> list[Launch]:
        layout = self.layout(occasion)
        form = self.plain if layout.resident else self.online
        launch = form.launch(occasion, form.vectorize(occasion)[0], layout)
        if layout.sharing is not Sharing.SPLIT:
            return [launch]
        return staged(launch, form.phases, form.sizes(occasion)[0], replace(launch, grid=(launch.grid[0], 1)))

    def layout(self, occasion: Occasion) -> Layout:
        rows, _ = self.plain.sizes(occasion)
        _, vectors = self.plain.vectorize(occasion)
        limits, unroll = occasion.limits, clamp(1, HELD_REGISTERS // self.plain.registers, 4)
        if vectors <= unroll * 512:
            return held_in_block(vectors, unroll)
        to_fill = min(ceil_div(occasion.resident_threads, 512 * rows), vectors // (512 * unroll), MOST_PARTS)
        if self.online.phases.passes == 1:
            return _streamed(vectors, unroll, 512, Sharing.SPLIT, to_fill if to_fill > 2 else 1)
        cluster = min(limits.blocks_per_cluster, _PORTABLE_CLUSTER)
        if rows * cluster < limits.multiprocessors // 2 and to_fill > 2 * cluster:
            return _streamed(vectors, unroll, 512, Sharing.SPLIT, to_fill)
        row_bytes = vectors * self.online.reread_bytes
        parts = min(power_of_two(max(ceil_div(row_bytes, _STASH_BYTES), to_fill)), cluster)
        if row_bytes > parts * _STASH_BYTES:  # A multiprocessor will have only one block.
            layout = _streamed(vectors, unroll, 1024, Sharing.CLUSTER, parts)
        elif self.online.reads_shared_vectors:  # They come from the L2 cache, so have many in flight.
            layout = _streamed(vectors, unroll, 1024 // unroll, Sharing.CLUSTER, parts)
        else:
            layout = _streamed(vectors, clamp(1, 16 // self.online.registers, 4), 512, Sharing.CLUSTER, parts)
        layout = replace(layout, stash=True)
        if row_bytes and self.online.shared_bytes(vectors, layout) <= limits.shared_bytes_per_block * 2 // 3:
            return layout
        return _streamed(vectors, unroll, 1024, Sharing.CLUSTER, parts)


def _streamed(vectors: int, unroll: int, most_threads: int, sharing: Sharing, parts: int) -> Layout:
    """With so many threads that the last round is as full as the others."""
    rounds = ceil_div(vectors, parts * unroll * most_threads)
    threads = round_up(ceil_div(vectors, parts * unroll * rounds), WARP)
    sharing = sharing if parts > 1 else Sharing.BLOCK
    return Layout(block=(threads, 1), unroll=unroll, resident=False, sharing=sharing, parts=parts)


def held_in_block(vectors: int, most_unroll: int, block_threads: int = 128) -> Layout:
    """The narrowest team that holds a row, though one wide enough to move whole cache lines."""
    threads = max(ceil_div(vectors, most_unroll), min(vectors, 4))
    threads = power_of_two(threads) if threads <= WARP else round_up(threads, WARP)
    return Layout(
        block=(threads, max(1, block_threads // threads)), unroll=ceil_div(vectors, threads), resident=True
    )
