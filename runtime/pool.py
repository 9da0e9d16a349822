"""A device's memory as objects, which free it when they go."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..shapes.dtypes import Array, DType
from ..shapes.errors import DeviceError
from ..shapes.signature import Argument
from .device_array import DeviceArray
from .host_memory import empty_on_host
from .interface import Device, download, upload

T = TypeVar("T")


class OutOfMemoryError(DeviceError, MemoryError):
    pass


class Block:
    """It is freed with this object, in the order of the stream that it was made for."""

    __slots__ = ("address", "nbytes", "pool", "stream")

    def __init__(self, pool: "Pool", nbytes: int, stream: Any) -> None:
        self.pool, self.nbytes, self.stream, self.address = pool, 0, stream, 0
        if nbytes:
            self.address, self.nbytes = pool.device.allocate(nbytes, stream), nbytes
            pool.live[self.address] = stream

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.nbytes and not is_finalizing():
            self.pool.free(self.address)


class Pool:
    """The memory of one device, whose `label` is as "cuda:0". Arrays are made and read on `stream`."""

    gpu: int | None = None  # The index of the GPU whose kernels can read it.

    def __init__(self, device: Device, label: str, stream: Any) -> None:
        self.device, self.label, self.stream = device, label, stream
        self.live: dict[int, Any] = {}  # The stream of each block, by address.

    def allocate(self, nbytes: int, stream: Any) -> Block:
        return self.insist(partial(Block, self, nbytes, stream))

    def lasting(self, nbytes: int) -> Block:
        """For what outlives calls, such as a weight."""
        return self.allocate(nbytes, self.stream)

    def free(self, address: int) -> None:
        if (stream := self.live.pop(address, self)) is not self:  # Or `close` has freed it.
            self.device.free(address, stream)

    def insist(self, allocate: Callable[[], T], shortage: type[Exception] = OutOfMemoryError) -> T:
        """What `allocate` returns, after `release` if it raises `shortage` at first."""
        try:
            return allocate()
        except shortage:
            self.release()
        try:
            return allocate()
        except shortage as error:
            self.release()  # The attempt may have grown the device's cache.
            raise (error if isinstance(error, OutOfMemoryError) else self._shortage(error)) from None

    def release(self) -> None:
        """Make all that is not in use available."""
        self.device.synchronize_stream(self.stream)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        """An array that any stream may write."""
        array = array_in(self.lasting(math.prod(shape) * dtype.itemsize), dtype, shape)
        self.device.synchronize_stream(self.stream)
        return array

    def copy_of(self, array: Array) -> DeviceArray:
        block = self.allocate(array.nbytes, self.stream)
        self.write(block, array)
        return array_in(block, array.dtype, array.shape)

    def write(self, block: Block, array: Array) -> None:
        upload(self.device, block.address, np.asarray(array, order="C"), self.stream)

    def read(self, array: DeviceArray) -> Array:
        """A copy on the host, once all the work that was queued on the array is done."""
        host = empty_on_host(array.dtype, array.shape, array.strides)
        return download(self.device, array.address, host, self.stream)

    def close(self) -> None:
        for address in list(self.live):
            self.free(address)

    def _shortage(self, error: Exception) -> OutOfMemoryError:
        return OutOfMemoryError(f"{self.label} is out of memory: {error}")


def array_in(block: Block, dtype: DType, shape: tuple[int, ...]) -> DeviceArray:
    """A row-major one."""
    strides = tuple(stride * dtype.itemsize for stride in Argument.contiguous(dtype, shape).strides)
    return DeviceArray(block, dtype, shape, strides)
