"""One GPU, as a device."""

import atexit
import contextlib
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import pycuda.driver

from ...codegen.plan import KernelSource, KernelStep, Plan, Step
from ...shapes.errors import DeviceError, InputError
from ...shapes.signature import Argument
from ..arrays import Home, common_home, describe, home_of
from ..device import Call, Runner
from ..parameters import pack_value
from .blas import Blas, Product
from .context import Context
from .faults import Faults, earlier
from .kernels import Kernels
from .libraries import library_for
from .limits import read_limits
from .memory import Constants, Pool
from .runner import WORKSPACE, Action, PlanRunner
from .staging import Downloading, Uploading, layout_on_gpu

_OLDEST_CAPABILITY = (7, 5)


class CudaDevice:
    """Get one from `open_gpu`, so that a process has one pool, and loads each kernel once."""

    def __init__(self, index: int) -> None:
        self.index = index
        try:
            pycuda.driver.init()
            if index >= (count := pycuda.driver.Device.count()):
                raise DeviceError(f"there is no cuda:{index}; the driver sees {count} GPUs")
            device = pycuda.driver.Device(index)
            if device.compute_capability() < _OLDEST_CAPABILITY:
                raise DeviceError(f"the {device.name()} is too old; kernels need compute capability 7.5")
            self.context = Context(device)
            with self.context:
                self.limits = read_limits(device)
            self._pool = Pool(self.context)
        except pycuda.driver.Error as error:
            raise DeviceError(f"the CUDA driver cannot start ({error})") from error
        self._kernels = Kernels(self.context, self.limits)
        self._constants: weakref.WeakKeyDictionary[object, Constants] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        self._late_faults = Faults(self.context)  # Of calls that return before their kernels have run.
        self._prompt_faults = Faults(self.context)  # Of those that wait for their results.
        self._turn = threading.Lock()
        atexit.register(self._warn_of_late_fault)

    def prepare(self, call: Call) -> Runner:
        hosted = _hosted(call.arguments, call.sources)
        arguments = [layout_on_gpu(arg) if k in hosted else arg for k, arg in enumerate(call.arguments)]
        plan = call.program.planner.plan(arguments, self.limits)
        with self._lock:
            constants = self._constants.setdefault(call.owner, Constants(self.context))
        return self._runner(plan, call.arguments, hosted, call.home, constants)

    def bind(self, plan: Plan, arrays: Sequence[Any]) -> Runner:
        """A runner for any plan, which takes arguments of the same kinds and layouts as `arrays`."""
        arguments = [describe(array) for array in arrays]
        hosted = _hosted(arguments, [home_of(array) for array in arrays])
        return self._runner(plan, arguments, hosted, common_home(arrays), Constants(self.context))

    def load(self, sources: Iterable[KernelSource]) -> None:
        """Compile kernels side by side, and load them, ahead of their first use."""
        self._kernels.load(list(sources))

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

    def _runner(
        self,
        plan: Plan,
        arguments: Sequence[Argument],
        hosted: dict[int, Argument],
        home: Home,
        constants: Constants,
    ) -> Runner:
        if home.gpu not in (None, self.index):
            raise InputError(f"the arguments are on cuda:{home.gpu}, but the device is cuda:{self.index}")
        self.load(step.source for step in plan.steps if isinstance(step, KernelStep))
        library = library_for(home, self._pool)
        readers: list[Callable[[Any], int]] = [
            pack_value if argument.by_value else int if position in hosted else library.address
            for position, argument in enumerate(arguments)
        ]
        queue = PlanRunner(
            plan,
            [self._action(step) for step in plan.steps],
            readers,
            context=self.context,
            library=library,
            constants=constants,
            faults=self._prompt_faults if home.gpu is None else self._late_faults,
            late_faults=self._late_faults,
        )
        run: Runner = Uploading(queue, hosted, self.context, library) if hosted else queue
        if home.gpu is None:
            return Downloading(run, plan, self._prompt_faults, home, self.context, self._turn)
        return run

    def _action(self, step: Step) -> Action:
        if isinstance(step, KernelStep):
            return self._kernels.launch(step)
        return Product(step, self._blas, WORKSPACE)

    @cached_property
    def _blas(self) -> Blas:
        return Blas(self.context)


def _hosted(arguments: Sequence[Argument], sources: Sequence[Home]) -> dict[int, Argument]:
    """The arrays that must be uploaded, by position."""
    pairs = enumerate(zip(arguments, sources, strict=True))
    return {k: argument for k, (argument, source) in pairs if source.gpu is None and not argument.by_value}
