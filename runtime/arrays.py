"""The kinds of array that compiled functions take, and give back.

torch, CuPy and PyCUDA are never imported for their own sake: a caller who passes one of their arrays has
loaded the library already.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..shapes.dtypes import BFLOAT16, COMPUTABLE, FLOAT64, INT64, ORDERED, Array, DType
from ..shapes.errors import InputError
from ..shapes.placed import Placed, part_of
from ..shapes.signature import ALIGNMENT, Argument
from .cuda import gpu_holding
from .device_array import DeviceArray
from .pool import Pool


class Kind(ABC):
    """How to read the arrays of one library, and how to make them."""

    name: str

    @abstractmethod
    def key(self, array: Any) -> Hashable:
        """Equal only for arrays that `describe` and `gpu` treat alike. Every call pays for this."""

    @abstractmethod
    def describe(self, array: Any) -> Argument:
        """The array's layout. For one on the host, it is also that of `to_host(array)`."""

    @abstractmethod
    def to_host(self, array: Any) -> Array:
        """The same elements in NumPy, without a copy where possible."""

    def from_host(self, array: Array, gpu: int | None) -> Any:
        """A result of this kind, which may take over the memory of `array`."""
        return array

    def gpu(self, array: Any) -> int | None:
        """The index of the GPU whose kernels can read the array where it is."""
        return None


class _NumPy(Kind):
    name = "NumPy"

    def key(self, array: Any) -> Hashable:
        array = np.asarray(array)
        if _is_number(array):
            return (array.dtype,)
        return array.dtype, array.shape, array.strides, array.ctypes.data % ALIGNMENT

    def describe(self, array: Any) -> Argument:
        host = self.to_host(array)
        if _is_number(host):
            return Argument(host.dtype, (), (), by_value=True)
        return _strided(host.dtype, host.shape, host.strides, host.ctypes.data)

    def to_host(self, array: Any) -> Array:
        host = np.asarray(array)
        if host.dtype.isnative and _on_element_boundaries(host.dtype, host.strides, host.ctypes.data):
            return host
        return host.astype(host.dtype.newbyteorder("="), order="C")


class _Float(Kind):
    name = "float"

    def key(self, array: float) -> Hashable:
        return self.name

    def describe(self, array: float) -> Argument:
        return Argument(FLOAT64, (), (), by_value=True, weak=True)

    def to_host(self, array: float) -> Array:
        return np.array(array, FLOAT64)


class _Int(Kind):
    name = "int"

    def key(self, array: int) -> Hashable:
        return array

    def describe(self, array: int) -> Argument:
        if not -(2**63) <= array < 2**63:
            raise InputError(f"an integer of {array.bit_length()} bits does not fit in int64")
        return Argument(INT64, (), (), by_value=True, integer=int(array), weak=True)

    def to_host(self, array: int) -> Array:
        return np.array(array, INT64)


class _Torch(Kind):
    name = "torch"

    def key(self, array: Any) -> Hashable:
        try:
            phase, is_lazy = array.data_ptr() % ALIGNMENT, array.is_neg() or array.is_conj()
            return array.dtype, array.shape, array.stride(), phase, array.device, is_lazy
        except RuntimeError as error:
            raise InputError(f"only dense torch tensors can be passed: {error}") from error

    def describe(self, array: Any) -> Argument:
        if array.device.type not in ("cpu", "cuda"):
            raise InputError(f"a torch tensor is on {array.device}, not on the CPU or a CUDA device")
        if array.is_neg():
            raise InputError("a torch tensor is negated lazily; pass tensor.resolve_neg()")
        if array.is_conj():
            raise InputError("a torch tensor is conjugated lazily; pass tensor.resolve_conj()")
        dtype = _DTYPE_NAMED.get(str(array.dtype).removeprefix("torch."))
        if dtype is None:
            raise InputError(f"tensors of {array.dtype} are not supported")
        if not array.ndim and not array.is_cuda and dtype in ORDERED:
            return Argument(dtype, (), (), by_value=True)
        strides = [stride * dtype.itemsize for stride in array.stride()]
        return _strided(dtype, array.shape, strides, array.data_ptr())

    def to_host(self, array: Any) -> Array:
        import torch

        tensor = array.detach().cpu()
        if tensor.dtype == torch.bfloat16:  # torch does not know NumPy's form of it.
            return np.asarray(tensor.view(torch.int16).numpy()).view(BFLOAT16)
        return np.asarray(tensor.numpy())

    def from_host(self, array: Array, gpu: int | None) -> Any:
        import torch

        if array.dtype == BFLOAT16:
            tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        else:
            tensor = torch.from_numpy(array.view(array.dtype.name))  # By name: torch refuses `ulonglong`.
        return tensor if gpu is None else tensor.cuda(gpu)

    def gpu(self, array: Any) -> int | None:
        return int(array.device.index) if array.is_cuda else None


class _CuPy(Kind):
    name = "CuPy"

    def key(self, array: Any) -> Hashable:
        data = array.data
        return self.name, array.dtype, array.shape, array.strides, data.ptr % ALIGNMENT, data.device_id

    def describe(self, array: Any) -> Argument:
        return _strided(array.dtype, array.shape, array.strides, array.data.ptr)

    def to_host(self, array: Any) -> Array:
        return np.asarray(array.get())

    def from_host(self, array: Array, gpu: int | None) -> Any:
        import cupy

        with cupy.cuda.Device(gpu):
            return cupy.asarray(array)

    def gpu(self, array: Any) -> int | None:
        return int(array.data.device_id)


class _PyCuda(Kind):
    name = "PyCUDA"

    def key(self, array: Any) -> Hashable:
        phase = pycuda_address(array) % ALIGNMENT
        return self.name, array.dtype, array.shape, array.strides, phase, self.gpu(array)

    def describe(self, array: Any) -> Argument:
        if self.gpu(array) is None:
            return Argument.contiguous(array.dtype, array.shape)
        return _strided(array.dtype, array.shape, array.strides, pycuda_address(array))

    def to_host(self, array: Any) -> Array:
        return np.array(array.get(), order="C")

    def from_host(self, array: Array, gpu: int | None) -> Any:
        from pycuda import gpuarray

        return gpuarray.to_gpu(array)

    def gpu(self, array: Any) -> int | None:
        # Kernels cannot read another context, such as `pycuda.autoinit`'s: its arrays go through the host.
        return gpu_holding(pycuda_address(array)) if array.size else None


class _Resident(Kind):
    name = "dimfuse"

    def key(self, array: DeviceArray) -> Hashable:
        return self.name, array.dtype, array.shape, array.strides, array.memory.pool

    def describe(self, array: DeviceArray) -> Argument:
        return _strided(array.dtype, array.shape, array.strides, array.address)

    def to_host(self, array: DeviceArray) -> Array:
        return array.numpy()

    def gpu(self, array: DeviceArray) -> int | None:
        return array.memory.pool.gpu


class _Distributed(Kind):
    name = "distributed"

    def key(self, array: Any) -> Hashable:
        part = part_of(array)
        return part.sharding, part.shape, part.is_whole, _KINDS[type(part.stored)].key(part.stored)

    def describe(self, array: Any) -> Argument:
        return Argument.contiguous(array.dtype, array.shape)._replace(sharding=part_of(array).sharding)

    def to_host(self, array: Any) -> Array:
        return np.asarray(array)


NUMPY, FLOAT, INT, TORCH, CUPY, PYCUDA = _NumPy(), _Float(), _Int(), _Torch(), _CuPy(), _PyCuda()
RESIDENT = _Resident()

_DTYPE_NAMED = {dtype.name: dtype for dtype in COMPUTABLE}
_CLASSES = (  # In order: NumPy's float64 is a float, and a bool is an int.
    ("numpy.ma", "MaskedArray", None),  # Its mask would be ignored.
    ("numpy", "ndarray", NUMPY),
    ("numpy", "generic", NUMPY),
    ("builtins", "bool", NUMPY),
    ("builtins", "float", FLOAT),
    ("builtins", "int", INT),
    (DeviceArray.__module__, "DeviceArray", RESIDENT),
    (Placed.__module__, "Placed", _Distributed()),
    ("torch", "Tensor", TORCH),
    ("cupy", "ndarray", CUPY),
    ("pycuda.gpuarray", "GPUArray", PYCUDA),
)


class _KindsByClass(dict[type, Kind]):
    def __missing__(self, cls: type) -> Kind:
        kind = _find_kind(cls)
        if kind is None:
            raise InputError(f"expected a NumPy, torch, CuPy or PyCUDA array or a number, got {cls.__name__}")
        return self.setdefault(cls, kind)


_KINDS = _KindsByClass()


def signature(arrays: Sequence[Any]) -> Hashable:
    """Equal only for calls that can share a runner."""
    return tuple([_KINDS[type(array)].key(array) for array in arrays])


def is_array(x: object) -> bool:
    """Whether `x` is an array or a NumPy scalar. Python's own numbers are not."""
    cls = type(x)
    return cls is not bool and (_KINDS.get(cls) or _find_kind(cls)) not in (None, FLOAT, INT)


def describe(array: Any) -> Argument:
    """All about an array or a Python number that decides how a call runs."""
    return _KINDS[type(array)].describe(array)


def to_host(array: Any) -> Array:
    """Any argument as a NumPy array, without a copy where possible."""
    return _KINDS[type(array)].to_host(array)


def pycuda_address(array: Any) -> int:
    return 0 if array.gpudata is None else int(array.gpudata)


class Home(NamedTuple):
    """Where a call's results belong."""

    kind: Kind
    gpu: int | None
    pool: Pool | None = None  # For a `DeviceArray`, on a GPU or on a plug-in's device.

    @property
    def is_host(self) -> bool:
        return self.gpu is None and self.pool is None

    def receive(self, array: Array) -> Any:
        return self.pool.copy_of(array) if self.pool else self.kind.from_host(array, self.gpu)

    def __str__(self) -> str:
        place = self.pool.label if self.pool else "the CPU" if self.gpu is None else f"cuda:{self.gpu}"
        return f"{self.kind.name} on {place}"


def home_of(array: Any) -> Home:
    kind = _KINDS[type(array)]
    return Home(kind, kind.gpu(array), array.memory.pool if kind is RESIDENT else None)


def common_home(arrays: Sequence[Any]) -> Home:
    """That of the arrays on a GPU, if any; else of the first that is not NumPy's; else NumPy.

    A `DeviceArray` counts as NumPy's: a result stays on the device only where that was asked for.
    """
    homes = [home for home in map(home_of, arrays) if home.kind not in (NUMPY, FLOAT, INT)]
    on_gpus = list(dict.fromkeys(home for home in homes if home.gpu is not None))
    if len(on_gpus) > 1:  # Each library has a stream of its own, and nothing orders the two.
        raise InputError(f"GPU arguments must share a library and a GPU; got {on_gpus[0]} and {on_gpus[1]}")
    return next((home for home in on_gpus + homes if home.kind is not RESIDENT), Home(NUMPY, None))


def _find_kind(cls: type) -> Kind | None:
    for module, name, kind in _CLASSES:
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return kind
    return None


def _is_number(array: Array) -> bool:
    """Whether it travels by value, which a complex number is too long for."""
    return not array.ndim and array.dtype.newbyteorder("=") in ORDERED


def _on_element_boundaries(dtype: DType, byte_strides: Sequence[int], address: int) -> bool:
    return dtype not in COMPUTABLE or not any(bytes_ % dtype.itemsize for bytes_ in (address, *byte_strides))


def _strided(dtype: DType, shape: Sequence[int], byte_strides: Sequence[int], address: int) -> Argument:
    if not _on_element_boundaries(dtype, byte_strides, address):
        raise InputError(f"an array of {dtype.name} is not aligned to its {dtype.itemsize}-byte elements")
    strides = tuple(int(stride) // max(dtype.itemsize, 1) for stride in byte_strides)
    return Argument(dtype, tuple(map(int, shape)), strides, address % ALIGNMENT)
