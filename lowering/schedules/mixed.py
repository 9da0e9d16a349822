"""A row reduction that also adds up columns.

Each team takes every `teams`-th row, and keeps the sums of its columns in registers.
"""

import math
from dataclasses import dataclass, replace

from ..kernel import Nest
from .launch import WARP, Launch, Occasion, ceil_div, round_up
from .reductions import Layout, Sharing
from .row_forms import Cut, RowForm, RowSchedule

_LARGEST_CLUSTER = 2
"""Larger ones do not tile the GPU, so some would wait for a second wave."""
_FEWEST_ROWS_PER_TEAM = 4
"""With fewer, writing and reading the teams' sums costs as much as a second pass over the data."""
_THREADS_OF_A_PAIR = 640
"""Two such blocks share a multiprocessor, at 96 registers a thread: one loads while the other adds."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MixedSchedule(RowSchedule):
    def describe(self) -> str:
        return f"column sums with {RowSchedule.describe(self)}"


class MixedScheduler:
    def __init__(self, nest: Nest) -> None:
        self.form = RowForm(nest, streamed=False)

    def cut(self, occasion: Occasion) -> Cut:
        # A team's lanes must keep their columns from row to row, and so its rows must share their phase.
        anchor = self.form.vectorizer.anchor
        return self.form.cut(occasion, peel=anchor is not None and anchor.offset.is_affine)

    def teams(self, occasion: Occasion) -> int:
        """0 if the two reductions had better run apart."""
        cut, layout = self.cut(occasion), self.layout(occasion)
        if layout is None:
            return 0
        # As many as are resident at once: a second wave of blocks would run on a half-idle GPU.
        blocks = occasion.limits.multiprocessors * (layout.most_threads // math.prod(layout.block))
        multiple = math.lcm(layout.block[1], cut.how.width)
        teams = blocks // layout.parts * layout.block[1] // multiple * multiple
        return teams if cut.rows >= _FEWEST_ROWS_PER_TEAM * teams else 0

    def launches(self, occasion: Occasion) -> list[Launch]:
        layout = self.layout(occasion)
        assert layout is not None
        launch = self.form.launch(
            self.cut(occasion)._replace(rows=self.teams(occasion)), layout, MixedSchedule
        )
        # Successive rows use alternate slots, so that a row needs no barrier to protect the last one's.
        return [replace(launch, shared_bytes=2 * launch.shared_bytes)]

    def layout(self, occasion: Occasion) -> Layout | None:
        cut = self.cut(occasion)
        if cut.vectors <= cut.unroll * 512:
            layout = cut.held()
            return replace(layout, most_threads=512) if layout.block[0] < WARP else layout
        # One block for each multiprocessor, whose threads take twice the registers and twice the work.
        unroll = 2 * cut.unroll
        parts = ceil_div(cut.vectors, unroll * 512)
        if parts > min(occasion.limits.blocks_per_cluster, _LARGEST_CLUSTER):
            return None
        threads = round_up(ceil_div(cut.vectors, unroll * parts), WARP)
        return Layout(
            block=(threads, 1),
            width=cut.how.width,
            unroll=unroll,
            resident=True,
            sharing=Sharing.CLUSTER if parts > 1 else Sharing.BLOCK,
            parts=parts,
            most_threads=_THREADS_OF_A_PAIR if 2 * threads <= _THREADS_OF_A_PAIR else 512,
        )
