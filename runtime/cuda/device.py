"""One GPU's primitives, through the CUDA driver. Streams are the driver's handles, as integers."""

import contextlib
import mmap
from functools import cached_property
from typing import Any

import numpy as np
from cuda.bindings import driver

from ...lowering.limits import DeviceLimits
from ...shapes.dtypes import Array
from ...shapes.errors import DeviceError
from ...shapes.signature import ALIGNMENT
from ..interface import Device, MemoryStats, SelfExecuting
from ..ledger import Ledger
from ..operation import Kernel, Operation
from .context import NON_BLOCKING, Context, checked, out_of_memory
from .executor import CudaExecutor
from .single_ops import SingleOps

_WITHOUT_TIMING = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
_FILLS = {1: "cuMemsetD8Async", 2: "cuMemsetD16Async", 4: "cuMemsetD32Async"}


class CudaDevice(SelfExecuting):
    @classmethod
    def count(cls) -> int:
        from .opening import count_gpus

        return count_gpus()

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.context, self.limits = self._open()
        self._ledger = Ledger()
        self._pinned: dict[int, Array] = {}

    def _open(self) -> tuple[Context, DeviceLimits]:
        from .opening import open_context

        return open_context(self.index)

    def executor(self) -> CudaExecutor:
        return self._executor

    def close(self) -> None:
        """The primary context stays, since other libraries share it. The pool ends with its last block."""
        if (pool := vars(self).pop("_pool", None)) is not None:
            with contextlib.suppress(DeviceError):  # At exit, another library may have ended the context.
                self.context.free(driver.cuMemPoolDestroy, pool)

    def allocate(self, nbytes: int, stream: int | None) -> int:
        """From the driver's ordered pool. With no stream it lies outside, and `free` waits for the GPU."""
        action = f"allocate {nbytes} bytes"
        if nbytes > self.capacity:
            raise out_of_memory(f"cannot {action}")
        nbytes += -nbytes % ALIGNMENT  # Kernels load the whole vector that holds the last element.
        with self.context:
            if stream is None:
                reply = driver.cuMemAlloc(nbytes)
            else:
                reply = driver.cuMemAllocFromPoolAsync(nbytes, self._pool, stream)
        return self._ledger.add(int(checked(reply, action)), nbytes)

    def free(self, address: int, stream: int | None) -> None:
        self._ledger.remove(address)
        if stream is None:
            self.context.free(driver.cuMemFree, address)
        else:
            self.context.free(driver.cuMemFreeAsync, address, stream)

    def memory_stats(self) -> MemoryStats:
        return self._ledger.stats(self.capacity)

    def trim(self) -> None:
        """Give the driver the idle part of the pool."""
        self.context.synchronize()
        with self.context:
            checked(driver.cuMemPoolTrimTo(self._pool, 0), "release memory")

    def allocate_pinned(self, nbytes: int) -> int:
        """Ordinary memory, pinned afterwards: NumPy asks for huge pages, and a fork can inherit it."""
        nbytes += -nbytes % mmap.PAGESIZE
        memory = np.empty(nbytes + mmap.PAGESIZE, np.uint8)
        address: int = memory.ctypes.data + -memory.ctypes.data % mmap.PAGESIZE
        with self.context:
            (status,) = driver.cuMemHostRegister(address, nbytes, 0)
        if status:
            raise MemoryError(f"cannot pin {nbytes} bytes: {status.name}")
        self._pinned[address] = memory
        return address

    def free_pinned(self, address: int) -> None:
        self.context.free(driver.cuMemHostUnregister, address)
        del self._pinned[address]

    def copy_to_device(self, target: int, source: int, nbytes: int, stream: int) -> None:
        with self.context:
            checked(driver.cuMemcpyHtoDAsync(target, source, nbytes, stream), "copy an array to the GPU")

    def copy_to_host(self, target: int, source: int, nbytes: int, stream: int) -> None:
        with self.context:
            checked(driver.cuMemcpyDtoHAsync(target, source, nbytes, stream), "copy an array to the host")

    def copy_within(self, target: int, source: int, nbytes: int, stream: int) -> None:
        with self.context:
            checked(driver.cuMemcpyDtoDAsync(target, source, nbytes, stream), "copy an array on the GPU")

    def copy_from_peer(self, target: int, peer: Device, source: int, nbytes: int, stream: int) -> None:
        self.copy_within(target, source, nbytes, stream)  # All GPUs share one space of addresses.

    def fill(self, target: int, pattern: bytes, count: int, stream: int) -> None:
        fill = getattr(driver, _FILLS[len(pattern)])
        with self.context:
            checked(fill(target, int.from_bytes(pattern, "little"), count, stream), "fill an array")

    def create_stream(self) -> int:
        """One that never waits for the default stream."""
        with self.context:
            return int(checked(driver.cuStreamCreate(NON_BLOCKING), "create a stream"))

    def destroy_stream(self, stream: int) -> None:
        self.context.free(driver.cuStreamDestroy, stream)

    def synchronize_stream(self, stream: int) -> None:
        with self.context:
            checked(driver.cuStreamSynchronize(stream), "finish the GPU's work")

    def create_event(self) -> Any:
        with self.context:
            return checked(driver.cuEventCreate(_WITHOUT_TIMING), "create an event")

    def destroy_event(self, event: Any) -> None:
        self.context.free(driver.cuEventDestroy, event)

    def record_event(self, event: Any, stream: int) -> None:
        with self.context:
            checked(driver.cuEventRecord(event, stream), "record an event")

    def wait_event(self, stream: int, event: Any) -> None:
        with self.context:
            checked(driver.cuStreamWaitEvent(stream, event, 0), "wait for an event")

    def query_event(self, event: Any) -> bool:
        with self.context:
            reply = driver.cuEventQuery(event)
        if reply[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
            return False
        checked(reply, "query an event")
        return True

    def synchronize_event(self, event: Any) -> None:
        with self.context:
            checked(driver.cuEventSynchronize(event), "finish the GPU's work")

    def random(self, target: int, count: int, seed: int, offset: int, stream: int) -> None:
        self._single_ops.generator(count)(target, (seed, offset), stream)

    def kernel(self, operation: Operation) -> Kernel | None:
        return self._single_ops.kernel(operation)

    @cached_property
    def capacity(self) -> int:
        with self.context:
            return int(checked(driver.cuDeviceTotalMem(self.index), "measure the GPU's memory"))

    @property
    def most_idle(self) -> int:
        """How much memory is kept for later calls."""
        return self.capacity // 4

    @cached_property
    def _pool(self) -> Any:
        """Its blocks have their exact size, and neighbours merge when freed."""
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.index
        action = "create a memory pool"
        pool = checked(driver.cuMemPoolCreate(properties), action)
        name = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(driver.cuMemPoolSetAttribute(pool, name, driver.cuuint64_t(self.most_idle)), action)
        return pool

    @cached_property
    def _executor(self) -> CudaExecutor:
        return CudaExecutor(self)

    @cached_property
    def _single_ops(self) -> SingleOps:
        return SingleOps(self._executor)
