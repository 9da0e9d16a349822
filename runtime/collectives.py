"""The collectives that a mesh needs. torch.distributed provides them, and so may a device plug-in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, TypeVar

Reduction: TypeAlias = Literal["sum", "prod", "max", "min"]
A_contra = TypeVar("A_contra", contravariant=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """Ranks that communicate, as one of them sees it. They may be processes or threads."""

    rank: int
    size: int
    exchange: Callable[[bytes], list[bytes]]
    """Every rank gives a few bytes, and gets those of all by rank. It is for setting up a connection."""


class Collectives(Protocol[A_contra]):
    """One rank's end of a group. Ranks are numbered within the group, and make the same calls in order.

    Arrays are dense and row-major, of one dtype, and only their flat order matters. A *piece* is one of
    `size` equal runs of an array. `target` shares no memory with `source`, which stays as it is.
    """

    def all_reduce(self, target: A_contra, source: A_contra, reduction: Reduction) -> None:
        """`target` is the elementwise reduction of all the sources."""

    def all_gather(self, target: A_contra, source: A_contra) -> None:
        """Piece `k` of `target` is the source of rank `k`."""

    def reduce_scatter(self, target: A_contra, source: A_contra, reduction: Reduction) -> None:
        """The target of rank `k` is the reduction of piece `k` of all the sources."""

    def all_to_all(self, target: A_contra, source: A_contra) -> None:
        """Piece `j` of the target of rank `k` is piece `k` of the source of rank `j`."""

    def broadcast(self, array: A_contra, root: int) -> None:
        """Overwrite `array` with that of the rank `root`."""

    def send(self, source: A_contra, peer: int) -> None:
        """It may wait for the peer's `receive`. Messages between two ranks keep their order."""

    def receive(self, target: A_contra, peer: int) -> None: ...

    def close(self) -> None:
        """No call follows."""
