"""From the arrays of a call to code that is ready to run them."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..lowering.limits import DeviceLimits
from ..shapes.graph import Graph
from ..shapes.signature import Argument
from .arrays import NUMPY, Home, common_home, describe, home_of, signature
from .device import Call, Device, Program, Runner
from .recent import MOST_SIGNATURES, Recent, capacity_for
from .selection import DeviceChoice

if TYPE_CHECKING:
    from ..codegen.planner import Planner
    from ..lowering.flow import Visit
    from .flow import Flow


class Dispatcher:
    """Runs one compiled function. A signature that was seen lately costs one dictionary look-up.

    `select` names the graph for a new signature, and `sign` gives the signature of a call. At most `capacity`
    signatures and graphs are remembered. The results at the `kept` positions stay on the device.
    """

    def __init__(
        self,
        select: Callable[[Sequence[Argument]], Graph],
        device: str | Device | None = None,
        *,
        capacity: int = MOST_SIGNATURES,
        kept: frozenset[int] = frozenset(),
        sign: Callable[[Sequence[Any]], Hashable] = signature,
        cache_dir: Path | None = None,
    ) -> None:
        self.cache_dir = cache_dir
        self._select, self._kept, self._sign = select, kept, sign
        self._choice = DeviceChoice(device)
        self._ready: Recent[Hashable, tuple[Graph, Runner]] = Recent(capacity)
        self._programs: Recent[Graph, tuple[Program, Flow | None]] = Recent(capacity)
        self._lock = threading.RLock()

    def __call__(self, arrays: Sequence[Any]) -> tuple[Graph, list[Any]]:
        """The graph that served the call, and its results, of the kind of array that was given."""
        key = self._sign(arrays)
        graph, run = self._ready.get(key) or self._prepare(key, arrays)
        return graph, run(arrays)

    def runner(self, arrays: Sequence[Any]) -> Runner:
        """What a call with these arrays would run."""
        key = self._sign(arrays)
        return (self._ready.get(key) or self._prepare(key, arrays))[1]

    def planner(self, graph: Graph) -> "Planner":
        """The planner that calls of `graph`, which has no flow, use."""
        return self._program(graph)[0].planner

    def visits(
        self, graph: Graph, arguments: Sequence[Argument], data_sizes: Mapping[str, int] | None = None
    ) -> list[tuple["Planner", "Visit"]]:
        """The plain graphs that a call would run, each with the planner that calls use: see `visits`."""
        from ..lowering.flow import visits

        program, flow = self._program(graph)
        found = visits(flow.program if flow else graph, arguments, data_sizes or {})
        return [((flow.segments.program(x.graph) if flow else program).planner, x) for x in found]

    def device(self) -> Device:
        """The device for calls whose arrays are on the host."""
        return self._choice.device_for(Home(NUMPY, None))

    def needs_kernels(self) -> bool:
        return self._choice.needs_kernels()

    def limits(self) -> DeviceLimits:
        """What kernels are scheduled for: the GPU, or an H100 where there is none."""
        return self._choice.limits()

    def _prepare(self, key: Hashable, arrays: Sequence[Any]) -> tuple[Graph, Runner]:
        """Only the choice of the graph takes the lock: compiling for one thread should not hold up others."""
        arguments, home = tuple(map(describe, arrays)), common_home(arrays)
        with self._lock:
            graph = self._select(arguments)
            device = self._choice.device_for(home)
        (program, flow), sources = self._program(graph), tuple(map(home_of, arrays))
        call = Call(
            program=program,
            arguments=arguments,
            sources=sources,
            home=home,
            owner=self,
            kept=self._kept,
            cache_dir=self.cache_dir,
        )
        return self._ready.remember(
            key, (graph, flow.prepare(call, device) if flow else device.prepare(call))
        )

    def _program(self, graph: Graph) -> tuple[Program, "Flow | None"]:
        with self._lock:
            if graph not in self._programs:
                self._ready.capacity = min(self._ready.capacity, capacity_for(graph))
                self._programs.remember(graph, (Program(graph), _flow_of(graph)))
            return self._programs[graph]


def _flow_of(graph: Graph) -> "Flow | None":
    if not graph.has_flow:
        return None
    from .flow import Flow

    return Flow(graph)
