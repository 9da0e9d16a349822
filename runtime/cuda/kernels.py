"""Loads kernels and launches them. PyCUDA cannot launch on another library's stream, so the driver does."""

import ctypes
import struct
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from cuda.bindings import driver

from ...codegen.cache import KernelCache
from ...codegen.compiler import Compiler, compile_kernels, find_compiler
from ...codegen.plan import KernelSource, KernelStep
from ...lowering.limits import PORTABLE_CLUSTER, DeviceLimits
from ..parameters import pack_scalars
from .context import Context, checked, failure

_DEFAULT_SHARED_BYTES = 48 * 1024
_PARAMETER_POINTER, _PARAMETER_SIZE, _END = 1, 2, 0  # CU_LAUNCH_PARAM_*, which are macros.


def load_function(image: bytes, name: str) -> Any:
    """A kernel from a cubin or PTX. It stays loaded in the current context."""
    module = checked(driver.cuModuleLoadData(image), f"load {name}")
    return checked(driver.cuModuleGetFunction(module, name.encode()), f"find {name}")


def allow_resources(function: Any, limits: DeviceLimits, shared_bytes: int, cluster: int) -> None:
    """Opt in to more than the defaults. It is always to the most, since other launches share `function`."""
    names = driver.CUfunction_attribute
    name = names.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
    static = checked(driver.cuFuncGetAttribute(name, function), "read a kernel's attributes")
    if static + shared_bytes > _DEFAULT_SHARED_BYTES:
        name, most = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limits.shared_bytes_per_block
        checked(driver.cuFuncSetAttribute(function, name, most - static), "allow more shared memory")
    if cluster > PORTABLE_CLUSTER:
        name = names.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        checked(driver.cuFuncSetAttribute(function, name, 1), "allow large clusters")


class Kernels:
    """Those that are loaded in one context."""

    def __init__(self, context: Context, limits: DeviceLimits) -> None:
        self._context = context
        self._limits = limits
        self._functions: dict[KernelSource, Any] = {}
        self._lock = threading.Lock()

    @cached_property
    def _compiler(self) -> Compiler:
        return find_compiler()

    def load(self, sources: Sequence[KernelSource]) -> None:
        missing = [source for source in sources if source not in self._functions]
        if not missing:
            return
        cubins = compile_kernels(missing, self._limits.capability, self._compiler, KernelCache())
        with self._lock, self._context:
            for source, cubin in cubins.items():
                if source not in self._functions:
                    self._functions[source] = load_function(cubin, source.name)

    def launch(self, step: KernelStep) -> "Launch":
        """For a kernel that is loaded."""
        function = self._functions[step.source]
        with self._context:
            allow_resources(function, self._limits, step.shared_bytes, step.cluster)
        return Launch(step, function)


class Launch:
    """A step with all but the addresses and the stream filled in. One thread may use it at a time."""

    def __init__(self, step: KernelStep, function: Any) -> None:
        self._step = step
        self._slots = step.slots
        self._function = function
        self._geometry = (*step.grid, *step.block, step.shared_bytes)
        self._config = _cluster_config(step) if step.cluster > 1 else None
        self._pack_addresses = struct.Struct(f"{len(step.slots)}Q").pack_into
        # The driver takes all parameters as one block, through `extra`, and copies it during the launch.
        block = bytes(8 * len(step.slots)) + pack_scalars(step)
        self._parameters = ctypes.create_string_buffer(block, len(block))
        self._size = ctypes.c_size_t(len(block))
        pointer, size = ctypes.addressof(self._parameters), ctypes.addressof(self._size)
        self._extra = (ctypes.c_size_t * 5)(_PARAMETER_POINTER, pointer, _PARAMETER_SIZE, size, _END)
        self._extra_address = ctypes.addressof(self._extra)

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        self._pack_addresses(self._parameters, 0, *[addresses[slot] for slot in self._slots])
        if self._config is None:
            (status,) = driver.cuLaunchKernel(self._function, *self._geometry, stream, 0, self._extra_address)
        else:
            self._config.hStream = stream
            (status,) = driver.cuLaunchKernelEx(self._config, self._function, 0, self._extra_address)
        if status:
            step = self._step
            raise failure(status, f"launch {step.source.name} as {step.grid} blocks of {step.block} threads")


def _cluster_config(step: KernelStep) -> Any:
    attribute = driver.CUlaunchAttribute()
    attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    size = attribute.value.clusterDim
    size.x, size.y, size.z = step.cluster, 1, 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = step.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = step.block
    config.sharedMemBytes = step.shared_bytes
    config.attrs, config.numAttrs = [attribute], 1
    return config
