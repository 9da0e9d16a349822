"""Reductions along the contiguous axis. A team of threads, along x, takes a row; a block has teams along y.

Rows that fit are held in registers. Longer ones are streamed, in the form with the fewest passes, and kept
for the next pass in the shared memory of a block or a cluster. The longest are read again, partly from L2.
"""

from dataclasses import replace

from ..kernel import Nest
from ..limits import PORTABLE_CLUSTER
from .launch import Launch, Occasion, ceil_div, clamp, power_of_two
from .reductions import HELD_REGISTERS, MOST_PARTS, Layout, Sharing, staged
from .row_forms import Cut, RowForm
from .symbolic import maximum, minimum

_STASH_BYTES = 64 * 1024
"""For a block, so that a multiprocessor has several, and some load while others compute."""
_HELD_LEAD, _STASHED_LEAD = 20, 7
"""A prefetch runs ahead by one such part of the L2 cache. Blocks that stash are larger and live longer, so
they need more. From much further ahead, data is evicted before its use."""


class RowScheduler:
    def __init__(self, plain: Nest, online: Nest) -> None:
        self.plain, self.online = RowForm(plain, streamed=False), RowForm(online, streamed=True)

    def launches(self, occasion: Occasion) -> list[Launch]:
        layout = self.layout(occasion)
        form = self.plain if layout.resident else self.online
        cut = form.cut(occasion)
        launch = form.launch(cut, replace(layout, lead=_lead(form, layout, occasion.limits.cache_bytes)))
        if layout.sharing is not Sharing.SPLIT:
            return [launch]
        return staged(launch, form.phases, cut.rows, replace(launch, grid=(launch.grid[0], 1)))

    def general(self, occasion: Occasion) -> list[Launch]:
        cut = self.online.cut(occasion, scalar=True)
        return [self.online.launch(cut, cut.streamed(cut.unroll, 512, Sharing.BLOCK, parts=1))]

    def layout(self, occasion: Occasion) -> Layout:
        cut = self.plain.cut(occasion)
        if cut.vectors <= cut.unroll * 512:
            return self._crosswise(cut, occasion) or cut.held()
        cut, limits = self.online.cut(occasion), occasion.limits
        # Blocks for each row: as many as fill the GPU, if each gets a whole round of work.
        to_fill = ceil_div(occasion.resident_threads, 512 * cut.rows)
        to_fill = minimum(to_fill, cut.vectors // (512 * cut.unroll), MOST_PARTS)
        if self.online.phases.passes == 1:
            threads = 512 if self.online.phases.state_bytes <= 16 else 256  # Large states are dear to merge.
            return cut.streamed(cut.unroll, threads, Sharing.SPLIT, to_fill if to_fill > 2 else 1)
        cluster = min(limits.blocks_per_cluster, PORTABLE_CLUSTER)
        whole = self._in_one_launch(cut, to_fill, cluster, limits.shared_bytes_per_block)
        # A split reads the row twice, so it must gain more over a layout that reads it once.
        too_few = limits.multiprocessors // 2 if whole.stash else 2 * limits.multiprocessors
        if cut.rows * cluster < too_few and to_fill > (2 * cluster if whole.stash else cluster):
            return cut.streamed(cut.unroll, 512, Sharing.SPLIT, to_fill)
        return whole

    def _crosswise(self, cut: Cut, occasion: Occasion) -> Layout | None:
        """With enough rows in a block to fill the sectors of a transposed operand, if it has one."""
        held = cut.held()
        for rows in (16, 8) if self.plain.crossed else ():
            layout = replace(held, block=(held.block[0], maximum(rows, held.block[1])), crosswise=True)
            fits = self.plain.shared_bytes(cut, layout) <= occasion.limits.shared_bytes_per_block
            if fits and rows <= cut.rows and held.block[0] * rows <= 1024:
                return layout
        return None

    def _in_one_launch(self, cut: Cut, to_fill: int, cluster: int, shared_bytes: int) -> Layout:
        """For several passes. The row stays in shared memory if that leaves some room for the L1 cache."""
        form = self.online
        row_bytes = cut.vectors * form.reread_bytes(cut)
        parts = minimum(power_of_two(maximum(ceil_div(row_bytes, _STASH_BYTES), to_fill)), cluster)
        alone = cut.streamed(cut.unroll, 1024, Sharing.CLUSTER, parts)
        if row_bytes > parts * _STASH_BYTES:  # A multiprocessor will have only one block.
            layout = alone
        elif form.reads_shared_vectors or not cut.how.steady:  # Both take registers, so use fewer threads.
            layout = cut.streamed(cut.unroll, 256 if cut.unroll >= 4 else 512, Sharing.CLUSTER, parts)
        else:
            fewer = HELD_REGISTERS // (2 * cut.how.width * form.registers_per_lane)
            layout = cut.streamed(clamp(1, fewer, cut.unroll), 512, Sharing.CLUSTER, parts)
        layout = replace(layout, stash=True)
        fits = form.shared_bytes(cut, layout) <= shared_bytes * 2 // 3
        return layout if row_bytes and fits else alone


def _lead(form: RowForm, layout: Layout, cache_bytes: int) -> int | None:
    """A block loads nothing while it merges and stores, so memory is set to work for later blocks.

    A kernel that only reads keeps memory busy as it is, and would lose by this.
    """
    if not ((layout.resident or layout.stash) and form.dense_loads and form.dense_stores):
        return None
    lead_bytes = cache_bytes // (_HELD_LEAD if layout.resident else _STASHED_LEAD)
    return lead_bytes // sum(load.dtype.itemsize for load in form.dense_loads)
