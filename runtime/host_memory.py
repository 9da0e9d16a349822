"""The host's memory by address, as the primitives of a device take it."""

import ctypes
import math

import numpy as np

from ..shapes.dtypes import Array, DType

_malloc, _free = ctypes.pythonapi["PyMem_RawMalloc"], ctypes.pythonapi["PyMem_RawFree"]
_malloc.argtypes, _malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
_free.argtypes, _free.restype = [ctypes.c_void_p], None
_view = ctypes.pythonapi["PyMemoryView_FromMemory"]
_view.argtypes, _view.restype = [ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int], ctypes.py_object
_WRITABLE = 0x200  # PyBUF_WRITE.


def allocate(nbytes: int) -> int:
    if not (address := _malloc(nbytes)):
        raise MemoryError(f"cannot allocate {nbytes} bytes")
    return int(address)


def free(address: int) -> None:
    _free(address)


def array_at(address: int, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A row-major view, which does not keep the memory alive."""
    memory = _view(address, math.prod(shape) * dtype.itemsize, _WRITABLE)
    return np.ndarray(shape, dtype, memory)


def empty_on_host(dtype: DType, shape: tuple[int, ...], byte_strides: tuple[int, ...]) -> Array:
    """An array of a dense layout."""
    return np.empty(shape, dtype) if 0 in shape else np.ndarray(shape, dtype, strides=byte_strides)
