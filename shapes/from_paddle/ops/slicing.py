"""Reading and writing slices."""

from typing import Any

from ... import dims, idioms
from ...dims import Dim
from ...from_numpy import Tensor
from ...from_numpy.indexing import EVERYTHING
from ...from_numpy.scalars import size_of
from ...graph import Value
from ..call import Call
from ..registry import translates
from .creation import constant

_OPEN_END = 2**31 - 1
"""Paddle writes this, or its negative, for a bound that is left out."""


def _bound(bound: Dim) -> Dim:
    if bound.is_Integer and abs(bound) in (_OPEN_END, _OPEN_END + 1):
        return dims.as_dim(idioms.BEYOND_ANY_SIZE if bound > 0 else -idioms.BEYOND_ANY_SIZE)
    return bound


def _element(node: Call, x: Value, axis: int, index: Dim) -> Value:
    """The slice of one element. The axis stays."""
    ctx, length = node.ctx, x.shape[axis]
    ctx.require(
        dims.all_of(dims.ge(index, -length), dims.lt(index, length)), f"the index must lie in axis {axis}"
    )
    return node.emit(
        "slice", x, axis=axis, start=ctx.select(dims.ge(index, 0), index, index + length), step=1, size=1
    )


@translates("slice")
def slice_(
    node: Call, x: Value, starts: list[Dim], ends: list[Dim], *, axes: list[int], decrease_axis: list[int]
) -> Value:
    dropped = node.axes(decrease_axis, x)
    for axis, start, stop in zip(node.axes(axes, x), starts, ends, strict=True):
        if axis in dropped and (dims.sub(stop, start) == 1 or start == -1):
            x = _element(node, x, axis, start)
        else:
            x = idioms.slice_axis(node.builder, x, axis, _bound(start), _bound(stop))
    return idioms.squeeze(node.builder, x, dropped) if dropped else x


@translates("strided_slice")
def strided_slice(
    node: Call, x: Value, starts: list[Dim], ends: list[Dim], strides: list[int], *, axes: list[int]
) -> Value:
    for axis, start, stop, step in zip(node.axes(axes, x), starts, ends, strides, strict=True):
        x = idioms.slice_axis(node.builder, x, axis, _bound(start), _bound(stop), step)
    return x


@translates("crop")
def crop(node: Call, x: Value, shape: list[Dim], offsets: list[Dim]) -> Value:
    for axis, (length, size, start) in enumerate(zip(x.shape, shape, offsets, strict=True)):
        size = length - start if size == -1 else size
        inside = dims.all_of(dims.ge(start, 0), dims.ge(size, 0), dims.le(start + size, length))
        node.ctx.require(inside, f"the part must lie inside axis {axis}")
        x = node.emit("slice", x, axis=axis, start=start, step=1, size=size)
    return x


@translates("set_value_with_tensor")
def set_value_with_tensor(
    node: Call,
    x: Value,
    new: Value,
    starts: list[Dim],
    ends: list[Dim],
    steps: list[int],
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Tensor:
    """``x[key] = new``. `decrease_axes` had an integer in the key, and `none_axes` are its `None`s."""
    key: list[Any] = [EVERYTHING] * x.rank
    dropped = node.axes(decrease_axes, x)
    for axis, start, stop, step in zip(node.axes(axes, x), starts, ends, steps, strict=True):
        first, last = (size_of(node.builder, _bound(bound)) for bound in (start, stop))
        key[axis] = first if axis in dropped else slice(first, last, step)
    for place in none_axes:
        key.insert(place, None)
    result = node.tensor(x)
    result[tuple(key)] = node.tensor(new)
    return result


@translates("set_value")
def set_value(
    node: Call,
    x: Value,
    starts: list[Dim],
    ends: list[Dim],
    steps: list[int],
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
    shape: list[Dim],
    values: Any,
) -> Tensor:
    new = node.emit("reshape", constant(node, values, x.dtype), shape=shape)
    return set_value_with_tensor(
        node, x, new, starts, ends, steps, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )
