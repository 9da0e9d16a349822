"""Pinned host memory, which the GPU copies to and from while the host does something else.

Pinning is slow, and pinned pages cannot be swapped out, so buffers are reused and their total is bounded.
"""

import mmap
import threading
from bisect import bisect_left, insort
from collections import deque
from operator import attrgetter
from typing import Any

import numpy as np
from cuda.bindings import driver

from .context import Context

MOST_BYTES = 2 * 2**30
MOST_LENT_BYTES = 512 * 2**20
"""Of those, how much may be in results that callers hold."""

_SMALLEST = 64 * 2**10
_COARSEST_STEP = 8 * 2**20
_SIZE = attrgetter("nbytes")


class _Buffer:
    """Ordinary memory, which is pinned afterwards: NumPy asks for huge pages, and a fork can inherit it."""

    def __init__(self, nbytes: int) -> None:
        self._memory = np.empty(nbytes + mmap.PAGESIZE, np.uint8)
        self.address: int = self._memory.ctypes.data + -self._memory.ctypes.data % mmap.PAGESIZE
        self.nbytes = nbytes
        self.pinned = self.lent = False

    def pin(self, context: Context) -> None:
        with context:
            (status,) = driver.cuMemHostRegister(self.address, self.nbytes, 0)
        self.pinned = not status
        if self.pinned:
            context.free_with(self, _unpin, self.address, self._memory)


def _unpin(address: int, memory: object) -> None:
    """`memory` is passed so that it outlives its pinning."""
    driver.cuMemHostUnregister(address)


class Lease:
    """The use of a buffer, until this object and every array made of it are gone."""

    def __init__(self, buffer: _Buffer, returned: deque[_Buffer]) -> None:
        self.buffer = buffer
        self.address = buffer.address
        self._returned = returned

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "typestr": "|u1", "shape": (self.buffer.nbytes,), "data": (self.address, False)}

    def __del__(self) -> None:
        if self.buffer.pinned:
            self._returned.append(self.buffer)  # With no lock, since this may interrupt its holder.


class PinnedBuffers:
    def __init__(self, context: Context, most: int = MOST_BYTES, most_lent: int = MOST_LENT_BYTES) -> None:
        self.nbytes = 0
        self._context = context
        self._most, self._most_lent = most, most_lent
        self._lent = 0
        self._idle: list[_Buffer] = []  # By size.
        self._returned: deque[_Buffer] = deque()
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> Lease:
        """At least `nbytes`. Beyond the bound they are pageable, and copies make the host wait."""
        size = _size_class(nbytes)
        with self._lock:
            self._collect()
            place = bisect_left(self._idle, size, key=_SIZE)
            fits = place < len(self._idle) and self._idle[place].nbytes <= 4 * size
            return Lease(self._idle.pop(place) if fits else self._new(size), self._returned)

    def lend(self, lease: Lease) -> bool:
        """Whether a caller may have results that lie in the buffer, for as long as it likes."""
        buffer = lease.buffer
        with self._lock:
            self._collect()
            if buffer.pinned and self._lent + buffer.nbytes <= self._most_lent:
                self._lent += buffer.nbytes
                buffer.lent = True
        return buffer.lent or not buffer.pinned

    def _collect(self) -> None:
        while self._returned:
            buffer = self._returned.popleft()
            self._lent -= buffer.nbytes * buffer.lent
            buffer.lent = False
            insort(self._idle, buffer, key=_SIZE)

    def _new(self, size: int) -> _Buffer:
        buffer = _Buffer(size)
        if self.nbytes - sum(map(_SIZE, self._idle)) + size <= self._most:
            while self.nbytes + size > self._most:
                self.nbytes -= self._idle.pop().nbytes
            buffer.pin(self._context)
            self.nbytes += size * buffer.pinned
        return buffer


def _size_class(nbytes: int) -> int:
    if nbytes > _COARSEST_STEP:
        return nbytes + -nbytes % _COARSEST_STEP
    return max(_SMALLEST, 1 << (nbytes - 1).bit_length())
