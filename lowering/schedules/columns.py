"""Reductions across the contiguous axis. Threads along x take neighbouring vectors of it, and each lane has a
state of its own; threads along y share the reduced axis.
"""

from dataclasses import dataclass, replace

from ..kernel import Nest
from ..phases import Phases
from .launch import WARP, Launch, Occasion, ceil_div, clamp, power_of_two
from .reductions import HELD_REGISTERS, MOST_PARTS, Layout, ReductionSchedule, Sharing, staged
from .vectors import Vectorizer

_MOST_SHARED_BYTES = 48 * 1024
_NARROWEST = 4
"""Vectors side by side: 64 bytes, the least that main memory moves at a time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ColumnSchedule(ReductionSchedule):
    def describe(self) -> str:
        return f"columns {ReductionSchedule.describe(self)}"


class _Form:
    def __init__(self, nest: Nest) -> None:
        self.phases = phases = Phases(nest)
        self.vectorizer = Vectorizer(phases.kept, phases.swept(), nest.stores)
        self.registers = self.vectorizer.width * phases.registers_per_lane(self.vectorizer.sources)
        self.slot_bytes = self.vectorizer.width * phases.state_bytes
        self.most_threads = min(512, power_of_two(_MOST_SHARED_BYTES // max(self.slot_bytes, 1) + 1) // 2)


class ColumnScheduler:
    def __init__(self, plain: Nest, online: Nest) -> None:
        self.plain, self.online = _Form(plain), _Form(online)

    def launches(self, occasion: Occasion) -> list[Launch]:
        layout = self.layout(occasion)
        form = self.plain if layout.resident else self.online
        width, columns = form.vectorizer.width, occasion.value(form.phases.kept.size)
        vectors, depth = ceil_div(columns, width), occasion.value(form.phases.reduced.size)
        schedule = ColumnSchedule(
            nest=form.phases.nest,
            vectorization=form.vectorizer.choose(occasion),
            unroll=layout.unroll,
            resident=layout.resident,
            sharing=layout.sharing,
            most_threads=512,
        )
        launch = Launch(
            schedule=schedule,
            grid=(ceil_div(vectors, layout.block[0]), layout.parts),
            block=layout.block,
            scalars=()
            if layout.resident
            else (ceil_div(depth, layout.parts * layout.block[1] * layout.unroll),),
            shared_bytes=layout.block[0] * layout.block[1] * form.slot_bytes,
        )
        if layout.sharing is not Sharing.SPLIT:
            return [launch]
        threads = layout.block[0] * layout.block[1]
        across = clamp(1, threads // power_of_two(layout.parts), threads)
        finish = replace(launch, grid=(ceil_div(vectors, across), 1), block=(across, threads // across))
        return staged(launch, form.phases, vectors * width, finish)

    def layout(self, occasion: Occasion) -> Layout:
        phases = self.plain.phases
        vectors = ceil_div(occasion.value(phases.kept.size), self.plain.vectorizer.width)
        depth = occasion.value(phases.reduced.size)
        unroll = clamp(1, HELD_REGISTERS // self.plain.registers, 4)
        most = min(self.plain.most_threads, self.online.most_threads)
        down = power_of_two(ceil_div(depth, unroll))
        if down * min(power_of_two(vectors), _NARROWEST) <= most and (phases.passes > 1 or down <= 8):
            across = max(min(128, most) // down, min(_NARROWEST, most // down))
            return Layout(block=(across, down), unroll=unroll, resident=True)
        processors = occasion.limits.multiprocessors
        # Narrow blocks may fill the GPU without a split, which costs a launch and another trip to memory.
        across = clamp(_NARROWEST, power_of_two(vectors // processors + 1) // 2, WARP)
        if vectors // across >= processors // 3 and (phases.passes > 1 or depth * _NARROWEST <= 16 * most):
            down = min(max(most // across, 1), power_of_two(ceil_div(down, 2)))
            return Layout(block=(min(across, most), down), unroll=unroll, resident=False)
        across = min(power_of_two(vectors), WARP, most)
        down = min(most // across, power_of_two(ceil_div(down, 8)))
        room = occasion.resident_threads // (across * down * ceil_div(vectors, across))
        parts = clamp(1, min(room, depth // (down * unroll * 2)), MOST_PARTS)
        sharing = Sharing.SPLIT if parts > 1 else Sharing.BLOCK
        across = max(across, WARP // down)
        return Layout(block=(across, down), unroll=unroll, resident=False, sharing=sharing, parts=parts)
