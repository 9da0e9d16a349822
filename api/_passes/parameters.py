"""torch's parameters as constants, for passes that compute on weights."""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import torch

from dimfuse.lowering.rewriting import Pass, apply_all
from dimfuse.runtime.arrays import to_host
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.graph import Graph

T = TypeVar("T")


class Frozen(Generic[T]):
    """Applies `passes` when a call shows the parameters, and again if one that they read has changed.

    Dynamo gives all modules of one class the same graph, so there is a result for each set of parameters.
    """

    def __init__(self, graph: Graph, passes: Sequence[Pass], build: Callable[[Graph], T]) -> None:
        self._graph, self._passes, self._build = graph, passes, build
        self._read: list[int] = []  # The positions of the inputs that the passes have looked at.
        self._built: dict[Hashable, tuple[object, T]] = {}
        self._lock = threading.Lock()

    def __call__(self, arrays: Sequence[Any]) -> T:
        owners, state = self._keys(arrays)
        found = self._built.get(owners)
        if found and found[0] == state:
            return found[1]
        with self._lock:
            built = self._build(apply_all(self._passes, self._graph, self._known(arrays)))
            owners, state = self._keys(arrays)
            if owners not in self._built:
                for position in self._read:
                    weakref.finalize(arrays[position], self._built.pop, owners, None)
            self._built[owners] = state, built
        return built

    def _keys(self, arrays: Sequence[Any]) -> tuple[Hashable, object]:
        read = [arrays[position] for position in self._read]
        return tuple(map(id, read)), [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in read]

    def _known(self, arrays: Sequence[Any]) -> dict[Any, Callable[[], Array]]:
        def load(position: int) -> Array:
            if position not in self._read:
                self._read = [*self._read, position]
            return to_host(arrays[position])

        return {
            value: partial(load, position)
            for position, (value, x) in enumerate(zip(self._graph.inputs, arrays, strict=True))
            if isinstance(x, torch.nn.Parameter) and value.type.size.is_Integer
        }
