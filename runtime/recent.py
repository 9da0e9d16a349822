"""The bounded caches of compiled functions."""

import threading
from typing import TypeVar

from ..shapes.graph import Graph

K = TypeVar("K")
V = TypeVar("V")

_FEWEST, MOST_SIGNATURES = 128, 1024
_NODES_IN_ALL = 2**19
"""A runner takes some hundred bytes for each node of its graph."""


class Recent(dict[K, V]):
    """The oldest entry goes first, so that a hit has nothing to update and takes no lock."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._lock = threading.Lock()

    def remember(self, key: K, value: V) -> V:
        """`value`, or what another thread has put there meanwhile."""
        with self._lock:
            value = self.setdefault(key, value)
            while len(self) > self.capacity:
                del self[next(iter(self))]
            return value


def capacity_for(graph: Graph) -> int:
    """How many signatures of a graph are worth remembering."""
    return min(max(_NODES_IN_ALL // max(len(graph.nodes), 1), _FEWEST), MOST_SIGNATURES)
