"""Checks of the random generator, which gives the same words on every device."""

import numpy as np

from dimfuse.runtime.interface import random_words
from dimfuse.shapes.dtypes import Array

from .bench import Bench, check, require
from .copies import require_writes

_COUNT = 1001


def _drawn(bench: Bench, seed: int, offset: int) -> Array:
    bench.device.random(address := bench.allocate(4 * _COUNT), _COUNT, seed, offset, bench.stream)
    return bench.read(address, 4 * _COUNT)


@check("random.seed_and_offset")
def seed_and_offset(bench: Bench) -> None:
    first = _drawn(bench, 5, 9)
    require(np.array_equal(first, _drawn(bench, 5, 9)), "the same seed and offset gave other words")
    for bit in (1, 40, 63):
        require(not np.array_equal(first, _drawn(bench, 5 ^ 2**bit, 9)), f"bit {bit} of the seed is ignored")
        require(
            not np.array_equal(first, _drawn(bench, 5, 9 ^ 2**bit)), f"bit {bit} of the offset is ignored"
        )


@check("random.philox")
def philox(bench: Bench) -> None:
    for key in (1, 0, 0), (6, 1, 2), (_COUNT, 2**64 - 1, 2**32 + 5), (_COUNT, 2**33 + 7, 2**64 - 3):

        def write(target: int, key: tuple[int, int, int] = key) -> None:
            bench.device.random(target, *key, bench.stream)

        require_writes(bench, write, random_words(*key), 0, f"random with seed {key[1]} and offset {key[2]}")
