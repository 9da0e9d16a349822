"""Integer tensors that change evenly along each axis: see `TensorType.steps`.

The bounds of any slice of one are known exactly, which gives constraints where it is used as an index.
"""

from dataclasses import replace

import numpy as np

from . import dims
from .context import ShapeContext
from .dims import Dim
from .dtypes import Array
from .tensor import Shape, Steps, TensorType


def of_array(array: Array, low: int, high: int) -> Steps | None:
    """The steps of a constant whose elements range from `low` to `high`."""
    if low == high or max(-low, high) >= 2**62:  # Differences must fit int64.
        return None
    first = array.item(0)
    steps = [
        array.item(tuple(int(k == axis) for k in range(array.ndim))) - first if size > 1 else 0
        for axis, size in enumerate(array.shape)
    ]
    if sum(abs(step) * (size - 1) for step, size in zip(steps, array.shape, strict=True)) != high - low:
        return None
    wide = array.astype(np.int64, copy=False)
    even = all((np.diff(wide, axis=axis) == step).all() for axis, step in enumerate(steps))
    return tuple(map(dims.as_dim, steps)) if even else None


def is_consecutive(x: TensorType) -> bool:
    """Whether every integer between the bounds of `x` is known to occur in it."""
    return x.steps is not None and all(step in (-1, 0, 1) for step in x.steps)


def broadcast(ctx: ShapeContext, x: TensorType, shape: Shape) -> Steps | None:
    """The steps of `x` once it is broadcast to `shape`."""
    if x.steps is None:
        return (dims.ZERO,) * len(shape) if x.bounds is not None and x.bounds[0] == x.bounds[1] else None
    steps = [dims.ZERO] * (len(shape) - x.rank)
    for step, size, target in zip(x.steps, x.shape, shape[len(steps) :], strict=True):
        if step != 0 and size != 1 and not ctx.proves_equal(size, target):
            return None  # The axis is repeated at some sizes only.
        steps.append(dims.ZERO if size == 1 else step)
    return tuple(steps)


def reshaped(x: TensorType, source: Shape, shape: Shape) -> Steps | None:
    """The steps of `x`, whose shape is `source`, if `shape` only adds or drops axes of size 1."""
    if x.steps is None or [size for size in source if size != 1] != [size for size in shape if size != 1]:
        return None
    kept = (step for step, size in zip(x.steps, source, strict=True) if size != 1)
    return tuple(dims.ZERO if size == 1 else next(kept) for size in shape)


def sliced(ctx: ShapeContext, x: TensorType, axis: int, start: Dim, stride: int, size: Dim) -> TensorType:
    """The type of a slice of `x`, without contents."""
    result = x.with_dim(axis, size)
    if size == x.shape[axis] or (x.bounds is not None and x.bounds[0] == x.bounds[1]):
        result = replace(result, bounds=x.bounds)
    if x.bounds is None or x.steps is None:
        return result
    (low, high), step = x.bounds, x.steps[axis]
    end = dims.add(start, dims.mul(dims.sub(size, 1), stride))
    first, last = (start, end) if stride > 0 else (end, start)
    # How much the elements change over what is cut off at the front, and at the back.
    front, back = dims.mul(step, first), dims.mul(step, dims.sub(x.shape[axis], dims.add(last, 1)))
    if ctx.proves(dims.ge(step, 0)):
        bounds = dims.add(low, front), dims.sub(high, back)
    elif ctx.proves(dims.le(step, 0)):
        bounds = dims.sub(low, back), dims.add(high, front)
    else:
        return result
    steps = (*x.steps[:axis], dims.mul(step, stride), *x.steps[axis + 1 :])
    return replace(result, bounds=bounds, steps=steps)
