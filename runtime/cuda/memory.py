"""GPU memory that is dimfuse's own."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...shapes.dtypes import Array
from ..device_array import DeviceArray
from ..pool import Block, OutOfMemoryError, Pool
from .context import DEFAULT_STREAM, out_of_memory
from .faults import Faults

if TYPE_CHECKING:
    from .device import CudaDevice


class GpuPool(Pool):
    """`shed` drops whatever else can be made again. Kernels that write a `DeviceArray` report to `faults`."""

    device: "CudaDevice"

    def __init__(self, device: "CudaDevice", faults: Faults, shed: Callable[[], None]) -> None:
        super().__init__(device, f"cuda:{device.index}", DEFAULT_STREAM)
        self.context, self.gpu = device.context, device.index
        self.reserve = Reserve(self)
        self._faults, self._shed = faults, shed

    def outside(self, nbytes: int) -> Block:
        """Memory that is no part of the driver's pool, so that other libraries can have it afterwards."""
        return Block(self, nbytes or 1, None)

    def lasting(self, nbytes: int) -> Block:
        return self.insist(lambda: self.outside(nbytes))

    def release(self) -> None:
        self._shed()
        self.reserve.clear()
        self.device.trim()

    def read(self, array: DeviceArray) -> Array:
        host = super().read(array)
        if fault := self._faults.take():
            raise fault
        return host

    def _shortage(self, error: Exception) -> OutOfMemoryError:
        return out_of_memory(error)


class Reserve:
    """Blocks that are kept for large calls. They come in steps of 2 MiB, and the pool grows by 32."""

    def __init__(self, pool: GpuPool) -> None:
        self._pool = pool
        self._idle: list[Block] = []
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> Block:
        """If none is large enough, all go, so that a larger call has no more than it needs."""
        with self._lock:
            if fitting := [block for block in self._idle if block.nbytes >= nbytes]:
                self._idle.remove(best := min(fitting, key=lambda block: block.nbytes))
                return best
        self.clear()
        return self._pool.outside(nbytes)

    def put_back(self, block: Block) -> None:
        """Once the GPU has done with it."""
        with self._lock:
            if sum(idle.nbytes for idle in (block, *self._idle)) <= self._pool.device.most_idle:
                self._idle.append(block)

    def clear(self) -> None:
        with self._lock:
            self._idle.clear()
