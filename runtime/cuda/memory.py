"""GPU memory that is dimfuse's own."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from cuda.bindings import driver

from ...shapes.dtypes import Array, DType
from ...shapes.signature import ALIGNMENT
from ..device_array import DeviceArray
from .context import DEFAULT_STREAM, Context, OutOfMemoryError, checked, wait
from .faults import Faults

T = TypeVar("T")


class Allocation:
    """Memory outside the pool. It goes back to the driver with this object, which waits for its users."""

    def __init__(self, context: Context, nbytes: int) -> None:
        with context:
            memory = checked(driver.cuMemAlloc(_in_whole_vectors(nbytes or 1)), f"allocate {nbytes} bytes")
        context.free_with(self, driver.cuMemFree, memory)
        self.address, self.nbytes = int(memory), nbytes


class Reserve:
    """Allocations that are kept for large calls. They come in steps of 2 MiB, and the pool grows by 32."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._idle: list[Allocation] = []
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> Allocation:
        """If none is large enough, all go, so that a larger call has no more than it needs."""
        with self._lock:
            if fitting := [allocation for allocation in self._idle if allocation.nbytes >= nbytes]:
                self._idle.remove(best := min(fitting, key=lambda allocation: allocation.nbytes))
                return best
        self.clear()
        return Allocation(self._context, nbytes)

    def put_back(self, allocation: Allocation) -> None:
        """Once the GPU has done with it."""
        with self._lock:
            if sum(idle.nbytes for idle in (allocation, *self._idle)) <= _most_idle(self._context):
                self._idle.append(allocation)

    def clear(self) -> None:
        with self._lock:
            self._idle.clear()


class Block:
    """Memory from the pool. It is freed with this object, in the order of the stream that it was made for."""

    def __init__(self, pool: "Pool", address: int) -> None:
        self._pool = pool
        self.address = address
        self.gpu = pool.context.index

    def read(self, array: DeviceArray) -> Array:
        return self._pool.read(array)


class Pool:
    """The driver's stream-ordered pool: blocks have their exact size, and neighbours merge when freed.

    `shed` drops whatever else can be made again, when memory runs out. Kernels that write a `DeviceArray`
    report to `faults`.
    """

    def __init__(self, context: Context, faults: Faults, shed: Callable[[], None]) -> None:
        self.context = context
        self.reserve = Reserve(context)
        self._faults = faults
        self._shed = shed

    def allocate(self, nbytes: int, stream: int) -> Block:
        """For work on `stream`, in the current context."""
        if not nbytes:
            return Block(self, 0)
        reply = driver.cuMemAllocFromPoolAsync(_in_whole_vectors(nbytes), self._handle, stream)
        memory = checked(reply, f"allocate {nbytes} bytes")
        block = Block(self, int(memory))
        self.context.free_with(block, driver.cuMemFreeAsync, memory, stream)
        return block

    def insist(self, allocate: Callable[[], T], shortage: type[Exception] = OutOfMemoryError) -> T:
        """What `allocate` returns, after `release` if it raises `shortage` at first."""
        try:
            return allocate()
        except shortage:
            self.release()
        try:
            return allocate()
        except shortage as error:
            self.release()  # The attempt may have grown the pool.
            raise (error if isinstance(error, OutOfMemoryError) else OutOfMemoryError(str(error))) from None

    def release(self) -> None:
        """Give the driver all that is not in use."""
        self._shed()
        self.reserve.clear()
        self.context.synchronize()
        with self.context:
            checked(driver.cuMemPoolTrimTo(self._handle, 0), "release memory")

    def copy_of(self, array: Array) -> DeviceArray:
        dense = np.asarray(array, order="C")
        with self.context:
            block = self.insist(partial(self.allocate, dense.nbytes, DEFAULT_STREAM))
            upload(block.address, dense)
        return DeviceArray(block, dense.dtype, dense.shape, dense.strides)

    def read(self, array: DeviceArray) -> Array:
        host = empty_on_host(array.dtype, array.shape, array.strides)
        with self.context:
            if host.nbytes:
                reply = driver.cuMemcpyDtoHAsync(host.ctypes.data, array.address, host.nbytes, DEFAULT_STREAM)
                checked(reply, "copy an array to the host")
            wait(DEFAULT_STREAM)
        if fault := self._faults.take():
            raise fault
        return host

    @cached_property
    def _handle(self) -> Any:
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.context.index
        action = "create a memory pool"
        pool = checked(driver.cuMemPoolCreate(properties), action)
        name = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(driver.cuMemPoolSetAttribute(pool, name, driver.cuuint64_t(_most_idle(self.context))), action)
        return pool


def empty_on_host(dtype: DType, shape: tuple[int, ...], byte_strides: tuple[int, ...]) -> Array:
    """An array of a dense layout."""
    return np.empty(shape, dtype) if 0 in shape else np.ndarray(shape, dtype, strides=byte_strides)


def _most_idle(context: Context) -> int:
    """Memory is kept for later calls, up to a quarter of the GPU's."""
    with context:
        return int(checked(driver.cuDeviceTotalMem(context.index), "measure the GPU's memory")) // 4


def _in_whole_vectors(nbytes: int) -> int:
    """Kernels load the whole aligned vector that holds the last element, so let that be ours too."""
    return nbytes + -nbytes % ALIGNMENT


def upload(address: int, dense: Array) -> None:
    """Copy and wait, so that the source may change and any stream may read the copy."""
    if dense.nbytes:
        reply = driver.cuMemcpyHtoDAsync(address, dense.ctypes.data, dense.nbytes, DEFAULT_STREAM)
        checked(reply, "copy an array to the GPU")
        wait(DEFAULT_STREAM)
