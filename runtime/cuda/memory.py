"""GPU memory that is dimfuse's own."""

import threading
import weakref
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

_LARGE_CALL = 256 * 2**20
_IDLE_SHARE = 4  # The pool gives back what it holds beyond a quarter of the GPU's memory, once that is idle.


class Allocation:
    """Memory outside the pool. It goes back to the driver with this object, which waits for its users."""

    def __init__(self, context: Context, nbytes: int) -> None:
        with context:
            memory = checked(driver.cuMemAlloc(_in_whole_vectors(nbytes or 1)), f"allocate {nbytes} bytes")
        context.free_with(self, driver.cuMemFree, memory)
        self.address, self.nbytes = int(memory), nbytes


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
        self._faults = faults
        self._shed = shed

    def allocate(self, nbytes: int, stream: int, call_bytes: int = 0) -> Block:
        """For work on `stream`, in the current context. `call_bytes` is all that the call takes, if known."""
        if not nbytes:
            return Block(self, 0)
        handle = self._handles[max(nbytes, call_bytes) >= _LARGE_CALL]
        reply = driver.cuMemAllocFromPoolAsync(_in_whole_vectors(nbytes), handle, stream)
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
        self.context.synchronize()
        with self.context:
            for handle in self._handles:
                checked(driver.cuMemPoolTrimTo(handle, 0), "release memory")

    def reserved_bytes(self) -> int:
        name = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        with self.context:
            replies = [driver.cuMemPoolGetAttribute(handle, name) for handle in self._handles]
        return sum(int(checked(reply, "measure the memory pool")) for reply in replies)

    def copy_of(self, array: Array) -> DeviceArray:
        dense = np.asarray(array, order="C")
        with self.context:
            block = self.insist(partial(self.allocate, dense.nbytes, DEFAULT_STREAM))
            _upload(block.address, dense)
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
    def _handles(self) -> tuple[Any, Any]:
        """Small calls and large ones stay apart, so that no small result splits the room for a large call."""
        return self._create(), self._create()

    def _create(self) -> Any:
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.context.index
        action = "create a memory pool"
        pool = checked(driver.cuMemPoolCreate(properties), action)
        kept = checked(driver.cuDeviceTotalMem(self.context.index), action) // _IDLE_SHARE
        name = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(driver.cuMemPoolSetAttribute(pool, name, driver.cuuint64_t(kept)), action)
        return pool


class Constants:
    """Those of one compiled function. Two functions share none: an array may change between their traces."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._copies: dict[int, tuple[weakref.ref[Array], Allocation]] = {}
        self._lock = threading.Lock()

    def copy_of(self, array: Array) -> Allocation:
        """The one row-major copy of `array`. It is kept while both the array and the function live."""
        key = id(array)
        with self._lock:
            if key not in self._copies:
                self._copies[key] = weakref.ref(array, _forgetting(self, key)), self._upload(array)
            return self._copies[key][1]

    def _upload(self, array: Array) -> Allocation:
        copy = self._pool.insist(partial(Allocation, self._pool.context, array.nbytes))
        with self._pool.context:
            _upload(copy.address, np.asarray(array, order="C"))
        return copy


def _forgetting(constants: Constants, key: int) -> Callable[[object], object]:
    owner = weakref.ref(constants)  # A cycle would keep the weights of a dropped model until a collection.
    return lambda _: (alive := owner()) and alive._copies.pop(key, None)


def empty_on_host(dtype: DType, shape: tuple[int, ...], byte_strides: tuple[int, ...]) -> Array:
    """An array of a dense layout."""
    return np.empty(shape, dtype) if 0 in shape else np.ndarray(shape, dtype, strides=byte_strides)


def _in_whole_vectors(nbytes: int) -> int:
    """Kernels load the whole aligned vector that holds the last element, so let that be ours too."""
    return nbytes + -nbytes % ALIGNMENT


def _upload(address: int, dense: Array) -> None:
    """Copy and wait, so that the source may change and any stream may read the copy."""
    if dense.nbytes:
        reply = driver.cuMemcpyHtoDAsync(address, dense.ctypes.data, dense.nbytes, DEFAULT_STREAM)
        checked(reply, "copy an array to the GPU")
        wait(DEFAULT_STREAM)
