"""What a device is. Vendors implement this, and so do CUDA and NumPy."""

# ruff: noqa: B027  (An optional method may do nothing.)

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..shapes.dtypes import Array
from ..shapes.registry import op_named
from . import host_memory
from .collectives import Collectives, Group
from .device_array import DeviceArray
from .operation import Kernel, Operation

if TYPE_CHECKING:
    from .device import Executor


@dataclass(frozen=True, slots=True)
class MemoryStats:
    """In bytes. They count what `allocate` has handed out, with any padding, and not what is cached."""

    in_use: int
    peak: int
    capacity: int | None = None


class Device(ABC):
    """A subclass is a kind of device. An instance is one started device, and holds the plug-in's state.

    Only the five abstract methods are required. Memory is named by integer addresses, on the host too, and
    no size is 0. Streams and events are whatever the device makes them. A method that takes a stream may
    return before its work is done, but the work of one stream happens in order. Any thread may call, but
    dimfuse never calls one method from within another.
    """

    @classmethod
    def count(cls) -> int:
        """How many devices of this kind the machine has. It starts none."""
        return 1

    def __init__(self, index: int) -> None:
        """Start the device, or raise any exception that says why it cannot start."""
        self.index = index

    def close(self) -> None:
        """Give up all state. No work is queued, all that was made is given back, and no call follows."""

    # Memory

    @abstractmethod
    def allocate(self, nbytes: int, stream: Any) -> int:
        """An address, a multiple of 16, for the work that `stream` gets next. Raises `MemoryError`."""

    @abstractmethod
    def free(self, address: int, stream: Any) -> None:
        """Work that is queued on `stream` may still use the memory."""

    @abstractmethod
    def memory_stats(self) -> MemoryStats: ...

    def allocate_pinned(self, nbytes: int) -> int:
        """Host memory that copies are quickest with. Raises `MemoryError`."""
        return host_memory.allocate(nbytes)

    def free_pinned(self, address: int) -> None:
        host_memory.free(address)

    # Copies. Host memory need not be pinned, and is left alone until the copy is done.

    @abstractmethod
    def copy_to_device(self, target: int, source: int, nbytes: int, stream: Any) -> None: ...

    @abstractmethod
    def copy_to_host(self, target: int, source: int, nbytes: int, stream: Any) -> None: ...

    def copy_within(self, target: int, source: int, nbytes: int, stream: Any) -> None:
        """The two ranges do not overlap."""
        upload(self, target, download(self, source, np.empty(nbytes, np.uint8), stream), stream)

    def copy_from_peer(self, target: int, peer: "Device", source: int, nbytes: int, stream: Any) -> None:
        """`source` is on `peer`, another device of this kind, which has finished writing it."""
        theirs = peer.create_stream()
        try:
            staged = download(peer, source, np.empty(nbytes, np.uint8), theirs)
        finally:
            peer.destroy_stream(theirs)
        upload(self, target, staged, stream)

    def fill(self, target: int, pattern: bytes, count: int, stream: Any) -> None:
        """Write `pattern` `count` times. It has 1, 2 or 4 bytes, and `target` is a multiple of that."""
        upload(self, target, np.frombuffer(pattern * count, np.uint8), stream)

    # Streams. The defaults suit a device that has done its work when a method returns.

    def create_stream(self) -> Any:
        return None

    def destroy_stream(self, stream: Any) -> None:
        """Its work is done."""

    def synchronize_stream(self, stream: Any) -> None:
        """Wait for all the work that is queued on it. Raise what went wrong with that work, once."""

    # Events. The defaults wait at the record, which is right for any device.

    def create_event(self) -> Any:
        return None

    def destroy_event(self, event: Any) -> None:
        """Work that waits for it is not affected."""

    def record_event(self, event: Any, stream: Any) -> None:
        """From now on, `event` stands for the work that is queued on `stream` at this moment."""
        self.synchronize_stream(stream)

    def wait_event(self, stream: Any, event: Any) -> None:
        """Make the later work of `stream` wait for what `event` stands for at this moment."""

    def query_event(self, event: Any) -> bool:
        """Whether its work is done."""
        return True

    def synchronize_event(self, event: Any) -> None:
        """Wait until its work is done."""

    # Computing

    def random(self, target: int, count: int, seed: int, offset: int, stream: Any) -> None:
        """Write `count` uint32: word `k` is the core op ``philox(seed, offset, k)``. Both have 64 bits."""
        upload(self, target, random_words(count, seed, offset), stream)

    def kernel(self, operation: Operation) -> Kernel | None:
        """What runs `operation` here, or None to decline. It is asked once for each new size of a call."""
        return None

    def collectives(self, group: Group, stream: Any) -> Collectives[DeviceArray] | None:
        """This device's end of `group`, whose calls are queued on `stream`. All the ranks ask together."""
        return None


class SelfExecuting(Device):
    """A device of dimfuse's own, which has a better way to run a graph than one kernel for each op."""

    @abstractmethod
    def executor(self) -> "Executor": ...


def upload(device: Device, target: int, dense: Array, stream: Any) -> None:
    """Copy and wait, so that the source may change and any stream may read the copy."""
    if dense.nbytes:
        device.copy_to_device(target, dense.ctypes.data, dense.nbytes, stream)
    device.synchronize_stream(stream)


def download(device: Device, source: int, dense: Array, stream: Any) -> Array:
    """`dense`, once it holds the bytes at `source`."""
    if dense.nbytes:
        device.copy_to_host(dense.ctypes.data, source, dense.nbytes, stream)
    device.synchronize_stream(stream)
    return dense


def random_words(count: int, seed: int, offset: int) -> Array:
    key = (np.array(number, np.uint64).view(np.int64) for number in (seed, offset))
    return op_named("philox").evaluate(*key, np.arange(count, dtype=np.int64))
