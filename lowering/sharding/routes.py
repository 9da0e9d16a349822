"""The cheapest moves from one spread of a tensor to another.

What shrinks the local part goes first: slices, then reductions, then all-to-alls. Gathers come last. A change
that none of these makes directly is done by sends and receives, in which a rank gets just what it lacks.
"""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from ...shapes.placements import REPLICATE, Partial, Placement, Shard
from .spreads import Sizes, Spread


class Kind(Enum):
    KEEP = "the same part under another name"
    SLICE = "local slice"
    MASK = "the first rank keeps the tensor, and the others get the reduction's identity"
    PAD = "zeros around the part"
    ALL_REDUCE = "all-reduce"
    REDUCE_SCATTER = "reduce-scatter"
    ALL_GATHER = "all-gather"
    ALL_TO_ALL = "all-to-all"
    SEND_RECEIVE = "send/receive"


class Move(NamedTuple):
    kind: Kind
    source: Spread
    target: Spread
    along: tuple[int, ...] = ()  # Dims of the source's mesh.
    uneven: frozenset[int] = frozenset()  # The axes that must be padded, since collectives take equal pieces.

    @property
    def communicates(self) -> bool:
        if self.kind in (Kind.KEEP, Kind.SLICE, Kind.MASK, Kind.PAD):
            return False
        return self.kind is Kind.SEND_RECEIVE or self.parts > 1

    @property
    def parts(self) -> int:
        """How many ranks lie along its mesh dims."""
        return math.prod(map(self.source.mesh.get_dim_size, self.along))


def route(source: Spread, target: Spread, shape: Sequence[int], sizes: Sizes) -> list[Move]:
    return _Router(source, target, shape, sizes).moves


class _Router:
    def __init__(self, source: Spread, target: Spread, shape: Sequence[int], sizes: Sizes) -> None:
        self.moves: list[Move] = []
        self._now, self._goal, self._shape, self._sizes = source, target, shape, sizes
        self._stays = source.mesh == target.mesh
        if self._stays:
            self._adopt_grains()
        self._reduce()
        # Those that are to become Partial are first made Replicate, unless zeros can stand around a shard.
        for k in reversed(range(target.mesh.ndim)):
            if self._stays and target.placements[k] == Partial() and self._is_innermost(k):
                self._move(Kind.PAD, self._now.placing(k, Partial()), k)
            elif target.placements[k].is_partial() and not (self._stays and self._at(k).is_partial()):
                self._goal = self._goal.placing(k, REPLICATE)
        while self._now != self._goal:
            if not (self._stays and (self._slice() or self._swap() or self._gather())):
                self._move(Kind.SEND_RECEIVE, self._goal)
        if masked := [k for k, x in enumerate(target.placements) if x != self._at(k)]:
            self._move(Kind.MASK, target, *masked)

    def _adopt_grains(self) -> None:
        """Grains make no difference where they are equal in this call, or where both splits are even."""
        new, goal = self._now, self._goal
        for axis, (ours, theirs) in enumerate(zip(new.grains, goal.grains, strict=True)):
            if ours != theirs and new.splitters(axis) and goal.splitters(axis):
                is_even = self._is_even(new, axis) and self._is_even(new.with_grain(axis, theirs), axis)
                if is_even or self._sizes[ours] == self._sizes[theirs]:
                    new = new.with_grain(axis, theirs)
        if new != self._now:
            self._move(Kind.KEEP, new)

    def _reduce(self) -> None:
        whole = []
        for k, placement in enumerate(self._now.placements):
            while self._stays and self._slice():
                pass
            wanted = self._goal.placements[k] if self._stays else None
            if not placement.is_partial() or placement == wanted:
                continue
            if self._stays and (split := self._split(k)):
                self._move(Kind.REDUCE_SCATTER, split, k)
            elif (wanted is None or wanted.is_shard()) and (axis := self._spare_axis(k)) is not None:
                self._move(Kind.REDUCE_SCATTER, self._now.placing(k, Shard(axis)), k)
            else:
                whole.append(k)
        if whole:
            new = self._now
            for k in whole:
                new = new.placing(k, REPLICATE)
            self._move(Kind.ALL_REDUCE, new, *whole)

    def _slice(self) -> bool:
        for k, placement in enumerate(self._now.placements):
            if placement == REPLICATE and (split := self._split(k)):
                return self._move(Kind.SLICE, split, k)
        return False

    def _swap(self) -> bool:
        for k, placement in enumerate(self._now.placements):
            if self._is_innermost(k) and placement != self._goal.placements[k] and (split := self._split(k)):
                return self._move(Kind.ALL_TO_ALL, split, k)
        return False

    def _gather(self) -> bool:
        """Only if gathers are all that is left to do. Otherwise they would fetch more than is needed."""
        now, goal = self._now, self._goal
        changed = [k for k, x in enumerate(goal.placements) if x != self._at(k)]
        if not changed or any(goal.placements[k] != REPLICATE for k in changed):
            return False
        for axis, grain in enumerate(goal.grains):
            kept = goal.splitters(axis)
            if kept and (now.splitters(axis)[: len(kept)] != kept or now.grains[axis] != grain):
                return False
        return self._move(Kind.ALL_GATHER, now.placing(changed[-1], REPLICATE), changed[-1])

    def _split(self, k: int) -> Spread | None:
        """The spread with the goal's Shard on mesh dim `k`, if that only splits the present parts further."""
        wanted = self._goal.placements[k]
        if not isinstance(wanted, Shard):
            return None
        splitters, grain = (*self._now.splitters(wanted.dim), k), self._goal.grains[wanted.dim]
        new = self._now.placing(k, wanted, grain)
        fits = self._goal.splitters(wanted.dim)[: len(splitters)] == splitters
        return new if fits and new.grains[wanted.dim] == grain else None

    def _spare_axis(self, k: int) -> int | None:
        """One to scatter along, for half the bytes of an all-reduce, before the parts are sent on."""
        least = self._now.mesh.get_dim_size(k)
        free = (
            axis for axis, size in enumerate(self._shape) if size >= least and not self._now.splitters(axis)
        )
        return max(free, key=self._shape.__getitem__, default=None)

    def _at(self, k: int) -> Placement:
        return self._now.placements[k]

    def _is_innermost(self, k: int) -> bool:
        placement = self._now.placements[k]
        return isinstance(placement, Shard) and self._now.splitters(placement.dim)[-1] == k

    def _is_even(self, spread: Spread, axis: int) -> bool:
        return self._shape[axis] % (self._sizes[spread.grains[axis]] * spread.parts(axis)) == 0

    def _move(self, kind: Kind, new: Spread, *along: int) -> bool:
        sides = ((x, x.placements[k]) for k in along for x in (self._now, new))
        uneven = {p.dim for x, p in sides if isinstance(p, Shard) and not self._is_even(x, p.dim)}
        self.moves.append(Move(kind, self._now, new, along, frozenset(() if kind is Kind.SLICE else uneven)))
        self._now = new
        return True
