"""Gives each temporary buffer an offset in one arena, as a formula that is right at every size of the case.

Offsets must be aligned, but rounding each size up would bury the formulas in quotients. So a size that may
not be a multiple of `GRANULE` gets that many bytes more, and only the final offsets are rounded, down.
"""

import math
import random
from collections.abc import Iterable, Sequence

import numpy as np
from sympy import Symbol

from ..shapes import dims
from ..shapes.dims import Dim
from .case import Case
from .host import Arena, Step
from .ir import Buffer
from .liveness import temporaries
from .loops import Memory
from .packing import Samples, pack

GRANULE = 256
"""Every offset is a multiple of this, as cuBLAS asks of its workspace and prefers for its operands."""

_SAMPLES = 48
_WIDEST_RANGE = 1 << 13


def lay_out(steps: Sequence[Step], memory: Memory, case: Case) -> Arena:
    lives = temporaries(steps, memory)
    if not lives:
        return Arena(definitions={}, offsets={}, workspace=dims.ZERO, nbytes=dims.ZERO)
    buffers = list(lives)
    sizes = [_padded(buffer, memory.sizes[buffer]) for buffer in buffers]
    levels, offsets = _Levels(case), {}
    skyline = [dims.ZERO] * len(steps)  # At each step, where the buffers that have been placed end.
    for block in pack(list(lives.values()), _sampled(sizes, case)):
        first, last = lives[buffers[block]]
        start = levels.highest(skyline[first : last + 1])
        offsets[buffers[block]] = _rounded_down(start)
        skyline[first : last + 1] = [dims.add(start, sizes[block])] * (last + 1 - first)
    top = levels.highest(skyline)
    return Arena(definitions=levels.definitions, offsets=offsets, workspace=_rounded_down(top), nbytes=top)


class _Levels:
    """Names each distinct maximum, so that no formula nests and equal layers share theirs."""

    def __init__(self, case: Case) -> None:
        self.definitions: dict[Symbol, Dim] = {}
        self._case = case
        self._names: dict[Dim, Symbol] = {}

    def highest(self, ends: Iterable[Dim]) -> Dim:
        level = dims.maximum(*dict.fromkeys(ends))
        if not isinstance(level, dims.Max):
            return level
        if level not in self._names:
            self._names[level] = name = self._case.fresh("level")
            self._case.declare(name, self._case.example(level))
            self.definitions[name] = level
        return self._names[level]


def _padded(buffer: Buffer, size: Dim) -> Dim:
    nbytes = dims.mul(size, buffer.dtype.itemsize)
    if nbytes.is_Integer:
        return _rounded_down(dims.add(nbytes, GRANULE - 1))
    return nbytes if dims.mod(nbytes, GRANULE) == dims.ZERO else dims.add(nbytes, GRANULE)


def _rounded_down(offset: Dim) -> Dim:
    return dims.mul(dims.floordiv(offset, GRANULE), GRANULE)


def _sampled(sizes: Sequence[Dim], case: Case) -> Samples:
    """``[size, sample]``, with each dim spread over its range on a logarithmic scale.

    Samples ignore the example call, so that the layout does not depend on which call came first.
    """
    distinct = dict.fromkeys(sizes)
    used = set().union(*map(dims.symbols_of, (*distinct, *case.definitions.values())))
    ranges = {}
    for symbol in sorted(used - case.definitions.keys(), key=dims.to_text):
        low, high = case.facts.bounds(symbol)
        low = max(low or 0, 0)
        ranges[symbol] = low, low + _WIDEST_RANGE if high is None else min(high, low + _WIDEST_RANGE)
    generator, values = random.Random(0), {size: np.empty(_SAMPLES) for size in distinct}
    for k in range(_SAMPLES):
        sample = {symbol: _between(*limits, generator) for symbol, limits in ranges.items()}
        for symbol, formula in case.definitions.items():
            sample[symbol] = dims.evaluate(formula, sample)
        for size, found in values.items():
            found[k] = max(dims.evaluate(size, sample), GRANULE)  # A sample may break a guard.
    return np.stack([values[size] for size in sizes])


def _between(low: int, high: int, generator: random.Random) -> int:
    """Either end comes up often, since that is where one kind of tensor outweighs the others."""
    share = min(max(generator.uniform(-0.15, 1.15), 0), 1)
    return low + round(math.pow(high - low + 1, share)) - 1
