"""How a tensor lies on a mesh: one placement for each dim of the mesh."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from . import dims
from .dims import Dim
from .dtypes import INEXACT, ORDERED, SUMMABLE, DType
from .errors import InputError
from .mesh import ProcessMesh

Size = TypeVar("Size", int, Dim)

REDUCTIONS = {"sum": SUMMABLE, "avg": INEXACT, "prod": SUMMABLE, "max": ORDERED, "min": ORDERED}
"""With the types that each takes."""


@dataclass(frozen=True, slots=True)
class Placement:
    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicated(self) -> bool:
        return isinstance(self, Replicate)

    def is_partial(self) -> bool:
        return isinstance(self, Partial)


@dataclass(frozen=True, slots=True)
class Replicate(Placement):
    """The ranks along a mesh dim hold the same elements."""


@dataclass(frozen=True, slots=True, repr=False)
class Shard(Placement):
    """The ranks along a mesh dim split the axis `dim`, and take ``ceil(size / ranks)`` while it lasts."""

    dim: int

    def __post_init__(self) -> None:
        if isinstance(self.dim, bool) or not hasattr(self.dim, "__index__"):
            raise InputError(f"Shard takes the number of an axis, got {self.dim!r}")
        object.__setattr__(self, "dim", operator.index(self.dim))

    def get_dim(self) -> int:
        return self.dim

    def __repr__(self) -> str:
        return f"Shard({self.dim})"


@dataclass(frozen=True, slots=True, repr=False)
class Partial(Placement):
    """The tensor is the elementwise sum, or another reduction, of what the ranks along a mesh dim hold."""

    reduce_type: str = "sum"

    def __post_init__(self) -> None:
        if not isinstance(self.reduce_type, str) or self.reduce_type not in REDUCTIONS:
            raise InputError(f"Partial takes one of {', '.join(REDUCTIONS)}, got {self.reduce_type!r}")

    def __repr__(self) -> str:
        return "Partial()" if self.reduce_type == "sum" else f"Partial({self.reduce_type!r})"


REPLICATE = Replicate()


@dataclass(frozen=True, slots=True)
class Sharding:
    """An axis that several mesh dims shard is split by the first, and each of its parts by the next."""

    mesh: ProcessMesh
    placements: tuple[Placement, ...]

    def __eq__(self, other: object) -> bool:
        """The names of the mesh's dims count here, so that a cache gives back those that it was asked for."""
        if not isinstance(other, Sharding):
            return NotImplemented
        is_same = self.mesh is other.mesh or (
            self.mesh == other.mesh and self.mesh.dim_names == other.mesh.dim_names
        )
        return is_same and self.placements == other.placements

    def __hash__(self) -> int:
        return hash((self.mesh, self.placements))

    @staticmethod
    def checked(mesh: ProcessMesh, placements: Sequence[Placement], dtype: DType, rank: int) -> "Sharding":
        """For a tensor with `rank` axes. Mesh dims that are left out at the end replicate."""
        if not isinstance(mesh, ProcessMesh):
            raise InputError(f"the mesh must be a ProcessMesh, got {mesh!r:.80}")
        if not isinstance(placements, list | tuple) or not all(isinstance(x, Placement) for x in placements):
            raise InputError(f"placements must be a list, as [Shard(0), Replicate()], got {placements!r:.80}")
        if len(placements) > mesh.ndim:
            raise InputError(f"{mesh} takes a placement for each of its dims, got {list(placements)}")
        if len({x for x in placements if isinstance(x, Partial)}) > 1:
            raise InputError(f"the reductions of {list(placements)} must be of one kind")
        for x in placements:
            if isinstance(x, Shard) and not -rank <= x.dim < rank:
                raise InputError(f"{x} is out of range for an array with {rank} axes")
            if isinstance(x, Partial) and dtype not in REDUCTIONS[x.reduce_type]:
                raise InputError(f"an array of {dtype.name} cannot be {x}")
        plain = [Shard(x.dim % rank) if isinstance(x, Shard) else x for x in placements]
        return Sharding(mesh, (*plain, *[REPLICATE] * (mesh.ndim - len(plain))))

    @staticmethod
    def replicated(mesh: ProcessMesh) -> "Sharding":
        return Sharding(mesh, (REPLICATE,) * mesh.ndim)

    @property
    def reduction(self) -> str | None:
        """That of its Partial placements."""
        return next((x.reduce_type for x in self.placements if isinstance(x, Partial)), None)

    def splitters(self, axis: int) -> tuple[int, ...]:
        """The mesh dims that shard an axis."""
        return tuple(k for k, x in enumerate(self.placements) if x.is_shard(axis))

    def local_shape(self, shape: Sequence[Size], rank: int) -> tuple[Size, ...]:
        """The shape of the part that a rank holds, in numbers or in formulas."""
        return tuple(span(size, self.mesh, self.splitters(axis), rank)[1] for axis, size in enumerate(shape))

    def key(self, shape: Sequence[int], rank: int) -> tuple[Any, ...]:
        """The index that gives a rank's part of the whole array."""
        spans = (span(size, self.mesh, self.splitters(axis), rank) for axis, size in enumerate(shape))
        return *(slice(start, start + length) for start, length in spans), ...

    def __str__(self) -> str:
        return str(list(self.placements))


def span(size: Size, mesh: ProcessMesh, splitters: Sequence[int], rank: int) -> tuple[Size, Size]:
    """The start and the length of a rank's part of an axis that the mesh dims `splitters` shard."""
    least: Any = min if isinstance(size, int) else dims.minimum
    start, length, place = 0 * size, size, mesh.coordinates(rank)
    for k in splitters:
        most = chunk(length, mesh.get_dim_size(k))
        before = least(place[k] * most, length) if place[k] else 0
        start, length = start + before, least(most, length - before)
    return start, length


def chunk(size: Size, parts: int) -> Size:
    """The length of the first part."""
    return -(-size // parts) if isinstance(size, int) else dims.ceildiv(size, parts)
