"""The statistics of an allocator."""

import threading

from .interface import MemoryStats


class Ledger:
    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}
        self._in_use = self._peak = 0
        self._lock = threading.RLock()  # The garbage collector may free in the thread that holds it.

    def add(self, address: int, nbytes: int) -> int:
        with self._lock:
            self._sizes[address] = nbytes
            self._in_use += nbytes
            if self._in_use > self._peak:
                self._peak = self._in_use
        return address

    def remove(self, address: int) -> None:
        with self._lock:
            nbytes = self._sizes.pop(address)
            self._in_use -= nbytes

    def stats(self, capacity: int | None = None) -> MemoryStats:
        return MemoryStats(self._in_use, self._peak, capacity)
