"""Whose stream a call runs on, and whose memory it takes: the library's that its arguments come from.

Each allocator reuses memory in the order of its current stream, so scratch can be dropped while the kernels
that use it are still queued. Other libraries are called with the GPU's context current.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...codegen.plan import OutputSlot
from ..arrays import CUPY, PYCUDA, TORCH, Home, pycuda_address
from ..device_array import DeviceArray
from .context import DEFAULT_STREAM
from .memory import GpuPool

Maker: TypeAlias = Callable[[OutputSlot], Callable[[], Any]]
"""Given a layout, what allocates an array that has it."""


class Library(NamedTuple):
    stream: Callable[[], int]
    address: Callable[[Any], int]
    maker: Maker

    def raw_maker(self, nbytes: int) -> Callable[[], Any]:
        return self.maker(OutputSlot(np.dtype(np.uint8), (nbytes,), (1,)))


def library_for(home: Home, pool: GpuPool) -> Library:
    """For results that stay on the GPU."""
    if home.kind is TORCH:
        return _torch(pool)
    if home.kind is CUPY:
        return _cupy(pool)
    return _pycuda(pool) if home.kind is PYCUDA else own_library(pool, DEFAULT_STREAM)


def own_library(pool: GpuPool, stream: int) -> Library:
    def maker(slot: OutputSlot) -> Callable[[], Any]:
        allocate = partial(pool.allocate, slot.nbytes, stream)
        layout = slot.dtype, tuple(map(int, slot.shape)), slot.byte_strides
        return lambda: DeviceArray(allocate(), *layout)

    return Library(lambda: stream, attrgetter("address"), maker)


def _insisting(maker: Maker, pool: GpuPool, shortage: type[Exception]) -> Maker:
    return lambda slot: partial(pool.insist, maker(slot), shortage)


def _torch(pool: GpuPool) -> Library:
    import torch

    index = pool.context.index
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
    return Library(stream, torch.Tensor.data_ptr, _insisting(maker, pool, torch.cuda.OutOfMemoryError))


def _cupy(pool: GpuPool) -> Library:
    import cupy

    def maker(slot: OutputSlot) -> Callable[[], Any]:
        nbytes, strides = slot.nbytes, slot.byte_strides
        if not nbytes:
            return partial(cupy.empty, slot.shape, slot.dtype)
        return lambda: cupy.ndarray(slot.shape, slot.dtype, cupy.cuda.alloc(nbytes), strides)

    def stream() -> int:
        return int(cupy.cuda.get_current_stream().ptr)

    return Library(stream, attrgetter("data.ptr"), _insisting(maker, pool, cupy.cuda.memory.OutOfMemoryError))


def _pycuda(pool: GpuPool) -> Library:
    from pycuda.gpuarray import GPUArray

    def make(slot: OutputSlot) -> Any:
        block = pool.allocate(slot.nbytes, DEFAULT_STREAM)
        memory = {"gpudata": block.address, "base": block} if block.address else {}
        with pool.context.for_pycuda():
            return GPUArray(slot.shape, slot.dtype, strides=slot.byte_strides, **memory)

    return Library(lambda: DEFAULT_STREAM, pycuda_address, lambda slot: partial(make, slot))
