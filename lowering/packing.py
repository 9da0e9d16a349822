"""Chooses one order in which to stack blocks whose lifetimes are known and whose sizes vary.

A block starts where the highest of the earlier ones that it meets in time ends, so any order is right at all
sizes. The height is that of the tallest chain of blocks. A good order keeps it near the most that is live at
one time, and this one is sought in many samples of the sizes at once.
"""

import heapq
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .liveness import Lifetime

Samples = NDArray[np.float64]

_GOOD_ENOUGH = 1.02
_MOST_ROUNDS = 3
_MOST_LIVE = 100
"""The search takes cubic time in the number of blocks that are live at once."""
_LEAST_SHARE = 1e-6
"""Rounding must not make a block vanish, since its size is what ranks it above those below it."""


def pack(lives: Sequence[Lifetime], sizes: Samples) -> list[int]:
    """The blocks from the bottom up. `sizes` is ``[block, sample]``, and positive."""
    lengths = np.array([life.last - life.first + 1.0 for life in lives])
    if _most_live(lives, np.ones((len(lives), 1))) > _MOST_LIVE:
        return _descending(lengths)  # Such crowds wait for a concat or a backward pass, and so they nest.
    shares = np.maximum(sizes / _most_live(lives, sizes), _LEAST_SHARE)
    rivals, stacks = _rivals(lives), []
    # The blocks that are hardest to fit go in first, and there are several senses of that.
    for hardness in (shares.max(axis=1), shares.mean(axis=1) * lengths, lengths, shares.mean(axis=1)):
        stacks.append(stack := _Stack(rivals, shares))
        for block in _descending(hardness):
            stack.insert(block)
        if stack.is_good_enough():
            break
    best = min(stacks, key=_Stack.cost)
    for _ in range(_MOST_ROUNDS):
        best.improve()
    return best.upwards(range(len(lives)))


def _descending(keys: Samples) -> list[int]:
    return list(map(int, np.argsort(-keys, kind="stable")))


def _most_live(lives: Sequence[Lifetime], sizes: Samples) -> Samples:
    changes = np.zeros((max(life.last for life in lives) + 2, sizes.shape[1]))
    np.add.at(changes, [life.first for life in lives], sizes)
    np.subtract.at(changes, [life.last + 1 for life in lives], sizes)
    return np.asarray(changes.cumsum(axis=0).max(axis=0))


def _rivals(lives: Sequence[Lifetime]) -> list[list[int]]:
    """For each block, those that it meets in time."""
    found: list[list[int]] = [[] for _ in lives]
    live: list[int] = []
    for block in sorted(range(len(lives)), key=lives.__getitem__):
        live = [other for other in live if lives[other].last >= lives[block].first]
        for other in live:
            found[other].append(block)
        found[block] += live
        live.append(block)
    return found


class _Stack:
    """Sizes are shares of the most that is live, so a height of 1 is the best possible."""

    def __init__(self, rivals: list[list[int]], sizes: Samples) -> None:
        self._rivals, self._sizes = rivals, sizes
        self._below: dict[int, set[int]] = {}
        self._above: dict[int, set[int]] = {}
        self._down, self._up = np.zeros_like(sizes), np.zeros_like(sizes)
        """The tallest chains from each block to the bottom and to the top, with the block itself."""

    def is_good_enough(self) -> bool:
        return bool(self._down.max() <= _GOOD_ENOUGH)

    def cost(self) -> float:
        return float(_cost(self._down.max(axis=0)))

    def upwards(self, blocks: Sequence[int]) -> list[int]:
        return [blocks[k] for k in _descending((self._up[blocks] - self._down[blocks]).sum(axis=1))]

    def insert(self, block: int) -> None:
        """Between those of its rivals where the tallest chain through it costs least; in a tie, higher up."""
        placed = self.upwards([other for other in self._rivals[block] if other in self._below])
        chains = np.tile(self._sizes[block], (len(placed) + 1, 1))
        chains[1:] += np.maximum.accumulate(self._down[placed])
        chains[:-1] += np.maximum.accumulate(self._up[placed[::-1]])[::-1]
        cut = len(placed) - int(_cost(chains)[::-1].round(9).argmin())
        self._below[block], self._above[block] = set(placed[:cut]), set(placed[cut:])
        for other in self._below[block]:
            self._above[other].add(block)
        for other in self._above[block]:
            self._below[other].add(block)
        self._measure([block], [block])

    def improve(self) -> None:
        """Insert anew each block that is part of too tall a chain."""
        for block in list(self._below):
            if (self._down[block] + self._up[block] - self._sizes[block]).max() > _GOOD_ENOUGH:
                self._remove(block)
                self.insert(block)

    def _remove(self, block: int) -> None:
        below, above = self._below.pop(block), self._above.pop(block)
        for other in below:
            self._above[other].remove(block)
        for other in above:
            self._below[other].remove(block)
        self._down[block] = self._up[block] = 0
        self._measure(above, below)

    def _measure(self, with_new_floor: Collection[int], with_new_ceiling: Collection[int]) -> None:
        _propagate(self._down, self._sizes, self._below, self._above, with_new_floor)
        _propagate(self._up, self._sizes, self._above, self._below, with_new_ceiling)


def _propagate(
    chains: Samples,
    sizes: Samples,
    before: Mapping[int, set[int]],
    after: Mapping[int, set[int]],
    blocks: Collection[int],
) -> None:
    """Measure again the chains that end in `blocks`, and then those that this changes, the shortest first."""
    queue, waiting = sorted((chains[block, 0], block) for block in blocks), set(blocks)
    while queue:
        _, block = heapq.heappop(queue)
        waiting.remove(block)
        length = sizes[block] + chains[list(before[block])].max(axis=0, initial=0)
        if (length != chains[block]).any():
            chains[block] = length
            for other in after[block] - waiting:
                waiting.add(other)
                heapq.heappush(queue, (chains[other, 0], other))


def _cost(heights: Samples) -> Samples:
    """A mean of high powers, so that the worst sample counts most and the others break ties."""
    return np.asarray((heights**16).mean(axis=-1) ** (1 / 16))
