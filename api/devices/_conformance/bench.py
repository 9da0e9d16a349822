"""What checks are written with: a started device, and the cleaning up after it."""

import contextlib
import gc
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from dimfuse.runtime.host_memory import array_at
from dimfuse.runtime.interface import Device, download, upload
from dimfuse.shapes.dtypes import Array

T = TypeVar("T")
Check = Callable[["Bench"], str | None]
CHECKS: dict[str, Check] = {}

BYTE = np.dtype(np.uint8)
_BACKLOG_BYTES, _BACKLOG_COPIES = 2**21, 12
_PROBE_BYTES = 64


class FaultError(Exception):
    """The device has broken a rule."""


class NotApplicableError(Exception):
    """The device lacks an optional part."""


def check(name: str) -> Callable[[Check], Check]:
    return lambda function: CHECKS.setdefault(name, function)


def require(condition: object, fault: str) -> None:
    if not condition:
        raise FaultError(fault)


def require_same(got: Array, want: Array, fault: str) -> None:
    """They must have the same bytes."""
    ours, theirs = (np.ascontiguousarray(x).reshape(-1).view(BYTE) for x in (got, want))
    if len(wrong := np.flatnonzero(ours != theirs)):
        raise FaultError(f"{fault}: {len(wrong)} of {len(ours)} bytes are wrong, from byte {wrong[0]}")


def side_by_side(jobs: Sequence[Callable[[], T]], timeout: float | None = None) -> list[T]:
    """Each in a thread. The first error is raised at once, since the others may wait for ever."""
    ended: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()

    def work(number: int) -> None:
        try:
            ended.put((number, jobs[number](), None))
        except BaseException as error:
            ended.put((number, None, error))

    for number in range(len(jobs)):
        threading.Thread(target=work, args=[number], daemon=True).start()
    results = {}
    for _ in jobs:
        try:
            number, results[number], error = ended.get(timeout=timeout)
        except queue.Empty:
            raise FaultError(f"it did not end within {timeout:g} s") from None
        if error:
            raise error
    return [results[number] for number in range(len(jobs))]


class Bench:
    """At its end all is given back, the allocator must be as it began, and the device closes."""

    def __init__(self, cls: type[Device], name: str, index: int, count: int) -> None:
        self.cls, self.name, self.index, self.count = cls, name, index, count
        self.device = cls(index)
        self._random = np.random.default_rng(index)
        self._streams: list[Any] = []
        self._held: list[Array] = []  # A faulty device may touch the host's memory late.
        self._cleanups, self._others = contextlib.ExitStack(), contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._in_use = self.device.memory_stats().in_use
        self.stream = self.new_stream()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any, trace: Any) -> None:
        with contextlib.suppress(*(() if kind is None else (Exception,))):  # The first fault tells most.
            try:
                self._others.__exit__(kind, error, trace)
                self._wait()
                self._cleanups.close()
                self._wait()
                if self._leaked():
                    gc.collect()
                    self._wait()
                require(not self._leaked(), f"{self._leaked()} bytes are in use after all was freed")
                for stream in self._streams:
                    self.device.destroy_stream(stream)
            finally:
                self.device.close()

    def other(self, index: int) -> "Bench":
        """For the device `index` of this kind."""
        if index == self.index:
            return self
        return self._others.enter_context(Bench(self.cls, self.name, index, self.count))

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is made in the block is given back at its end, so that a small device does not fill up."""
        _ = self._backlog
        outer, self._cleanups = self._cleanups, contextlib.ExitStack()
        try:
            yield
        finally:
            inner, self._cleanups = self._cleanups, outer
            with inner:
                self._wait()

    def defer(self, cleanup: Callable[..., object], *arguments: Any) -> None:
        self._cleanups.callback(cleanup, *arguments)

    def new_stream(self) -> Any:
        self._streams.append(stream := self.device.create_stream())
        return stream

    def new_event(self) -> Any:
        self.defer(self.device.destroy_event, event := self.device.create_event())
        return event

    def noise(self, nbytes: int) -> Array:
        return np.frombuffer(self._random.bytes(nbytes), BYTE)

    def allocate(self, nbytes: int) -> int:
        """For any stream."""
        address = self.device.allocate(nbytes, self.stream)
        self.defer(self.device.free, address, self.stream)
        self.device.synchronize_stream(self.stream)
        return address

    def holding(self, array: Array) -> int:
        self.write(address := self.allocate(array.nbytes), array)
        return address

    def pinned(self, array: Array) -> Array:
        """A copy."""
        self.defer(self.device.free_pinned, address := self.device.allocate_pinned(array.nbytes))
        copy = array_at(address, array.dtype, array.shape)
        copy[...] = array
        return copy

    def write(self, address: int, array: Array) -> None:
        self._held.append(dense := np.array(array, order="C"))
        upload(self.device, address, dense, self.stream)

    def read(self, address: int, nbytes: int) -> Array:
        self._held.append(dense := np.full(nbytes, 0x5A, BYTE))
        return download(self.device, address, dense, self.stream).copy()

    def queue_upload(self, address: int, pinned: Array, stream: Any) -> None:
        self.device.copy_to_device(address, pinned.ctypes.data, pinned.nbytes, stream)

    def queue_download(self, pinned: Array, address: int, stream: Any) -> None:
        self.device.copy_to_host(pinned.ctypes.data, address, pinned.nbytes, stream)

    def keep_busy(self, stream: Any) -> None:
        """Queue some milliseconds of work, which whatever ignores the stream's order will overtake."""
        address, pinned = self._backlog
        for _ in range(_BACKLOG_COPIES):
            self.queue_upload(address, pinned, stream)
            self.queue_download(pinned, address, stream)

    def require_waiting(self) -> None:
        """A device that does not wait would write to memory that is freed, so no other check can follow."""
        address, arrived = self.allocate(_PROBE_BYTES), self.pinned(poison := self.noise(_PROBE_BYTES))
        self.keep_busy(self.stream)
        self.queue_upload(address, self.pinned(~poison), self.stream)
        self.queue_download(arrived, address, self.stream)
        self.device.synchronize_stream(self.stream)
        if np.array_equal(arrived, poison):
            self._cleanups.pop_all()
            raise FaultError("a copy_to_host had written nothing when synchronize_stream returned")

    def at_most(self, nbytes: int) -> int:
        """A size of which the device can hold many."""
        capacity = self.device.memory_stats().capacity
        return nbytes if capacity is None else min(nbytes, capacity // 16)

    @cached_property
    def _backlog(self) -> tuple[int, Array]:
        nbytes = self.at_most(_BACKLOG_BYTES)
        return self.allocate(nbytes), self.pinned(np.zeros(nbytes, BYTE))

    def _leaked(self) -> int:
        return self.device.memory_stats().in_use - self._in_use

    def _wait(self) -> None:
        for stream in self._streams:
            self.device.synchronize_stream(stream)
