"""From the arrays of a call to code that is ready to run them."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..lowering.limits import DeviceLimits
from ..lowering.sharding.marks import has_placements, without_placements
from ..shapes.graph import Graph
from ..shapes.signature import Argument
from .arrays import NUMPY, Home, common_home, describe, home_of, signature
from .device import Call, DeviceLike, Executor, Program, Runner
from .fallbacks import Fallbacks
from .recent import MOST_SIGNATURES, Recent, capacity_for
from .selection import DeviceChoice

if TYPE_CHECKING:
    from ..codegen.planner import Planner
    from ..lowering.flow import Visit
    from ..lowering.sharding.partition import Partition
    from .distributed.program import Distributed
    from .flow import Flow
    from .plugins.steps import Placement


class Dispatcher:
    """Runs one compiled function. A signature that was seen lately costs one dictionary look-up.

    `select` names the graph for a new signature, and `sign` gives the signature of a call. At most `capacity`
    signatures and graphs are remembered. The results at the `kept` positions stay on the device.
    """

    def __init__(
        self,
        select: Callable[[Sequence[Argument]], Graph],
        device: DeviceLike = None,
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
        self._on_meshes: Recent[Graph, Distributed] = Recent(capacity)
        self._fallbacks = Fallbacks()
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
        return [(program.planner, visit) for program, visit in self._visits(graph, arguments, data_sizes)]

    def placements(
        self, graph: Graph, arguments: Sequence[Argument], data_sizes: Mapping[str, int] | None
    ) -> tuple[str, list["Placement"]] | None:
        """If the device is a plug-in's: its label, and where each op of those graphs would run."""
        if (plugin := self._choice.plugin()) is None:
            return None
        found = self._visits(graph, arguments, data_sizes)
        return plugin.pool.label, [plugin.place(program, visit.arguments) for program, visit in found]

    def partition(self, graph: Graph, arguments: Sequence[Argument]) -> "Partition | None":
        """How a call is split, if it is on a mesh. Its `visits` are then those of each mesh's first rank."""
        distributed = self._distributed(graph, arguments)
        return distributed.partitioner.partition(arguments) if distributed else None

    def device(self) -> Executor:
        """The one for calls whose arrays are on the host."""
        return self._choice.device_for(Home(NUMPY, None))

    def needs_kernels(self) -> bool:
        return self._choice.needs_kernels()

    def limits(self) -> DeviceLimits:
        """What kernels are scheduled for: the GPU, or an H100 where there is none."""
        return self._choice.limits()

    def _visits(
        self, graph: Graph, arguments: Sequence[Argument], data_sizes: Mapping[str, int] | None
    ) -> list[tuple[Program, "Visit"]]:
        from ..lowering.flow import visits

        if partition := self.partition(graph, arguments):
            graph, arguments = partition.local(None).graph, partition.local_arguments(None)
        program, flow = self._program(graph)
        found = visits(flow.program if flow else graph, arguments, data_sizes or {})
        return [(flow.segments.program(x.graph) if flow else program, x) for x in found]

    def _prepare(self, key: Hashable, arrays: Sequence[Any]) -> tuple[Graph, Runner]:
        """Only the choice of the graph takes the lock: compiling for one thread should not hold up others."""
        arguments = tuple(map(describe, arrays))
        with self._lock:
            graph = self._select(arguments)
        if distributed := self._distributed(graph, arguments):
            return self._ready.remember(key, (graph, distributed.runner(arguments, self._runner)))
        home = common_home(arrays)
        with self._lock:
            device = self._choice.device_for(home, tuple(map(home_of, arrays)))
        return self._ready.remember(key, (graph, self._runner(graph, arrays, home, device, self._kept)))

    def _runner(
        self, graph: Graph, arrays: Sequence[Any], home: Home, device: Executor, kept: frozenset[int]
    ) -> Runner:
        program, flow = self._program(graph)
        call = Call(
            program=program,
            arguments=tuple(map(describe, arrays)),
            sources=tuple(map(home_of, arrays)),
            home=home,
            owner=self,
            fallbacks=self._fallbacks,
            kept=kept,
            cache_dir=self.cache_dir,
        )
        runner = flow.prepare(call, device) if flow else device.prepare(call)
        self._fallbacks.warn()
        return runner

    def _program(self, graph: Graph) -> tuple[Program, "Flow | None"]:
        """For one process, to which placements mean nothing."""
        with self._lock:
            if graph not in self._programs:
                self._ready.capacity = min(self._ready.capacity, capacity_for(graph))
                whole = without_placements(graph) if has_placements(graph) else graph
                self._programs.remember(graph, (Program(whole), _flow_of(whole)))
            return self._programs[graph]

    def _distributed(self, graph: Graph, arguments: Sequence[Argument]) -> "Distributed | None":
        if self._program(graph)[0].graph is graph and not any(x.sharding for x in arguments):
            return None
        from .distributed.program import Distributed

        with self._lock:
            found = self._on_meshes.get(graph)
            return found or self._on_meshes.remember(graph, Distributed(graph, self._choice, self._kept))


def _flow_of(graph: Graph) -> "Flow | None":
    if not graph.has_flow:
        return None
    from .flow import Flow

    return Flow(graph)
