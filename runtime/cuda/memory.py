"""GPU memory that is dimfuse's own, and copies between it and the host."""

import weakref
from typing import Any

import numpy as np
import pycuda.driver
from cuda.bindings import driver

from ...shapes.dtypes import Array
from ...shapes.errors import DeviceError
from ...shapes.signature import ALIGNMENT
from .context import Context, checked


class Block:
    """Memory that is freed with this object."""

    def __init__(self, address: int) -> None:
        self.address = address


class Pool:
    """PyCUDA's memory pool. A block is reused at once, so all work on them goes on the default stream."""

    def __init__(self, context: Context) -> None:
        self.context = context
        with context.for_pycuda():
            self._pool = pycuda.driver.DeviceMemoryPool()

    def allocate(self, nbytes: int) -> Block:
        if not nbytes:
            return Block(0)
        try:
            with self.context.for_pycuda():
                allocation = self._pool.allocate(_in_whole_vectors(nbytes))
        except pycuda.driver.MemoryError as error:
            raise DeviceError(f"the GPU is out of memory: cannot allocate {nbytes} bytes") from error
        except pycuda.driver.Error as error:
            raise DeviceError(f"cannot allocate {nbytes} bytes: {error}") from error
        block = Block(int(allocation))
        weakref.finalize(block, self._free, allocation)
        return block

    def _free(self, allocation: Any) -> None:
        # Left to its destructor, an allocation ends the process in a thread where PyCUDA has no context.
        with self.context.for_pycuda():
            allocation.free()


class Constant(Block):
    """A row-major copy of an array, outside the pool so that dropping a model frees its weights for all."""

    def __init__(self, context: Context, array: Array) -> None:
        self._array = array  # Constants are found by their array's id, which must not be reused.
        with context:
            memory = checked(
                driver.cuMemAlloc(_in_whole_vectors(array.nbytes or 1)), f"allocate {array.nbytes} bytes"
            )
            context.free_with(self, driver.cuMemFree, memory)
            super().__init__(int(memory))
            dense = np.asarray(array, order="C")
            upload(self.address, dense.ctypes.data, dense.nbytes, stream=0)


class Constants:
    """Those of one compiled function. Two functions share none: an array may change between their traces."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._copies: weakref.WeakValueDictionary[int, Constant] = weakref.WeakValueDictionary()

    def copy_of(self, array: Array) -> Constant:
        """The one copy of `array`, which stays for as long as somebody holds it."""
        constant = self._copies.get(id(array))
        if constant is None:
            constant = self._copies[id(array)] = Constant(self._context, array)
        return constant


def _in_whole_vectors(nbytes: int) -> int:
    """Kernels load the whole aligned vector that holds the last element, so let that be ours too."""
    return nbytes + -nbytes % ALIGNMENT


def upload(address: int, source: int, nbytes: int, stream: int) -> None:
    """Copy from the host and wait, so that the source may change and any stream may read the copy."""
    if nbytes:
        checked(driver.cuMemcpyHtoDAsync(address, source, nbytes, stream), "copy an array to the GPU")
        wait(stream)


def download(target: Array, address: int) -> None:
    """Fill a dense array, after all the work on the default stream."""
    if target.nbytes:
        checked(driver.cuMemcpyDtoH(target.ctypes.data, address, target.nbytes), "copy a result to the host")


def wait(stream: int) -> None:
    checked(driver.cuStreamSynchronize(stream), "finish the GPU's work")
