"""An array on a mesh, as the layers below the interface see it."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from .dtypes import Array, DType
from .placements import Sharding


class Part(NamedTuple):
    """What one process holds of it. The type and the shape are those of the whole."""

    dtype: DType
    shape: tuple[int, ...]
    sharding: Sharding
    stored: Any  # An ordinary array, which is empty outside the mesh.
    is_whole: bool  # A process on its own stores all of it.


class Placed(ABC):
    """The base of `dimfuse.DistributedArray`, whose operators need the compiler and so cannot stand here."""

    _part: Part

    @abstractmethod
    def numpy(self) -> Array:
        """The whole array."""


def part_of(array: Placed) -> Part:
    return array._part


def stored(array: Any) -> Any:
    """What this process holds of any array."""
    return array._part.stored if isinstance(array, Placed) else array


def distributed_array(part: Part) -> Placed:
    (interface,) = Placed.__subclasses__()
    array = object.__new__(interface)
    array._part = part
    return array
