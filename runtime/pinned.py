"""Pinned host memory, which a device copies to and from while the host does something else.

Pinning is slow, and pinned pages cannot be swapped out, so buffers are reused and their total is bounded.
"""

import contextlib
import threading
import weakref
from bisect import bisect_left, insort
from collections import deque
from operator import attrgetter
from typing import Any

import numpy as np

from .interface import Device

MOST_BYTES = 2 * 2**30
MOST_LENT_BYTES = 512 * 2**20
"""Of those, how much may be in results that callers hold."""

_SMALLEST = 64 * 2**10
_COARSEST_STEP = 8 * 2**20
_SIZE = attrgetter("nbytes")


class _Buffer:
    """It is pageable if there is no `device`, or if that can pin no more."""

    def __init__(self, nbytes: int, device: Device | None) -> None:
        self.nbytes = nbytes
        self.pinned = self.lent = False
        if device is not None:
            with contextlib.suppress(MemoryError):
                self.address, self.pinned = device.allocate_pinned(nbytes), True
                weakref.finalize(self, device.free_pinned, self.address).atexit = False
        if not self.pinned:
            self._memory = np.empty(nbytes, np.uint8)
            self.address = self._memory.ctypes.data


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
    def __init__(self, device: Device, most: int = MOST_BYTES, most_lent: int = MOST_LENT_BYTES) -> None:
        self.nbytes = 0
        self.device = device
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

    def clear(self) -> None:
        """Free those that are idle."""
        with self._lock:
            self._collect()
            self.nbytes -= sum(map(_SIZE, self._idle))
            self._idle.clear()

    def _collect(self) -> None:
        while self._returned:
            buffer = self._returned.popleft()
            self._lent -= buffer.nbytes * buffer.lent
            buffer.lent = False
            insort(self._idle, buffer, key=_SIZE)

    def _new(self, size: int) -> _Buffer:
        has_room = self.nbytes - sum(map(_SIZE, self._idle)) + size <= self._most
        while has_room and self.nbytes + size > self._most:
            self.nbytes -= self._idle.pop().nbytes
        buffer = _Buffer(size, self.device if has_room else None)
        self.nbytes += size * buffer.pinned
        return buffer


def _size_class(nbytes: int) -> int:
    if nbytes > _COARSEST_STEP:
        return nbytes + -nbytes % _COARSEST_STEP
    return max(_SMALLEST, 1 << (nbytes - 1).bit_length())
