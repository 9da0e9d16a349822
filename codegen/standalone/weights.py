"""The constants of all cases, as one file that is copied to the GPU as it is."""

import hashlib
import zlib
from collections.abc import Iterator

import numpy as np

from ...lowering.arena import GRANULE
from ...shapes.dtypes import Array


class Weights:
    def __init__(self) -> None:
        self.nbytes = self.crc32 = 0
        self._parts: list[memoryview] = []
        self._by_digest: dict[bytes, int] = {}
        self._by_identity: dict[int, tuple[int, Array]] = {}  # With the array, so that its id stays its own.

    def offset(self, array: Array) -> int:
        """Where `array` lies. Each case may have made its own copy of a constant; the file has one."""
        if id(array) not in self._by_identity:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            if (digest := hashlib.sha256(data).digest()) not in self._by_digest:
                self._by_digest[digest] = self.nbytes
                self._append(data)
                self._append(memoryview(bytes(-self.nbytes % GRANULE)))
            self._by_identity[id(array)] = self._by_digest[digest], array
        return self._by_identity[id(array)][0]

    @property
    def heading(self) -> str:
        return f"dimfuse weights {hashlib.sha256(b''.join(self._by_digest)).hexdigest()}\n"

    def chunks(self) -> Iterator[bytes | memoryview]:
        yield self.heading.encode()
        yield from self._parts

    def _append(self, data: memoryview) -> None:
        self._parts.append(data)
        self.nbytes += data.nbytes
        self.crc32 = zlib.crc32(data, self.crc32)
