"""torch's parameters as constants, for passes that compute on weights."""

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Generic, TypeVar

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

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
        self._built: dict[tuple[int, ...], tuple[object, T]] = {}
        self._lock = threading.Lock()
        _watchers().add(self)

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

    def outdate(self, optimizer: torch.optim.Optimizer) -> None:
        stepped = {id(x) for group in optimizer.param_groups for x in group["params"]}
        for owners, (_, built) in self._built.copy().items():
            if not stepped.isdisjoint(owners):
                self._built[owners] = None, built

    def _keys(self, arrays: Sequence[Any]) -> tuple[tuple[int, ...], object]:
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


@cache
def _watchers() -> "weakref.WeakSet[Frozen[Any]]":
    """They hear of each step of an optimizer. A fused one writes to parameters and leaves their versions."""
    watchers = weakref.WeakSet[Frozen[Any]]()

    def after_step(optimizer: torch.optim.Optimizer, *arguments: Any) -> None:
        if not torch.compiler.is_compiling():  # A compiled step does count its writes.
            for frozen in list(watchers):
                frozen.outdate(optimizer)

    register_optimizer_step_post_hook(after_step)
    return watchers
