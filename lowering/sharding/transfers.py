"""What one rank sends and receives in a collective. Running it and predicting its bytes both start here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol

from ...shapes import dims
from ...shapes.graph import Node, Value
from ...shapes.placements import Sharding, span
from .routes import Kind, Move


class Message(NamedTuple):
    sender: int
    receiver: int
    key: tuple[slice, ...]  # Into the local part of the rank that asked.


class _Boxes(NamedTuple):
    """The parts of all ranks of a mesh, in its order."""

    ranks: NDArray[np.int64]
    low: NDArray[np.int64]
    high: NDArray[np.int64]
    copy: NDArray[np.int64]  # Ranks with the same number hold the whole tensor between them.


@dataclass(frozen=True, slots=True)
class Transfer:
    move: Move
    whole: Value
    why: str

    def group(self, rank: int) -> tuple[int, ...]:
        """The ranks that take part with this one, in the order of their pieces."""
        source, target, along = self.move.source.mesh, self.move.target.mesh, self.move.along
        if self.move.kind is Kind.SEND_RECEIVE:
            return tuple(sorted({*source.process_ids, *target.process_ids}))
        key = tuple(slice(None) if k in along else x for k, x in enumerate(source.coordinates(rank)))
        return tuple(source.mesh[key].ravel().tolist())

    def messages(self, rank: int, sizes: Mapping[Symbol, int]) -> tuple[list[Message], list[Message]]:
        """What a rank sends, and what it receives. What it keeps is in both."""
        source, target = self._boxes(sizes)
        sent = [Message(rank, peer, key) for peer, key in _overlaps(source, rank, target)]
        return sent, [Message(peer, rank, key) for peer, key in _overlaps(target, rank, source)]

    def _boxes(self, sizes: Mapping[Symbol, int]) -> tuple[_Boxes, _Boxes]:
        def numbers(formulas: tuple[dims.Dim, ...]) -> tuple[int, ...]:
            return tuple(dims.evaluate(x, sizes) for x in formulas)

        source, target = self.move.source, self.move.target
        shape = numbers(self.whole.shape)
        return _paired(
            source.sharding, numbers(source.grains), target.sharding, numbers(target.grains), shape
        )


def bytes_sent(node: Node, rank: int, sizes: Mapping[Symbol, int]) -> int:
    """By the algorithms that send least, such as rings. `sizes` has the local ones too."""
    transfer: Transfer = node.attributes["transfer"]
    move, itemsize = transfer.move, transfer.whole.dtype.itemsize
    if move.kind is Kind.SEND_RECEIVE:
        source, target = transfer._boxes(sizes)
        peers, low, high = _intersections(source, rank, target)
        return int((high - low)[peers != rank].prod(axis=1).sum()) * itemsize
    parts = move.parts
    nbytes = dims.evaluate(node.inputs[0].type.size, sizes) * itemsize
    if move.kind is Kind.ALL_GATHER:
        return (parts - 1) * nbytes
    return (2 if move.kind is Kind.ALL_REDUCE else 1) * (parts - 1) * nbytes // parts


@lru_cache(maxsize=256)
def _paired(
    source: Sharding,
    source_grains: tuple[int, ...],
    target: Sharding,
    target_grains: tuple[int, ...],
    shape: tuple[int, ...],
) -> tuple[_Boxes, _Boxes]:
    """A rank reads from the copy that it is part of itself. Those from outside share the copies evenly."""
    mesh = source.mesh
    repeats = [k for k, x in enumerate(source.placements) if not x.is_shard()]
    numbers: dict[tuple[int, ...], int] = {}
    copies = {
        rank: numbers.setdefault(tuple(mesh.coordinates(rank)[k] for k in repeats), len(numbers))
        for rank in mesh.process_ids
    }
    read = [copies.get(rank, place % len(numbers)) for place, rank in enumerate(target.mesh.process_ids)]
    return _boxes(source, source_grains, shape, [*copies.values()]), _boxes(
        target, target_grains, shape, read
    )


def _boxes(sharding: Sharding, grains: tuple[int, ...], shape: tuple[int, ...], copies: list[int]) -> _Boxes:
    ranks = sharding.mesh.process_ids
    axes = [
        (size // grain, sharding.splitters(k))
        for k, (size, grain) in enumerate(zip(shape, grains, strict=True))
    ]
    spans = [[span(count, sharding.mesh, splitters, rank) for count, splitters in axes] for rank in ranks]
    table = np.array(spans, np.int64).reshape(len(ranks), len(shape), 2) * np.array(grains, np.int64)[:, None]
    return _Boxes(np.array(ranks), table[..., 0], table.sum(-1), np.array(copies))


def _intersections(ours: _Boxes, rank: int, theirs: _Boxes) -> tuple[NDArray[np.int64], ...]:
    """The peers whose parts meet that of a rank, and where in the rank's own part they do."""
    places = np.flatnonzero(ours.ranks == rank)
    if not places.size:
        return theirs.ranks[:0], theirs.low[:0], theirs.high[:0]
    start, stop, copy = ours.low[places[0]], ours.high[places[0]], ours.copy[places[0]]
    low, high = np.maximum(theirs.low, start) - start, np.minimum(theirs.high, stop) - start
    meets = (theirs.copy == copy) & (low < high).all(axis=1)
    return theirs.ranks[meets], low[meets], high[meets]


def _overlaps(ours: _Boxes, rank: int, theirs: _Boxes) -> list[tuple[int, tuple[slice, ...]]]:
    found = zip(*(x.tolist() for x in _intersections(ours, rank, theirs)), strict=True)
    return [(peer, tuple(map(slice, low, high))) for peer, low, high in found]
