"""Runs graphs on one GPU, as fused kernels and cuBLAS calls."""

import atexit
import contextlib
import threading
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ...codegen.plan import KernelSource, KernelStep, Plan, Step
from ...shapes.errors import DeviceError, InputError
from ...shapes.signature import Argument
from ..arrays import RESIDENT, Home, common_home, describe, home_of
from ..constants import Constants
from ..device import Call, Runner
from ..parameters import pack_value
from ..pinned import PinnedBuffers
from ..pool import OutOfMemoryError
from .addresses import fault_slots, output_slots
from .blas import Blas, Product
from .context import DEFAULT_STREAM, THREAD_STREAM
from .faults import Faults, earlier
from .flights import HostRunner
from .graphs import Action, GraphCache, graphs_are_on
from .kernels import Kernels
from .libraries import Library, library_for, own_library
from .memory import GpuPool
from .replay import is_launch_bound
from .runner import PlanRunner, Reader, Steps, Uploading
from .staging import DeviceToHost, HostToDevice, layout_on_gpu
from .stream_plans import Stream

if TYPE_CHECKING:
    from .device import CudaDevice


class _Signature(NamedTuple):
    arguments: Sequence[Argument]
    sources: Sequence[Home]
    home: Home
    kept: frozenset[int]

    def hosted(self) -> dict[int, Argument]:
        """The arrays that must be uploaded, by position."""
        pairs = enumerate(zip(self.arguments, self.sources, strict=True))
        return {
            k: argument for k, (argument, source) in pairs if source.gpu is None and not argument.by_value
        }


class CudaExecutor:
    """Get one from `open_gpu`, so that a process has one pool, and loads each kernel once."""

    def __init__(self, device: "CudaDevice") -> None:
        self.device, self.context = device, device.context
        self.index, self.limits = device.index, device.limits
        self._late_faults = Faults(self.context)  # Of calls that return before their kernels have run.
        self.pool = GpuPool(device, self._late_faults, shed=lambda: self.graphs.clear())
        self.graphs: GraphCache = GraphCache(self.pool)
        self.pinned = PinnedBuffers(device)
        self._kernels = Kernels(self.context, self.limits)
        self._constants: weakref.WeakKeyDictionary[object, Constants] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        atexit.register(self._warn_of_late_fault)

    def resident(self, home: Home) -> Home:
        return Home(RESIDENT, self.index, self.pool) if home.gpu is None else home

    def prepare(self, call: Call) -> Runner:
        signature = _Signature(call.arguments, call.sources, call.home, call.kept)
        hosted = signature.hosted()
        arguments = [layout_on_gpu(arg) if k in hosted else arg for k, arg in enumerate(call.arguments)]
        plan = call.program.planner.plan(arguments, self.limits)
        self._kernels.load(_sources(plan), call.cache_dir)
        with self._lock:
            constants = self._constants.setdefault(call.owner, Constants(self.pool))
        return self._runner(plan, signature, constants)

    def bind(
        self, plan: Plan, arrays: Sequence[Any], *, home: Home | None = None, kept: Iterable[int] = ()
    ) -> Runner:
        """A runner for any plan, which takes arguments of the same kinds and layouts as `arrays`."""
        arguments, sources = [*map(describe, arrays)], [*map(home_of, arrays)]
        signature = _Signature(arguments, sources, home or common_home(arrays), frozenset(kept))
        self.load(_sources(plan))
        return self._runner(plan, signature, Constants(self.pool))

    def bare_steps(self, plan: Plan, arguments: int) -> Steps:
        """For a caller who brings the addresses and the arena."""
        self.load(_sources(plan))
        actions = [self._action(step, plan) for step in plan.steps]
        library = own_library(self.pool, DEFAULT_STREAM)
        return Steps(
            plan, actions, [int] * arguments, library=library, constants=Constants(self.pool), graphs=None
        )

    def load(self, sources: Iterable[KernelSource]) -> None:
        """Compile kernels side by side, and load them, ahead of their first use."""
        self._kernels.load(sources)

    def warm_up(self, cubins: Mapping[KernelSource, bytes], rehearsals: Iterable[Plan]) -> None:
        """Load kernels ahead of their first use, and run plans that have neither inputs nor outputs."""
        self._kernels.add(cubins)
        for plan in rehearsals:
            with contextlib.suppress(OutOfMemoryError):
                self.bind(plan, [])([])
        self.pool.release()

    def synchronize(self) -> None:
        """Wait for all the GPU's work, and raise the faults of every thread's earlier calls."""
        self.context.synchronize()
        if fault := self._late_faults.take_all():
            raise earlier(fault)

    def _warn_of_late_fault(self) -> None:
        """The last call of a program has no later one to report its fault."""
        with contextlib.suppress(DeviceError):
            if fault := self._late_faults.take_all():
                warnings.warn(str(earlier(fault)), RuntimeWarning, stacklevel=1)

    def _runner(self, plan: Plan, signature: _Signature, constants: Constants) -> Runner:
        for gpu in {place.gpu for place in (signature.home, *signature.sources)} - {None, self.index}:
            raise InputError(f"the arguments are on cuda:{gpu}, but the device is cuda:{self.index}")
        if signature.home.gpu is None:
            return self._host_runner(plan, signature, constants)
        library, hosted = library_for(signature.home, self.pool), signature.hosted()
        steps = self._steps(plan, signature, library, constants)
        run = PlanRunner(plan, steps, self.context, self._late_faults)
        return Uploading(run, HostToDevice(hosted, self.pinned), self.pool, library) if hosted else run

    def _host_runner(self, plan: Plan, signature: _Signature, constants: Constants) -> HostRunner:
        hosted, kept = signature.hosted(), signature.kept
        outputs, faults = output_slots(plan), fault_slots(plan)
        # Device arrays belong to the default stream. Without them, threads need not wait for each other.
        shares_arrays = kept or any(source.gpu is not None for source in signature.sources)
        stream = DEFAULT_STREAM if shares_arrays else THREAD_STREAM
        library = own_library(self.pool, stream)
        return HostRunner(
            steps=self._steps(plan, signature, library, constants),
            upload=HostToDevice(hosted, self.pinned, flags=len(faults)),
            download=DeviceToHost(faults, [x for k, x in enumerate(outputs) if k not in kept], self.pinned),
            kept={position: library.maker(outputs[position]) for position in sorted(kept)},
            home=signature.home,
            streams={Stream.COMPUTE: stream, **self._copy_streams},
            pool=self.pool,
            late_faults=self._late_faults,
        )

    def _steps(self, plan: Plan, signature: _Signature, library: Library, constants: Constants) -> Steps:
        readers: list[Reader] = [
            pack_value if argument.by_value else int if source.gpu is None else library.address
            for argument, source in zip(signature.arguments, signature.sources, strict=True)
        ]
        replays = graphs_are_on() and is_launch_bound(plan, signature.arguments, self.limits.cache_bytes)
        actions = [self._action(step, plan) for step in plan.steps]
        graphs = self.graphs if replays else None
        return Steps(plan, actions, readers, library=library, constants=constants, graphs=graphs)

    def _action(self, step: Step, plan: Plan) -> Action:
        if isinstance(step, KernelStep):
            return self._kernels.launch(step)
        assert plan.workspace is not None, "a plan with a product has a workspace"
        return Product(step, self._blas, plan.workspace)

    @cached_property
    def _blas(self) -> Blas:
        return Blas(self.context)

    @cached_property
    def _copy_streams(self) -> dict[Stream, int]:
        return {stream: self.device.create_stream() for stream in (Stream.UPLOADS, Stream.DOWNLOADS)}


def _sources(plan: Plan) -> list[KernelSource]:
    return [step.source for step in plan.steps if isinstance(step, KernelStep)]
