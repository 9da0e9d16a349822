"""What a row reduction looks like in vectors, and the launch that follows from a layout of threads."""

from dataclasses import dataclass
from typing import NamedTuple

from ...shapes.dims import ONE
from ...shapes.dtypes import widened
from ...shapes.signature import ALIGNMENT
from ..ir import Index, Load, Store
from ..kernel import Nest
from ..lanes import Fetch, Lanes
from ..phases import Phases
from .launch import WARP, Launch, Occasion, ceil_div, power_of_two, round_up
from .reductions import (
    Layout,
    ReductionSchedule,
    Sharing,
    few_unrolls,
    held_vectors,
)
from .symbolic import maximum, minimum
from .vectors import SCALAR, Vectorization, Vectorizer

SLOTS_PER_LEVEL = WARP + 1
"""States in shared memory: one for each warp, and one for the cluster."""
TEAM_THREADS = 128
"""In a block of narrow teams."""
_LONGEST_GATHERED = 20
"""In vectors. The partial ones at the ends of a shorter row take more stores than all the others."""
_MOST_GATHERED = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class RowSchedule(ReductionSchedule):
    stashed: tuple[Load, ...] = ()
    """What a streamed row keeps in shared memory from its first pass."""
    gathered: tuple[Store, ...] = ()
    """Stores of short ragged rows. They meet in shared memory, and the block writes them as one run."""
    crossed: tuple[Load, ...] = ()
    """Transposed operands. The block loads them across its rows, into tiles in shared memory."""
    prefetched: tuple[Load, ...] = ()
    """Dense operands. A block asks the L2 cache for what a later one will load."""

    def gathered_bytes(self, store: Store) -> int:
        """Room for the rows of one block, at any phase."""
        return (TEAM_THREADS * self.unroll + 1) * round_up(
            self.vectorization.width * store.buffer.dtype.itemsize, 16
        )

    def describe(self) -> str:
        notes = [
            ("kept in shared memory", self.stashed),
            ("stored through shared memory", self.gathered),
            ("transposed in shared memory", self.crossed),
        ]
        return ", ".join(
            [f"rows {ReductionSchedule.describe(self)}", *(note for note, used in notes if used)]
        )


def states_bytes(phases: Phases) -> int:
    return round_up(len(phases.levels) * SLOTS_PER_LEVEL * phases.state_bytes, 16)


class Cut(NamedTuple):
    """The rows of one call, cut into vectors."""

    how: Vectorization
    rows: int
    vectors: int
    """In a row, at most."""
    unroll: int
    """How many a thread has registers for."""

    @property
    def is_short_and_ragged(self) -> bool:
        return self.how.ragged and self.vectors <= _LONGEST_GATHERED

    def held(self) -> Layout:
        """The narrowest team that holds a row, though one wide enough to move 64 bytes at a time."""
        fewest = 1 if self.is_short_and_ragged else minimum(self.vectors, max(4, self.unroll))
        threads = maximum(ceil_div(self.vectors, self.unroll), fewest)
        threads = power_of_two(threads) if threads <= WARP else round_up(threads, WARP)
        unroll = few_unrolls(ceil_div(self.vectors, threads))
        return Layout(
            block=(threads, maximum(1, TEAM_THREADS // threads)),
            width=self.how.width,
            unroll=unroll,
            resident=True,
        )

    def streamed(self, unroll: int, most_threads: int, sharing: Sharing, parts: int) -> Layout:
        """With so many threads that the last round is as full as the others."""
        rounds = ceil_div(self.vectors, parts * unroll * most_threads)
        return Layout(
            block=(round_up(ceil_div(self.vectors, parts * unroll * rounds), WARP), 1),
            width=self.how.width,
            unroll=unroll,
            resident=False,
            sharing=sharing if parts > 1 else Sharing.BLOCK,
            parts=parts,
        )

    def rounds(self, layout: Layout) -> int:
        return ceil_div(self.vectors, layout.parts * layout.unroll * layout.block[0])


class RowForm:
    """One form of a reduction, analysed for vectors along its rows."""

    def __init__(self, nest: Nest, streamed: bool) -> None:
        self.phases = phases = Phases(nest, streamed)
        self.vectorizer = Vectorizer(phases.reduced, phases.swept(), phases.full_stores)
        self.registers_per_lane = phases.registers_per_lane(self.vectorizer.sources)
        lanes = Lanes(phases.reduced)
        first, later = lanes.sources(phases.computed(0)), lanes.sources(phases.swept(1))
        loads = [
            x for x in first if isinstance(x, Load) and x.dtype.itemsize * self.vectorizer.width <= ALIGNMENT
        ]
        reread = [load for load in loads if load in later and phases.is_fresh(load)]
        self.reread = tuple(sorted(reread, key=lambda load: -load.dtype.itemsize))
        """What the first pass reads and a later one needs again. Widest first, which keeps all aligned."""
        across = [
            x
            for x in self.vectorizer.sources
            if isinstance(x, Load) and x.offset.coefficient(phases.kept) == 1
        ]
        crossed = [
            x for x in across if lanes.fetch(x) is Fetch.SCATTERED and phases.is_fresh(x) and not x.level
        ]
        self.crossed = tuple(sorted(crossed, key=lambda load: -load.dtype.itemsize))
        shared = (source for source in self.vectorizer.sources if not phases.is_fresh(source))
        dense = Index.of([(phases.kept, phases.reduced.size), (phases.reduced, ONE)])
        self.dense_stores = tuple(store for store in phases.full_stores if store.offset is dense)
        self.dense_loads = tuple(x for x in first if isinstance(x, Load) and x.offset is dense)
        self.reads_shared_vectors = any(map(lanes.vector_loads, shared))

    def cut(self, occasion: Occasion, peel: bool = True, scalar: bool = False) -> Cut:
        """Into the widest vectors that can be stored whole, unless the row has only one or two."""
        rows, length = occasion.value(self.phases.kept.size), occasion.value(self.phases.reduced.size)
        widest = self.vectorizer.width
        if scalar:
            return Cut(SCALAR, rows, length, held_vectors(1, widest, self.registers_per_lane))
        is_short = length < 2 * widest and not occasion.wide
        choices = (
            narrow.choose(occasion, peel=peel and not is_short) for narrow in self.vectorizer.narrowings()
        )
        how = next(how for how in choices if is_short or not how.splits_stores)
        vectors = ceil_div(length + (how.width - 1 if how.anchor else 0), how.width)
        return Cut(how, rows, vectors, held_vectors(how.width, widest, self.registers_per_lane))

    def reread_bytes(self, cut: Cut) -> int:
        """For each vector."""
        return cut.how.width * sum(load.dtype.itemsize for load in self.reread)

    def shared_bytes(self, cut: Cut, layout: Layout) -> int:
        cells = cut.rounds(layout) * layout.unroll * layout.block[0] if layout.stash else 0
        capacity = layout.block[0] * layout.unroll * layout.width
        tile = layout.block[1] * (capacity + capacity // WARP | 1) if layout.crosswise else 0
        tiles = tile * sum(widened(load.dtype).itemsize for load in self.crossed)
        return states_bytes(self.phases) + cells * self.reread_bytes(cut) + tiles

    def launch(self, cut: Cut, layout: Layout, kind: type[RowSchedule] = RowSchedule) -> Launch:
        cluster = layout.parts if layout.sharing is Sharing.CLUSTER else 1
        gathers = kind is RowSchedule and layout.resident and cut.is_short_and_ragged and not layout.crosswise
        schedule = kind(
            nest=self.phases.nest,
            vectorization=cut.how,
            unroll=layout.unroll,
            resident=layout.resident,
            sharing=layout.sharing,
            most_threads=layout.most_threads,
            stashed=self.reread if layout.stash else (),
            gathered=self.dense_stores[:_MOST_GATHERED] if gathers else (),
            crossed=self.crossed if layout.crosswise else (),
            prefetched=() if layout.lead is None else self.dense_loads,
        )
        rounds = () if layout.resident else (cut.rounds(layout),)
        return Launch(
            schedule=schedule,
            grid=(ceil_div(cut.rows, layout.block[1]) * cluster, layout.parts // cluster),
            block=layout.block,
            cluster=cluster,
            shared_bytes=self.shared_bytes(cut, layout)
            + sum(map(schedule.gathered_bytes, schedule.gathered)),
            scalars=rounds if layout.lead is None else (*rounds, layout.lead),
        )
