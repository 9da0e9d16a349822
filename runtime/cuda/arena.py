"""Places a plan's scratch slots in one allocation. Slots that are never live together may overlap."""

from typing import NamedTuple

from ...codegen.plan import Plan, ScratchSlot

GRANULE = 256
"""Every slot starts on a multiple of this, as cuBLAS asks of its workspace and prefers for its operands."""


class Arena(NamedTuple):
    offsets: dict[int, int]  # For each scratch slot that some step names.
    nbytes: int


class _Lifetime(NamedTuple):
    first: int
    last: int
    nbytes: int

    def meets(self, other: "_Lifetime") -> bool:
        return self.first <= other.last and other.first <= self.last


def lay_out(plan: Plan) -> Arena:
    """The largest slot goes first, each into the lowest gap that is free for all its life."""
    lives = _lifetimes(plan)
    offsets: dict[int, int] = {}
    for slot, life in sorted(lives.items(), key=lambda item: -item[1].nbytes):
        rivals = [other for other in offsets if life.meets(lives[other])]
        offset = 0
        for rival in sorted(rivals, key=offsets.__getitem__):
            if offset + life.nbytes <= offsets[rival]:
                break
            offset = max(offset, offsets[rival] + lives[rival].nbytes)
        offsets[slot] = offset
    return Arena(offsets, max((offsets[slot] + life.nbytes for slot, life in lives.items()), default=0))


def _lifetimes(plan: Plan) -> dict[int, _Lifetime]:
    lives: dict[int, _Lifetime] = {}
    for time, step in enumerate(plan.steps):
        for index in step.slots:
            if isinstance(slot := plan.slots[index], ScratchSlot):
                first = lives[index].first if index in lives else time
                lives[index] = _Lifetime(first, time, slot.nbytes + -slot.nbytes % GRANULE)
    return lives
