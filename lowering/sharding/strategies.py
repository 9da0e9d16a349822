"""How an op is split over a mesh: for each mesh dim, the way that moves the fewest bytes."""

from collections.abc import Sequence
from typing import NamedTuple

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.placements import REPLICATE, Partial, Placement, Shard
from .rules import Labels, Rule
from .spreads import Spread


class Operand(NamedTuple):
    spread: Spread
    nbytes: int
    is_at_hand: bool  # Every rank has all of it already, so any other placement is free.


class _Way(NamedTuple):
    """For one mesh dim."""

    operands: Sequence[Placement]
    result: Placement
    label: int | None = None


def strategy(rule: Rule, operands: Sequence[Operand], rank: int, nbytes: int) -> tuple[list[Spread], Spread]:
    """The spreads that the operands must have, and that of the result, which has `rank` axes and `nbytes`."""
    mesh = operands[0].spread.mesh
    wanted = [Spread.replicated(mesh, len(labels)) for labels in rule.labels]
    result = Spread.replicated(mesh, rank)
    for k, parts in enumerate(mesh.shape):
        way = _linear(rule, operands, k, nbytes) or _cheapest(rule, operands, k, parts, nbytes)
        grain = _grain(rule, operands, way.label)
        wanted = [x.placing(k, placement, grain) for x, placement in zip(wanted, way.operands, strict=True)]
        result = result.placing(k, way.result, grain)
    return wanted, result


def _linear(rule: Rule, operands: Sequence[Operand], k: int, nbytes: int) -> _Way | None:
    """A reduction is put off for as long as that costs nothing."""
    now = [x.spread.placements[k] for x in operands]
    waiting = {position: x for position, x in enumerate(now) if x != REPLICATE}
    kinds = set(waiting.values())
    if len(kinds) != 1 or not isinstance(kind := kinds.pop(), Partial):
        return None
    passes = kind.reduce_type in rule.commutes and set(waiting) in map(set, rule.linear)
    return _Way(now, kind) if passes and nbytes <= sum(operands[x].nbytes for x in waiting) else None


def _cheapest(rule: Rule, operands: Sequence[Operand], k: int, parts: int, nbytes: int) -> _Way:
    now = [x.spread.placements[k] for x in operands]
    sharded = (labels[x.dim] for x, labels in zip(now, rule.labels, strict=True) if isinstance(x, Shard))
    ways = [_splitting(rule, label) for label in dict.fromkeys(sharded) if label is not None]
    ways.append(_Way([REPLICATE] * len(operands), REPLICATE))

    def cost(way: _Way) -> float:
        moves = list(zip(operands, now, way.operands, strict=True))
        moved = sum(_local_bytes(x) * _traffic(old, new, parts) for x, old, new in moves if not x.is_at_hand)
        is_natural = all(old in (new, REPLICATE) for _, old, new in moves)
        return -1 if is_natural else moved + 2 * nbytes / _ranks(operands, k) * way.result.is_partial()

    return min(ways, key=cost)


def _splitting(rule: Rule, label: int) -> _Way:
    def placement(labels: Labels) -> Placement:
        return Shard(labels.index(label)) if label in labels else REPLICATE

    return _Way([*map(placement, rule.labels)], Partial(rule.reduction) if label < 0 else Shard(label), label)


def _traffic(old: Placement, new: Placement, parts: int) -> float:
    """The bytes that a rank sends, for each that it holds, up to a common factor."""
    if old in (new, REPLICATE):
        return 0
    if old.is_partial():
        return 2 if new == REPLICATE else 1
    return parts if new == REPLICATE else 1


def _local_bytes(x: Operand) -> float:
    return x.nbytes / _ranks([x], None)


def _ranks(operands: Sequence[Operand], without: int | None) -> int:
    """Into how many parts the mesh dims that shard any of the operands split, apart from one dim."""
    count = 1
    for k, parts in enumerate(operands[0].spread.mesh.shape):
        if k != without and any(x.spread.placements[k].is_shard() for x in operands):
            count *= parts
    return count


def _grain(rule: Rule, operands: Sequence[Operand], label: int | None) -> Dim:
    """That of the largest operand which is sharded along the label."""
    found = [
        (x.nbytes, x.spread.grains[labels.index(label)])
        for x, labels in zip(operands, rule.labels, strict=True)
        if label is not None and label in labels and x.spread.splitters(labels.index(label))
    ]
    return max(found, key=lambda pair: pair[0])[1] if found else dims.ONE
