"""From the arrays of a call to code that is ready to run them."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ..lowering.limits import DeviceLimits
from ..shapes.graph import Graph
from ..shapes.signature import Argument
from .arrays import common_home, describe, home_of, signature
from .device import Call, Device, Program, Runner
from .selection import DeviceChoice

if TYPE_CHECKING:
    from ..codegen.planner import Planner

K = TypeVar("K")
V = TypeVar("V")


class Dispatcher:
    """Runs one compiled function. A signature that was seen lately costs one dictionary look-up.

    `select` names the graph for a new signature. At most `capacity` signatures and graphs are remembered;
    the oldest goes first, so that a hit has nothing to update and takes no lock.
    """

    def __init__(
        self,
        select: Callable[[Sequence[Argument]], Graph],
        device: str | Device | None = None,
        *,
        capacity: int = 1024,
    ) -> None:
        self._select = select
        self._choice = DeviceChoice(device)
        self._capacity = capacity
        self._ready: dict[Hashable, tuple[Graph, Runner]] = {}
        self._programs: dict[Graph, Program] = {}
        self._lock = threading.RLock()

    def __call__(self, arrays: Sequence[Any]) -> tuple[Graph, list[Any]]:
        """The graph that served the call, and its results, of the kind of array that was given."""
        key = signature(arrays)
        graph, run = self._ready.get(key) or self._prepare(key, arrays)
        return graph, run(arrays)

    def planner(self, graph: Graph) -> "Planner":
        """The planner that calls of `graph` use."""
        with self._lock:
            return self._program(graph).planner

    def needs_kernels(self) -> bool:
        return self._choice.needs_kernels()

    def limits(self) -> DeviceLimits:
        """What kernels are scheduled for: the GPU, or an H100 where there is none."""
        return self._choice.limits()

    def _prepare(self, key: Hashable, arrays: Sequence[Any]) -> tuple[Graph, Runner]:
        with self._lock:
            if ready := self._ready.get(key):  # Another thread was first.
                return ready
            arguments, home = tuple(map(describe, arrays)), common_home(arrays)
            graph = self._select(arguments)
            call = Call(
                program=self._program(graph),
                arguments=arguments,
                sources=tuple(map(home_of, arrays)),
                home=home,
                owner=self,
            )
            run = self._choice.device_for(home).prepare(call)
            return self._remember(self._ready, key, (graph, run))

    def _program(self, graph: Graph) -> Program:
        return self._programs.get(graph) or self._remember(self._programs, graph, Program(graph))

    def _remember(self, cache: dict[K, V], key: K, value: V) -> V:
        cache[key] = value
        if len(cache) > self._capacity:
            del cache[next(iter(cache))]
        return value
