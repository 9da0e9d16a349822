"""64 pretend accelerators, as an example of a dimfuse device plug-in.

Their memory is NumPy's, behind made-up addresses, and each stream is a thread. A real plug-in calls its
vendor's runtime in the same places.
"""

import ctypes
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dimfuse.devices import Device, Group, MemoryStats, Operation

from .collectives import Links
from .kernels import function_for
from .streams import Event, Stream

CAPACITY = 2**30  # An address is the number of its allocation times this, plus an offset.


class ToyDevice(Device):
    @classmethod
    def count(cls) -> int:
        return 64

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._blocks: dict[int, np.ndarray] = {}
        self._numbers = itertools.count(1)
        self._in_use = self._peak = 0
        self._lock = threading.Lock()

    def allocate(self, nbytes: int, stream: Stream) -> int:
        with self._lock:
            if self._in_use + nbytes > CAPACITY:
                raise MemoryError(f"only {CAPACITY - self._in_use} bytes are free")
            self._blocks[number := next(self._numbers)] = np.empty(nbytes, np.uint8)
            self._in_use += nbytes
            self._peak = max(self._peak, self._in_use)
        return number * CAPACITY

    def free(self, address: int, stream: Stream) -> None:
        with self._lock:  # Queued work has views of the block, which keep it alive.
            nbytes = self._blocks.pop(address // CAPACITY).nbytes
            self._in_use -= nbytes

    def memory_stats(self) -> MemoryStats:
        return MemoryStats(self._in_use, self._peak, CAPACITY)

    def bytes_at(self, address: int, nbytes: int) -> np.ndarray:
        number, offset = divmod(address, CAPACITY)
        return self._blocks[number][offset : offset + nbytes]

    def array_at(self, address: int, like: Any) -> np.ndarray:
        """`like` is an `Operand` or a `DeviceArray`."""
        return self.bytes_at(address, like.nbytes).view(like.dtype).reshape(like.shape)

    def copy_to_device(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        stream.queue(np.copyto, self.bytes_at(target, nbytes), _host_bytes(source, nbytes))

    def copy_to_host(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        stream.queue(np.copyto, _host_bytes(target, nbytes), self.bytes_at(source, nbytes))

    def copy_within(self, target: int, source: int, nbytes: int, stream: Stream) -> None:
        self.copy_from_peer(target, self, source, nbytes, stream)

    def copy_from_peer(self, target: int, peer: Any, source: int, nbytes: int, stream: Stream) -> None:
        stream.queue(np.copyto, self.bytes_at(target, nbytes), peer.bytes_at(source, nbytes))

    def fill(self, target: int, pattern: bytes, count: int, stream: Stream) -> None:
        rows = self.bytes_at(target, count * len(pattern)).reshape(count, -1)
        stream.queue(np.copyto, rows, np.frombuffer(pattern, np.uint8))

    def create_stream(self) -> Stream:
        return Stream()

    def destroy_stream(self, stream: Stream) -> None:
        stream.end()

    def synchronize_stream(self, stream: Stream) -> None:
        stream.synchronize()

    def create_event(self) -> Event:
        return Event()

    def record_event(self, event: Event, stream: Stream) -> None:
        event.mark = stream.mark()

    def wait_event(self, stream: Stream, event: Event) -> None:
        stream.queue(event.mark.wait)

    def query_event(self, event: Event) -> bool:
        return event.mark.is_set()

    def synchronize_event(self, event: Event) -> None:
        event.mark.wait()

    def kernel(self, operation: Operation) -> Callable[[int, Sequence[int], Stream], None] | None:
        if (function := function_for(operation)) is None:
            return None

        def run(result: np.ndarray, *operands: np.ndarray) -> None:
            with np.errstate(all="ignore"):
                result[...] = function(*operands, **operation.attributes)

        def launch(output: int, inputs: Sequence[int], stream: Stream) -> None:
            operands = map(self.array_at, inputs, operation.inputs)
            stream.queue(run, self.array_at(output, operation.output), *operands)

        return launch

    def collectives(self, group: Group, stream: Stream) -> Links:
        return Links(group, stream, lambda array: self.array_at(array.address, array).reshape(-1))


def _host_bytes(address: int, nbytes: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))
