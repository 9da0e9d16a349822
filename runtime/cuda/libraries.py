"""Whose stream a call runs on, and whose memory it takes: the library's that its arguments come from.

Each allocator reuses memory in the order of its current stream, so scratch can be dropped while the kernels
that use it are still queued. All of this is called with the GPU's context current.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ...codegen.plan import OutputSlot
from ..arrays import CUPY, TORCH, Home, pycuda_address
from .memory import Pool


class Library(NamedTuple):
    stream: Callable[[], int]
    address: Callable[[Any], int]
    maker: Callable[[OutputSlot], Callable[[], Any]]  # Given a layout, what allocates an array that has it.
    out_of_memory: tuple[type[Exception], ...] = ()

    def raw_maker(self, nbytes: int) -> Callable[[], Any]:
        return self.maker(OutputSlot(np.dtype(np.uint8), (nbytes,), (1,)))


def library_for(home: Home, pool: Pool) -> Library:
    if home.gpu is None:
        return Library(
            _default_stream, attrgetter("address"), lambda slot: partial(pool.allocate, _nbytes(slot))
        )
    if home.kind is TORCH:
        return _torch(home.gpu)
    return _cupy() if home.kind is CUPY else _pycuda(pool)


def byte_strides(slot: OutputSlot) -> tuple[int, ...]:
    return tuple(stride * slot.dtype.itemsize for stride in slot.strides)


def _torch(index: int) -> Library:
    import torch

    # Inductor's allocator skips torch's dispatcher, but cannot be told which GPU to use.
    quick = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)
    only_gpu = torch.cuda.device_count() == 1

    def maker(slot: OutputSlot) -> Callable[[], Any]:
        shape, strides = tuple(map(int, slot.shape)), tuple(map(int, slot.strides))
        dtype = getattr(torch, slot.dtype.name)
        if quick and only_gpu:
            return partial(quick, shape, strides, dtype)
        return partial(torch.empty_strided, shape, strides, dtype=dtype, device=torch.device("cuda", index))

    # The public `torch.cuda.current_stream` takes longer than a launch. Triton uses this one too.
    stream = partial(torch._C._cuda_getCurrentRawStream, index)
    return Library(stream, torch.Tensor.data_ptr, maker, (torch.cuda.OutOfMemoryError,))


def _cupy() -> Library:
    import cupy

    def maker(slot: OutputSlot) -> Callable[[], Any]:
        nbytes, strides = _nbytes(slot), byte_strides(slot)
        if not nbytes:
            return partial(cupy.empty, slot.shape, slot.dtype)
        return lambda: cupy.ndarray(slot.shape, slot.dtype, cupy.cuda.alloc(nbytes), strides)

    def stream() -> int:
        return int(cupy.cuda.get_current_stream().ptr)

    return Library(stream, attrgetter("data.ptr"), maker, (cupy.cuda.memory.OutOfMemoryError,))


def _pycuda(pool: Pool) -> Library:
    from pycuda.gpuarray import GPUArray

    def make(slot: OutputSlot) -> Any:
        block = pool.allocate(_nbytes(slot))
        memory = {"gpudata": block.address, "base": block} if block.address else {}
        with pool.context.for_pycuda():
            return GPUArray(slot.shape, slot.dtype, strides=byte_strides(slot), **memory)

    return Library(_default_stream, pycuda_address, lambda slot: partial(make, slot))


def _default_stream() -> int:
    return 0


def _nbytes(slot: OutputSlot) -> int:
    return math.prod(slot.shape) * slot.dtype.itemsize
