"""Reductions across the contiguous axis.

Threads along x take neighbouring vectors of it, and each lane has a state of its own. Threads along y share
the reduced axis.
"""

from dataclasses import dataclass, replace

from ...shapes.signature import ALIGNMENT
from ..kernel import Nest
from ..phases import Phases
from .launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two, power_of_two_within
from .reductions import MOST_PARTS, Layout, ReductionSchedule, Sharing, few_unrolls, held_vectors, staged
from .symbolic import maximum, minimum
from .vectors import Vectorizer

_MOST_SHARED_BYTES = 48 * 1024
_MOST_STATE_BYTES = 128
_FEWEST_THREADS = 128
_LONG_STREAM = 256 * 1024
"""Bytes for a block. Streaming more takes longer than the launch that a split adds."""
_NARROWEST = 4
"""Full vectors side by side: 64 bytes, the least that main memory moves at a time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ColumnSchedule(ReductionSchedule):
    def describe(self) -> str:
        return f"columns {ReductionSchedule.describe(self)}"


class _Form:
    def __init__(self, nest: Nest, streamed: bool) -> None:
        self.phases = phases = Phases(nest, streamed)
        every = Vectorizer(phases.kept, phases.swept(), nest.stores)
        # A wide result, such as an index, need not narrow the loads, if the lanes' states fit in registers.
        swept = Vectorizer(phases.kept, phases.swept(), phases.full_stores).width
        affordable = power_of_two_within(_MOST_STATE_BYTES // max(phases.state_bytes, 1))
        self.vectorizer = every.resized(max(every.width, min(swept, affordable)))
        self.registers_per_lane = phases.registers_per_lane(self.vectorizer.sources)

    def sizes(self, occasion: Occasion) -> tuple[int, int]:
        return occasion.value(self.phases.kept.size), occasion.value(self.phases.reduced.size)

    def widths(self, occasion: Occasion) -> list[int]:
        """Columns cannot be peeled, so only narrower vectors keep the stores of a large result whole."""
        narrowings = self.vectorizer.narrowings()
        return [n.width for n in narrowings if not self.phases.full_stores or n.is_regular(occasion)]

    def unroll(self, width: int) -> int:
        return held_vectors(width, self.vectorizer.width, self.registers_per_lane)

    def most_threads(self, width: int) -> int:
        """Each lane of each thread needs a slot in shared memory."""
        return min(1024, power_of_two_within(_MOST_SHARED_BYTES // max(width * self.phases.state_bytes, 1)))


class ColumnScheduler:
    def __init__(self, plain: Nest, online: Nest) -> None:
        self.plain, self.online = _Form(plain, streamed=False), _Form(online, streamed=True)
        self._is_one_pass = self.online.phases.passes == 1

    def launches(self, occasion: Occasion) -> list[Launch]:
        return self._launches(occasion, self.layout(occasion))

    def general(self, occasion: Occasion) -> list[Launch]:
        block = _block(1, min(16, self.online.most_threads(1)), min(512, self.online.most_threads(1)))
        unroll = min(self.online.unroll(1), 8)
        return self._launches(
            occasion, Layout(block=block, width=1, unroll=unroll, resident=False, most_threads=512)
        )

    def _launches(self, occasion: Occasion, layout: Layout) -> list[Launch]:
        form = self.plain if layout.resident else self.online
        how = form.vectorizer.resized(layout.width).choose_by_segments(occasion)
        columns, depth = form.sizes(occasion)
        segment = occasion.value(how.segment) if how.segment else columns
        vectors = columns // segment * ceil_div(segment, layout.width)
        rounds = ceil_div(depth, layout.parts * layout.block[1] * layout.unroll)
        threads = layout.block[0] * layout.block[1]
        schedule = ColumnSchedule(
            nest=form.phases.nest,
            vectorization=how,
            unroll=layout.unroll,
            resident=layout.resident,
            sharing=layout.sharing,
            most_threads=layout.most_threads,
        )
        launch = Launch(
            schedule=schedule,
            grid=(ceil_div(vectors, layout.block[0]), layout.parts),
            block=layout.block,
            scalars=() if layout.resident else (rounds,),
            shared_bytes=threads * layout.width * form.phases.state_bytes,
        )
        if layout.sharing is not Sharing.SPLIT:
            return [launch]
        across = clamp(1, threads // power_of_two(layout.parts), threads)
        finish = replace(launch, grid=(ceil_div(vectors, across), 1), block=(across, threads // across))
        return staged(launch, form.phases, vectors * layout.width, finish)

    def layout(self, occasion: Occasion) -> Layout:
        return self._held(occasion) or self._streamed(occasion)

    def _held(self, occasion: Occasion) -> Layout | None:
        form, widest, regular = self.plain, self.plain.vectorizer.width, self.plain.widths(occasion)
        columns, depth = form.sizes(occasion)

        def down(width: int) -> int:
            return power_of_two(ceil_div(depth, form.unroll(width)))

        if self._is_one_pass:
            width = regular[0]
        else:
            # Merges and results are paid for by the lane, so narrow vectors and many of them are cheaper.
            widths = [w for w in regular if widest > w >= widest / 4] or [w for w in regular if w == widest]
            if not widths:
                return None
            width = next((w for w in widths if down(w) <= 16), widths[-1])
        # Runs that start within a sector share it with another block, so they had better be twice as long.
        stretch, most = 1 if regular[0] == widest else 2, form.most_threads(width)
        across = minimum(power_of_two(ceil_div(columns, width)), stretch * _NARROWEST * widest // width)
        if across * down(width) > most or (self._is_one_pass and down(width) > 8):
            return None
        return Layout(
            block=_block(across, down(width), min(stretch * _FEWEST_THREADS, most)),
            width=width,
            unroll=few_unrolls(ceil_div(depth, down(width))),
            resident=True,
        )

    def _streamed(self, occasion: Occasion) -> Layout:
        form, widest, width = self.online, self.online.vectorizer.width, self.online.widths(occasion)[0]
        columns, depth = form.sizes(occasion)
        if not self._is_one_pass:
            width = min(width, max(widest // 4, 1))
        unroll = form.unroll(width) if depth >= 64 else min(form.unroll(width), 8)
        vectors, steps = ceil_div(columns, width), ceil_div(depth, unroll)
        most, processors = min(512, form.most_threads(width)), occasion.limits.multiprocessors
        narrowest, parts = _NARROWEST * widest // width, 1
        across = minimum(clamp(narrowest, power_of_two_within(vectors // processors), WARP), most)
        # Narrow blocks may fill the GPU without a split, which costs a launch and perhaps a trip to memory.
        split_is_dear = not self._is_one_pass or (
            not form.phases.full_stores and depth * narrowest <= 16 * most
        )
        is_long = depth * across * ALIGNMENT * width // widest > _LONG_STREAM
        if split_is_dear and vectors // across >= (processors * 9 // 10 if is_long else processors // 3):
            down = minimum(most // across, power_of_two(ceil_div(steps, 2 if self._is_one_pass else 5)))
            if self._is_one_pass:  # More threads than fill the GPU would only have more to merge.
                down = minimum(down, power_of_two(ceil_div(occasion.resident_threads, vectors)))
        else:
            across = minimum(power_of_two(vectors), WARP * min(widest // width, 4), most)
            down = minimum(most // across, power_of_two(ceil_div(steps, 8)))
            to_fill = occasion.resident_threads // (across * down * ceil_div(vectors, across))
            parts = clamp(1, minimum(to_fill, steps // (2 * down)), MOST_PARTS)
        return Layout(
            block=_block(across, down, min(_FEWEST_THREADS, most)),
            width=width,
            unroll=unroll,
            resident=False,
            sharing=Sharing.SPLIT if parts > 1 else Sharing.BLOCK,
            parts=parts,
            most_threads=512,
        )


def _block(across: int, down: int, fewest_threads: int) -> tuple[int, int]:
    return maximum(across, fewest_threads // down), down
