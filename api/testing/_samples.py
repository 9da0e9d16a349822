"""Seeded arrays in any layout. A few numbers describe each, so they shrink well and are short to print."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dimfuse.shapes.dtypes import BOOL, COMPLEX, INEXACT, Array, DType
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.signature import ALIGNMENT

from ._requests import as_dtype, as_integer, as_shape

_USUAL_INTEGERS = {"b": (0, 1), "u": (0, 99), "i": (-50, 49)}


def sample(
    shape: int | Sequence[int],
    dtype: DTypeLike = np.float32,
    seed: int = 0,
    skip: int = 0,
    *,
    low: float | None = None,
    high: float | None = None,
    strides: Sequence[int] | None = None,
) -> Array:
    """Random values from `low` to `high`, both included, laid out as by `placed`.

    Without bounds, floats are eighths from -4 to 4: every float type holds them, and their sums are exact.
    """
    random, shape, dtype = (
        np.random.default_rng(as_integer("seed", seed, 0)),
        as_shape(shape),
        as_dtype(dtype),
    )
    require_bounds(low, high, dtype)

    def reals() -> Array:
        if low is None or high is None:
            return random.integers(-32, 33, shape) / 8
        return random.uniform(low, high, shape)

    if dtype in INEXACT:
        values = reals() + 1j * reals() if dtype in COMPLEX else reals()
    else:
        least, most = _USUAL_INTEGERS.get(dtype.kind, (0, 3)) if low is None or high is None else (low, high)
        values = random.integers(int(least), int(most) + 1, shape, np.uint64 if most >= 2**63 else np.int64)
    if dtype.kind == "O":
        return np.asarray(values).astype(str).astype(object)
    return placed(np.asarray(values).astype(dtype), skip, strides)


def require_bounds(low: Any, high: Any, dtype: DType | None = None) -> None:
    if low is None and high is None:
        return
    if not (isinstance(low, Real) and isinstance(high, Real) and 0 <= float(high) - float(low) < math.inf):
        raise InputError(
            f"the bounds of values are two finite numbers, lower first; got {low!r} and {high!r}"
        )
    if dtype is not None and not _holds(dtype, low, high):
        numbers = "numbers" if dtype in INEXACT else "whole numbers"
        raise InputError(f"{dtype.name} does not hold the {numbers} from {low} to {high}")


def _holds(dtype: DType, low: Any, high: Any) -> bool:
    if dtype in INEXACT:
        return bool(max(-low, high) <= float(ml_dtypes.finfo(dtype).max))
    if dtype.kind not in "iub":
        return True
    least, most = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(least <= low and high <= most and low == int(low) and high == int(high))


def placed(array: ArrayLike, skip: int = 0, strides: Sequence[int] | None = None) -> Array:
    """A copy whose first element lies `skip` elements past an aligned address.

    `strides` are in elements, and row-major by default. Along a stride of 0 the first element repeats.
    """
    array, skip = np.asarray(array), as_integer("skip", skip, 0)
    if array.dtype.hasobject:
        raise InputError("an array of objects cannot be placed")
    strides = Layout().strides(array.shape) if strides is None else strides
    if len(strides) != array.ndim:
        raise InputError(f"an array of shape {array.shape} cannot have the strides {tuple(strides)}")
    steps = [stride * array.itemsize for stride in strides]
    reaches = [max(size - 1, 0) * step for size, step in zip(array.shape, steps, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    memory = np.zeros(sum(map(abs, reaches)) + ALIGNMENT + (skip + 1) * array.itemsize, np.uint8)
    start = before + -(memory.ctypes.data + before) % ALIGNMENT + skip * array.itemsize
    moved: Array = np.ndarray(array.shape, array.dtype, memory, start, steps)
    distinct = (*(slice(None if step else 1) for step in steps), ...)
    moved[distinct] = array[distinct]
    return moved


@dataclass(frozen=True, slots=True)
class Layout:
    """A way to lay out arrays of one rank, whatever their sizes. The default is row-major, for any rank."""

    skip: int = 0
    order: tuple[int, ...] = ()  # The axes, from outermost to innermost.
    steps: tuple[int, ...] = ()  # As in a slice. An axis with 0 is broadcast.
    gaps: tuple[int, ...] = ()  # Unused places at the end of each axis.

    def strides(self, shape: Sequence[int]) -> tuple[int, ...]:
        rank = len(shape)
        steps, gaps, strides, room = self.steps or (1,) * rank, self.gaps or (0,) * rank, [0] * rank, 1
        for axis in reversed(self.order or range(rank)):
            strides[axis] = room * steps[axis]
            room *= max(shape[axis] * abs(steps[axis]), 1) + gaps[axis]
        return tuple(strides)

    def copy_of(self, array: Array) -> Array:
        return array if array.dtype.kind == "O" else placed(array, self.skip, self.strides(array.shape))


@dataclass(frozen=True, slots=True)
class Sampled:
    """A call of `sample` that has yet to be made."""

    shape: tuple[int, ...]
    dtype: DType
    seed: int = 0
    low: float | None = None
    high: float | None = None
    layout: Layout = field(default_factory=Layout)


Recipe = Sampled | Array


def made(recipe: Recipe) -> Array:
    if not isinstance(x := recipe, Sampled):
        return x
    strides = x.layout.strides(x.shape)
    return sample(x.shape, x.dtype, x.seed, x.layout.skip, low=x.low, high=x.high, strides=strides)
