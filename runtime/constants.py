"""The copies of weights on a device."""

import threading
import weakref
from collections.abc import Callable

from ..shapes.dtypes import Array
from .pool import Block, Pool


class Constants:
    """Those of one compiled function. Two functions share none: an array may change between their traces."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._copies: dict[int, tuple[weakref.ref[Array], Block]] = {}
        self._lock = threading.Lock()

    def copy_of(self, array: Array) -> Block:
        """The one row-major copy of `array`. It is kept while both the array and the function live."""
        key = id(array)
        with self._lock:
            if key not in self._copies:
                self._copies[key] = weakref.ref(array, _forgetting(self, key)), self._upload(array)
            return self._copies[key][1]

    def _upload(self, array: Array) -> Block:
        self._pool.write(copy := self._pool.lasting(array.nbytes), array)
        return copy


def _forgetting(constants: Constants, key: int) -> Callable[[object], object]:
    owner = weakref.ref(constants)  # A cycle would keep the weights of a dropped model until a collection.
    return lambda _: (alive := owner()) and alive._copies.pop(key, None)
