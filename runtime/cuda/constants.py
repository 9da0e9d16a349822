"""The copies of weights on the GPU. They lie outside the pool, so a dropped model frees them for all."""

import threading
import weakref
from collections.abc import Callable
from functools import partial

import numpy as np

from ...shapes.dtypes import Array
from .memory import Allocation, Pool, upload


class Constants:
    """Those of one compiled function. Two functions share none: an array may change between their traces."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._copies: dict[int, tuple[weakref.ref[Array], Allocation]] = {}
        self._lock = threading.Lock()

    def copy_of(self, array: Array) -> Allocation:
        """The one row-major copy of `array`. It is kept while both the array and the function live."""
        key = id(array)
        with self._lock:
            if key not in self._copies:
                self._copies[key] = weakref.ref(array, _forgetting(self, key)), self._upload(array)
            return self._copies[key][1]

    def _upload(self, array: Array) -> Allocation:
        copy = self._pool.insist(partial(Allocation, self._pool.context, array.nbytes))
        with self._pool.context:
            upload(copy.address, np.asarray(array, order="C"))
        return copy


def _forgetting(constants: Constants, key: int) -> Callable[[object], object]:
    owner = weakref.ref(constants)  # A cycle would keep the weights of a dropped model until a collection.
    return lambda _: (alive := owner()) and alive._copies.pop(key, None)
