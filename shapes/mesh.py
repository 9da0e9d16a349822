"""A grid of processes."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

MOST_RANKS = 1 << 20


class ProcessMesh:
    """Ranks laid out in a grid: ``ProcessMesh([[0, 1], [2, 3]], dim_names=["dp", "mp"])``.

    It only describes them. It starts nothing, and may be larger than any machine at hand.
    """

    __slots__ = ("_hash", "_names", "_places", "_ranks", "_shape")

    def __init__(
        self,
        mesh: ArrayLike | None = None,
        dim_names: Sequence[str] | None = None,
        shape: Sequence[int] | None = None,
        process_ids: Sequence[int] | None = None,
    ) -> None:
        grid = _grid(mesh, shape, process_ids)
        self._shape: tuple[int, ...] = grid.shape
        self._ranks: tuple[int, ...] = tuple(grid.ravel().tolist())
        self._places = {rank: place for place, rank in enumerate(self._ranks)}
        if len(self._places) < grid.size or grid.min() < 0:
            raise InputError(f"the ranks of a mesh must differ, and not be negative: got {_brief(grid)}")
        self._names = tuple(f"d{k}" for k in range(grid.ndim)) if dim_names is None else tuple(dim_names)
        is_text = not isinstance(dim_names, str) and all(isinstance(name, str) for name in self._names)
        if not is_text or not len(set(self._names)) == len(self._names) == grid.ndim:
            raise InputError(f"dim_names must be a list of {grid.ndim} different names, got {dim_names!r}")
        self._hash = hash((self._shape, self._ranks))

    @property
    def shape(self) -> list[int]:
        return list(self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return len(self._ranks)

    @property
    def process_ids(self) -> list[int]:
        """The ranks, in row-major order."""
        return list(self._ranks)

    @property
    def dim_names(self) -> list[str]:
        return list(self._names)

    @property
    def mesh(self) -> NDArray[np.int64]:
        return np.array(self._ranks, np.int64).reshape(self._shape)

    def get_dim_size(self, dim: str | int) -> int:
        return self._shape[self._dim(dim)]

    def get_mesh_with_dim(self, dim_name: str, index: int | None = None) -> "ProcessMesh":
        """The same ranks with that dim first; or with `index`, those at one place along it."""
        first = self._dim(dim_name)
        order = [first, *(k for k in range(self.ndim) if k != first)]
        turned = ProcessMesh(self.mesh.transpose(order), [self._names[k] for k in order])
        return turned if index is None else turned[index]

    def coordinates(self, rank: int) -> tuple[int, ...]:
        """Where a rank is along each dim."""
        if rank not in self._places:
            raise InputError(f"rank {rank} is not in {self}")
        place, found = self._places[rank], []
        for size in reversed(self._shape):
            place, coordinate = divmod(place, size)
            found.append(coordinate)
        return tuple(reversed(found))

    def __getitem__(self, key: Any) -> "ProcessMesh":
        """A part of the mesh, by integers and slices."""
        keys = key if isinstance(key, tuple) else (key,)
        names = [name for k, name in enumerate(self._names) if k >= len(keys) or isinstance(keys[k], slice)]
        part = self.mesh[tuple(x if isinstance(x, slice) else operator.index(x) for x in keys)]
        return ProcessMesh(part, names) if names else ProcessMesh([part])

    def __contains__(self, rank: object) -> bool:
        return rank in self._places

    def __eq__(self, other: object) -> bool:
        """Names do not count."""
        if not isinstance(other, ProcessMesh):
            return NotImplemented
        return self is other or (self._shape == other._shape and self._ranks == other._ranks)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"ProcessMesh({_brief(self.mesh)}, dim_names={self.dim_names})"

    def _dim(self, dim: str | int) -> int:
        if dim in self._names:
            return self._names.index(dim)
        if isinstance(dim, int) and -self.ndim <= dim < self.ndim:
            return dim % self.ndim
        raise InputError(f"{self} has no dim {dim!r}")


def _grid(mesh: ArrayLike | None, shape: Sequence[int] | None, ranks: Sequence[int] | None) -> NDArray[Any]:
    if (mesh is None) == (shape is None) or (mesh is not None and ranks is not None):
        raise InputError("a mesh takes either nested lists of ranks, or a shape and its process_ids")
    try:
        if shape is not None and (min(shape) < 1 or math.prod(shape) > MOST_RANKS):
            raise ValueError(f"{list(shape)} is no shape of 1 to {MOST_RANKS} ranks")
        if shape is not None:
            mesh = np.reshape(np.arange(math.prod(shape)) if ranks is None else ranks, shape)
        grid = np.asarray(mesh)
    except (TypeError, ValueError) as error:
        raise InputError(f"the ranks of a mesh must fill a grid: {error}") from None
    if not grid.ndim or not grid.size or grid.dtype.kind not in "iu":
        raise InputError(f"a mesh must be a list of integer ranks, or nested lists of them, got {mesh!r:.80}")
    return grid


def _brief(grid: NDArray[Any]) -> str:
    return str(grid.tolist()) if grid.size <= 16 else f"<{' x '.join(map(str, grid.shape))} ranks>"
