"""A row reduction that also adds up columns.

Each team takes every `teams`-th row, and keeps the sums of its columns in registers.
"""

import math
from dataclasses import dataclass, replace

from ..kernel import Nest
from .launch import WARP, Launch, Occasion, ceil_div, clamp, round_up
from .reductions import HELD_REGISTERS, Layout, Sharing
from .rows import RowForm, RowSchedule, held_in_block

_LARGEST_CLUSTER = 2
"""Larger ones do not tile the GPU, so some would wait for a second wave."""
_FEWEST_ROWS_PER_TEAM = 4
"""With fewer, writing and reading the teams' sums costs as much as a second pass over the data."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MixedSchedule(RowSchedule):
    def describe(self) -> str:
        return f"column sums with {RowSchedule.describe(self)}"


class MixedScheduler:
    def __init__(self, nest: Nest) -> None:
        self.form = RowForm(nest)
        anchor = self.form.vectorizer.anchor
        # A team's lanes must keep their columns from row to row, and so its rows must share their phase.
        self._peel = anchor is not None and anchor.offset.is_affine

    def teams(self, occasion: Occasion) -> int:
        """0 if the two reductions had better run apart."""
        layout = self.layout(occasion)
        if layout is None:
            return 0
        threads = layout.block[0] * layout.block[1]
        # As many as are resident at once: a second wave of blocks would run on a half-idle GPU.
        groups = occasion.limits.multiprocessors * (layout.most_threads // threads) // layout.parts
        rows, _ = self.form.sizes(occasion)
        multiple = math.lcm(layout.block[1], self.form.vectorizer.width)
        teams = groups * layout.block[1] // multiple * multiple
        return teams if rows >= _FEWEST_ROWS_PER_TEAM * teams else 0

    def launches(self, occasion: Occasion) -> list[Launch]:
        layout = self.layout(occasion)
        assert layout is not None
        plain = self.form.launch(occasion, self.form.vectorize(occasion, self._peel)[0], layout)
        fields = {name: getattr(plain.schedule, name) for name in RowSchedule.__dataclass_fields__}
        grid = self.teams(occasion) // layout.block[1] * layout.parts, 1
        # Successive rows use alternate slots, so that a row needs no barrier to protect the last one's.
        return [
            replace(plain, schedule=MixedSchedule(**fields), grid=grid, shared_bytes=2 * plain.shared_bytes)
        ]

    def layout(self, occasion: Occasion) -> Layout | None:
        _, vectors = self.form.vectorize(occasion, self._peel)
        unroll = clamp(1, HELD_REGISTERS // self.form.registers, 4)
        if vectors <= unroll * 512:
            layout = held_in_block(vectors, unroll)
            return replace(layout, most_threads=512) if layout.block[0] < WARP else layout
        # One block for each multiprocessor, whose threads take twice the registers and twice the work.
        parts = ceil_div(vectors, 2 * unroll * 512)
        if parts > min(occasion.limits.blocks_per_cluster, _LARGEST_CLUSTER):
            return None
        block = round_up(ceil_div(vectors, 2 * unroll * parts), WARP), 1
        sharing = Sharing.CLUSTER if parts > 1 else Sharing.BLOCK
        return Layout(
            block=block, unroll=2 * unroll, resident=True, sharing=sharing, parts=parts, most_threads=512
        )
