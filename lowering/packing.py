"""Stacks blocks whose lifetimes are known and whose sizes vary, in one order for all sizes.

Of two blocks that are live together, one is put above the other. A block starts where the highest of those
below it ends, so they cannot overlap whatever the sizes are. The height is that of the tallest chain of
blocks. The choices aim to keep it near the most that is live at one time, in many samples of the sizes.
"""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .liveness import Lifetime

Samples = NDArray[np.float64]

_GOOD_ENOUGH = 1.02
_MOST_ROUNDS = 3
_LEAST_SHARE = 1e-6
"""Rounding must not make a block vanish, since positions are what keeps the order free of cycles."""


def pack(lives: Sequence[Lifetime], sizes: Samples) -> dict[int, list[int]]:
    """For each block, from the bottom up, those that lie below it. `sizes` is ``[block, sample]``."""
    shares = np.maximum(sizes / live_bytes(lives, sizes).max(axis=0), _LEAST_SHARE)
    rivals = _rivals(lives)
    stacks = []
    for order in _orders(lives, shares):
        stacks.append(stack := _Stack(rivals, shares))
        for block in order:
            stack.insert(block)
        if stack.heights().max() <= _GOOD_ENOUGH:
            break
    best = min(stacks, key=_Stack.waste)
    for _ in range(_MOST_ROUNDS):
        if best.heights().max() <= _GOOD_ENOUGH:
            break
        best.improve()
    return {block: sorted(best.below[block]) for block in np.argsort(best.ranks, kind="stable").tolist()}


def live_bytes(lives: Sequence[Lifetime], sizes: Samples) -> Samples:
    """``[step, sample]``."""
    changes = np.zeros((max(life.last for life in lives) + 2, sizes.shape[1]))
    np.add.at(changes, [life.first for life in lives], sizes)
    np.subtract.at(changes, [life.last + 1 for life in lives], sizes)
    return changes.cumsum(axis=0)[:-1]


def _rivals(lives: Sequence[Lifetime]) -> list[list[int]]:
    found: list[list[int]] = [[] for _ in lives]
    live: list[int] = []
    for block in sorted(range(len(lives)), key=lives.__getitem__):
        live = [other for other in live if lives[other].last >= lives[block].first]
        for other in live:
            found[other].append(block)
        found[block] += live
        live.append(block)
    return found


def _orders(lives: Sequence[Lifetime], shares: Samples) -> Iterator[list[int]]:
    """Orders of insertion. Each puts first the blocks that are hardest to fit, in one sense or another."""
    lengths = np.array([life.last - life.first + 1 for life in lives])
    for weights in (
        shares.max(axis=1),
        shares.mean(axis=1) * lengths,
        lengths,
        shares.mean(axis=1),
        0 * lengths,
    ):
        yield np.argsort(-weights, kind="stable").tolist()


class _Stack:
    """Sizes are shares of the most that is live, so a height of 1 is the best possible."""

    def __init__(self, rivals: list[list[int]], sizes: Samples) -> None:
        self._rivals, self._sizes = rivals, sizes
        self.below: dict[int, set[int]] = {}
        self._above: dict[int, set[int]] = {}
        self._down, self._up = np.zeros_like(sizes), np.zeros_like(sizes)
        """The tallest chains from each block to the bottom and to the top, with the block itself."""

    @property
    def ranks(self) -> Samples:
        return np.asarray((self._down - self._up).sum(axis=1))

    def heights(self) -> Samples:
        return np.asarray(self._down.max(axis=0))

    def waste(self) -> float:
        return float(_cost(self.heights()))

    def insert(self, block: int) -> None:
        """Between those of its rivals where the tallest chain through it is the least trouble."""
        placed = np.array([other for other in self._rivals[block] if other in self.below], int)
        placed = placed[np.argsort((self._down[placed] - self._up[placed]).sum(axis=1), kind="stable")]
        chains = np.tile(self._sizes[block], (len(placed) + 1, 1))
        chains[1:] += np.maximum.accumulate(self._down[placed])
        chains[:-1] += np.maximum.accumulate(self._up[placed[::-1]])[::-1]
        cut = len(placed) - int(_cost(chains)[::-1].round(9).argmin())
        self.below[block], self._above[block] = set(placed[:cut].tolist()), set(placed[cut:].tolist())
        for other in self.below[block]:
            self._above[other].add(block)
        for other in self._above[block]:
            self.below[other].add(block)
        self._update([block], [block])

    def improve(self) -> None:
        """Insert anew each block that is part of too tall a chain."""
        for block in list(self.below):
            if (self._down[block] + self._up[block] - self._sizes[block]).max() > _GOOD_ENOUGH:
                below, above = self.below.pop(block), self._above.pop(block)
                for other in below:
                    self._above[other].remove(block)
                for other in above:
                    self.below[other].remove(block)
                self._update(list(above), list(below))
                self.insert(block)

    def _update(self, upwards: list[int], downwards: list[int]) -> None:
        _propagate(self._down, self._sizes, self.below, self._above, upwards)
        _propagate(self._up, self._sizes, self._above, self.below, downwards)


def _propagate(
    chains: Samples,
    sizes: Samples,
    before: dict[int, set[int]],
    after: dict[int, set[int]],
    changed: list[int],
) -> None:
    """Measure the chains that end in the `changed` blocks again, and in all that this moves."""
    queue, waiting = [(0.0, block) for block in sorted(changed)], set(changed)
    first = set(changed)
    while queue:
        _, block = heapq.heappop(queue)
        waiting.remove(block)
        length = sizes[block] + chains[list(before[block])].max(axis=0, initial=0)
        if block in first or (length != chains[block]).any():
            first.discard(block)
            chains[block] = length
            for other in after[block] - waiting:
                waiting.add(other)
                heapq.heappush(queue, (chains[other, 0], other))


def _cost(heights: Samples) -> Samples:
    """A high power, so that the worst sample counts most and the others break ties."""
    return np.asarray((heights**16).mean(axis=-1) ** (1 / 16))
