"""Loads kernels and launches them. PyCUDA cannot launch on another library's stream, so the driver does."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cuda.bindings import driver

from ...codegen.cache import KernelCache
from ...codegen.compiler import Compiler, compile_kernels, find_compiler
from ...codegen.plan import KernelSource, KernelStep
from ...lowering.limits import DeviceLimits
from ..parameters import pack_scalars
from .context import Context, checked, failure

_DEFAULT_SHARED_BYTES = 48 * 1024
_MOST_PARAMETER_BYTES = 32 * 1024
_PARAMETER_POINTER, _PARAMETER_SIZE, _END = 1, 2, 0  # CU_LAUNCH_PARAM_*, which are macros.


class _Parameters(threading.local):
    """The driver takes all of a kernel's parameters as one block, through `extra`, and copies it at once.

    So each thread needs one block for all its launches. It starts with its own size.
    """

    def __init__(self) -> None:
        block = ctypes.create_string_buffer(8 + _MOST_PARAMETER_BYTES)
        start = ctypes.addressof(block)
        self._extra = (ctypes.c_size_t * 5)(_PARAMETER_POINTER, start + 8, _PARAMETER_SIZE, start, _END)
        self.block_and_extra = block, ctypes.addressof(self._extra)


class _Function:
    """A kernel from a cubin. It stays loaded in the current context."""

    def __init__(self, cubin: bytes, name: str) -> None:
        module = checked(driver.cuModuleLoadData(cubin), f"load {name}")
        self.name = name
        self.handle = checked(driver.cuModuleGetFunction(module, name.encode()), f"find {name}")
        attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
        self._static_bytes = checked(driver.cuFuncGetAttribute(attribute, self.handle), f"inspect {name}")
        self.shared_bytes: int = _DEFAULT_SHARED_BYTES - self._static_bytes
        """The most that a launch may ask for."""

    def allow_all_shared_memory(self, limits: DeviceLimits) -> None:
        attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        most = limits.shared_bytes_per_block - self._static_bytes
        checked(driver.cuFuncSetAttribute(self.handle, attribute, most), "allow more shared memory")
        self.shared_bytes = most


class Kernels:
    """Those that are loaded in one context."""

    def __init__(self, context: Context, limits: DeviceLimits) -> None:
        self._context = context
        self._limits = limits
        self._functions: dict[KernelSource, _Function] = {}
        self._parameters = _Parameters()
        self._lock = threading.Lock()

    @cached_property
    def _compiler(self) -> Compiler:
        return find_compiler()

    def load(self, sources: Iterable[KernelSource], cache_dir: Path | None = None) -> None:
        if missing := [source for source in sources if source not in self._functions]:
            self.add(
                compile_kernels(missing, self._limits.capability, self._compiler, KernelCache(cache_dir))
            )

    def add(self, cubins: Mapping[KernelSource, bytes]) -> None:
        with self._lock, self._context:
            for source, cubin in cubins.items():
                if source not in self._functions:
                    self._functions[source] = _Function(cubin, source.name)

    def launch(self, step: KernelStep) -> "Launch":
        """For a kernel that is loaded."""
        function = self._functions[step.source]
        if step.shared_bytes > function.shared_bytes:
            with self._context:
                function.allow_all_shared_memory(self._limits)
        return (ClusterLaunch if step.cluster > 1 else Launch)(step, function, self._parameters)


class Launch:
    """A step with all but the addresses and the stream filled in. A model keeps thousands, so it is small."""

    __slots__ = ("_function", "_geometry", "_layout", "_parameters", "_scalars", "_slots")

    def __init__(self, step: KernelStep, function: _Function, parameters: _Parameters) -> None:
        self._function = function
        self._geometry = (*step.grid, *step.block, step.shared_bytes)
        self._slots, self._scalars = step.slots, pack_scalars(step)
        self._layout = _layout(len(self._slots), len(self._scalars))
        self._parameters = parameters

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        (block, extra), (pack, nbytes) = self._parameters.block_and_extra, self._layout
        pack(block, 0, nbytes, *[addresses[slot] for slot in self._slots], self._scalars)
        (status,) = self._launch(stream, extra)
        if status:
            grid, threads = self._geometry[:3], self._geometry[3:6]
            raise failure(status, f"launch {self._function.name} as {grid} blocks of {threads} threads")

    def _launch(self, stream: int, extra: int) -> Any:
        return driver.cuLaunchKernel(self._function.handle, *self._geometry, stream, 0, extra)


class ClusterLaunch(Launch):
    __slots__ = ("_config", "_lock")

    def __init__(self, step: KernelStep, function: _Function, parameters: _Parameters) -> None:
        super().__init__(step, function, parameters)
        attribute = driver.CUlaunchAttribute()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = attribute.value.clusterDim
        size.x, size.y, size.z = step.cluster, 1, 1
        self._config = config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = step.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = step.block
        config.sharedMemBytes = step.shared_bytes
        config.attrs, config.numAttrs = [attribute], 1
        self._lock = threading.Lock()

    def _launch(self, stream: int, extra: int) -> Any:
        with self._lock:
            self._config.hStream = stream
            return driver.cuLaunchKernelEx(self._config, self._function.handle, 0, extra)


@cache
def _layout(slots: int, scalar_bytes: int) -> tuple[Callable[..., None], int]:
    """What fills a block of parameters, and their size."""
    return struct.Struct(f"Q{slots}Q{scalar_bytes}s").pack_into, 8 * slots + scalar_bytes
