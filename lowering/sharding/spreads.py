"""Placements as propagation needs them, and the sizes that they are decided at."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sympy import Symbol

from ...shapes import dims
from ...shapes.dims import Dim, Facts
from ...shapes.graph import Value
from ...shapes.mesh import ProcessMesh
from ...shapes.placements import REPLICATE, Placement, Shard, Sharding


class Spread(NamedTuple):
    """A sharding in which each axis is split in whole *grains*.

    Merging ``[B, S]``, sharded along `B`, gives an axis that is split in runs of `S`. Unless the split is
    even, `Shard` would cut it elsewhere. With a grain of `S`, the merge moves no data at any size.
    """

    mesh: ProcessMesh
    placements: tuple[Placement, ...]
    grains: tuple[Dim, ...]  # 1 for an axis that is not sharded.

    @staticmethod
    def of(sharding: Sharding, rank: int) -> "Spread":
        return Spread(sharding.mesh, sharding.placements, (dims.ONE,) * rank)

    @staticmethod
    def replicated(mesh: ProcessMesh, rank: int) -> "Spread":
        return Spread.of(Sharding.replicated(mesh), rank)

    @property
    def sharding(self) -> Sharding:
        return Sharding(self.mesh, self.placements)

    @property
    def is_whole(self) -> bool:
        return all(x == REPLICATE for x in self.placements)

    def splitters(self, axis: int) -> tuple[int, ...]:
        return self.sharding.splitters(axis)

    def parts(self, axis: int) -> int:
        return math.prod(map(self.mesh.get_dim_size, self.splitters(axis)))

    def placing(self, mesh_dim: int, placement: Placement, grain: Dim = dims.ONE) -> "Spread":
        """With one placement changed. `grain` is for an axis that it is the first to shard."""
        placements = (*self.placements[:mesh_dim], placement, *self.placements[mesh_dim + 1 :])
        grains = (
            dims.ONE if Shard(axis) not in placements else old if self.splitters(axis) else grain
            for axis, old in enumerate(self.grains)
        )
        return Spread(self.mesh, placements, tuple(grains))

    def with_grain(self, axis: int, grain: Dim) -> "Spread":
        return self._replace(grains=(*self.grains[:axis], grain, *self.grains[axis + 1 :]))

    def resolved(self) -> "Spread":
        """With Replicate in place of each Partial."""
        return self._replace(placements=tuple(REPLICATE if x.is_partial() else x for x in self.placements))


class Sizes(dict[Dim, int]):
    """The value of each formula in one call."""

    def __init__(self, symbols: Mapping[Symbol, int]) -> None:
        super().__init__(symbols)
        self._symbols = symbols

    def __missing__(self, dim: Dim) -> int:
        return self.setdefault(dim, dims.evaluate(dim, self._symbols))

    def shape(self, x: Value) -> tuple[int, ...]:
        return tuple(self[dim] for dim in x.shape)

    def nbytes(self, x: Value) -> int:
        return math.prod(self.shape(x)) * x.dtype.itemsize


def quotient(a: Dim, b: Dim, facts: Facts) -> Dim:
    """Of sizes that divide each other in the calls at hand."""
    a, b = facts.simplify(a), facts.simplify(b)
    exact = dims.exact_quotient(a, b)
    return dims.floordiv(a, b) if exact is None else exact
