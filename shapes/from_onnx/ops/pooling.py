"""Pooling, over windows and over whole images. Sizes are rounded as onnxruntime rounds them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import INT64
from ...graph import Value
from ...ops.windows import lowest
from ...tensor import Shape
from ..call import Call
from ..registry import translates
from .windows import Window, placement, windows_of


class PooledAxis(NamedTuple):
    count: Dim  # Of windows.
    before: Dim
    padded: Dim  # The length with its padding.


class Pooling:
    """Where the windows of a pooling node lie on `x`."""

    def __init__(
        self, node: Call, x: Value, *, kernel_shape: Sequence[int], ceil_mode: int = 0, **sliding: Any
    ) -> None:
        node.require_rank(x, "the input", len(kernel_shape) + 2)
        require_images(node, x)
        self._node, self._kernel = node, tuple(kernel_shape)
        self._windows = windows_of(node, kernel_shape, **sliding)
        self._axes = [
            self.along(window, size, ceil=bool(ceil_mode))
            for window, size in zip(self._windows, x.shape[2:], strict=True)
        ]
        self.shape = (*x.shape[:2], *(axis.count for axis in self._axes))

    def along(self, window: Window, size: Dim, *, ceil: bool) -> PooledAxis:
        """Other frameworks round in other ways."""
        return _pooled_axis(self._node, window, size, ceil=ceil)

    def reduce(self, op: str, x: Value) -> Value:
        return self._emit(op, x, [axis.before for axis in self._axes])

    def windows(self, x: Value, fill: float) -> Value:
        return self._emit("unfold", x, [axis.before for axis in self._axes], fill=fill)

    def taps(self, x: Value, *, with_padding: bool) -> Value:
        """How many taps of each window lie on `x`. With `ceil_mode`, some lie beyond even the padding."""
        image = [axis.padded for axis in self._axes] if with_padding else x.shape[2:]
        ones = idioms.full(self._node.builder, [1, 1, *image], 1, x.dtype)
        return self._emit(
            "pool_sum", ones, [dims.ZERO if with_padding else axis.before for axis in self._axes]
        )

    def _emit(self, op: str, x: Value, offsets: Sequence[Dim], **more: Any) -> Value:
        return self._node.emit(
            op, x, kernel=self._kernel, **placement(self._windows, self.shape[2:], offsets), **more
        )


def require_images(node: Call, x: Value) -> None:
    """Only the batch may be empty, and then anything may."""
    batch, *rest = node.require_rank(x, "the input", 3, math.inf)
    node.require_filled(*rest, what="an image", unless_empty=[batch])


def _pooled_axis(node: Call, window: Window, size: Dim, *, ceil: bool) -> PooledAxis:
    ctx, stride = node.ctx, window.stride
    before, padding = dims.as_dim(window.before), dims.as_dim(window.before + window.after)
    if window.same:
        # onnxruntime pads as if the kernel were not dilated. ONNX's own tests rule that out for the average.
        padding = ctx.simplify(
            window.shortfall(size, window.extent if node.op == "AveragePool" else window.kernel)
        )
        before = window.leading(padding)
        if window.kernel < stride:  # Then the padding may be negative, and its half is rounded towards zero.
            before = ctx.select(dims.ge(padding, 0), before, window.leading(dims.add(padding, 1)))
    slack = ctx.simplify(dims.sub(dims.add(size, padding), window.extent))
    ctx.require(dims.gt(slack, -2 * stride), "the window must not be two strides longer than its padded axis")
    rounded_up = dims.add(dims.ceildiv(slack, stride), 1)
    if ceil and window.same:
        count = rounded_up
    elif ceil:  # A last window that would start behind the input is dropped.
        overhang = int(window.after - window.extent)
        count = dims.ceildiv(dims.add(size, before, max(min(overhang + stride, 0), overhang)), stride)
    else:  # The quotient is rounded towards zero, so a window that is a little too long still counts.
        count = dims.add(dims.floordiv(slack, stride), 1)
        if stride > 1 and not ctx.proves(dims.ge(slack, 0)):
            count = dims.maximum(count, ctx.simplify(dims.minimum(rounded_up, 1)))
    return PooledAxis(ctx.simplify(count), before, dims.add(size, padding))


@translates("MaxPool")
def max_pool(node: Call, x: Value, *, storage_order: int = 0, **sliding: Any) -> list[Value]:
    pooling = Pooling(node, x, **sliding)
    y = pooling.reduce("pool_max", x)
    if node.output_count == 1:
        return [y]
    if node.shapes_only:
        return [y, node.opaque(INT64, y.shape)]
    first = first_maxima(node, pooling, x)
    if storage_order:
        first = _in_column_major(node, first, x.shape[2:])
    planes = node.emit(
        "reshape",
        node.emit("iota", size=dims.mul(*x.shape[:2]), dtype=INT64),
        shape=[*x.shape[:2], *[1] * (x.rank - 2)],
    )
    return [y, node.emit("add", node.emit("mul", planes, dims.mul(*x.shape[2:])), first)]


def first_maxima(node: Call, pooling: Pooling, x: Value) -> Value:
    """The row-major place in its image of each window's first maximum."""
    emit, nowhere = node.emit, int(np.iinfo(INT64).max)
    places = emit(
        "reshape", emit("iota", size=dims.mul(*x.shape[2:]), dtype=INT64), shape=[1, 1, *x.shape[2:]]
    )
    taps = pooling.windows(x, lowest(x.dtype))
    over = {"axes": range(x.rank, taps.rank), "allow_empty": True}
    is_peak = emit("or", emit("eq", taps, emit("max", taps, keepdims=True, **over)), emit("ne", taps, taps))
    return emit("min", emit("where", is_peak, pooling.windows(places, nowhere), nowhere), **over)


def _in_column_major(node: Call, places: Value, image: Shape) -> Value:
    turned = node.builder.constant(0, INT64)
    for size in image[::-1]:
        turned = node.emit("add", node.emit("mul", turned, size), node.emit("mod", places, size))
        places = node.emit("floordiv", places, size)
    return turned


@translates("AveragePool")
def average_pool(node: Call, x: Value, *, count_include_pad: int = 0, **sliding: Any) -> Value:
    pooling, wide = Pooling(node, x, **sliding), node.widen(x)
    taps = node.emit("maximum", pooling.taps(wide, with_padding=bool(count_include_pad)), 1)
    return node.narrow(node.emit("div", pooling.reduce("pool_sum", wide), taps), x.dtype)


@translates("LpPool")
def lp_pool(node: Call, x: Value, *, p: int = 2, **sliding: Any) -> Value:
    total = Pooling(node, x, **sliding).reduce("pool_sum", _powers(node, x, p))
    return node.narrow(node.emit("pow", total, 1 / p), x.dtype)


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Call, x: Value) -> Value:
    require_images(node, x)
    if node.op == "GlobalMaxPool":
        return node.emit("max", x, axes=range(2, x.rank), keepdims=True, allow_empty=True)
    return node.emit("mean", x, axes=range(2, x.rank), keepdims=True)


@translates("GlobalLpPool")
def global_lp_pool(node: Call, x: Value, *, p: int = 2) -> Value:
    require_images(node, x)
    total = node.emit("sum", _powers(node, x, p), axes=range(2, x.rank), keepdims=True)
    return node.narrow(node.emit("pow", total, 1 / p), x.dtype)


def _powers(node: Call, x: Value, p: int) -> Value:
    if p < 1:
        raise node.ctx.error(f"p must be positive, got {p}")
    return node.emit("pow", node.emit("abs", node.widen(x)), p)


@translates("MaxUnpool")
def max_unpool(
    node: Call,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Sequence[int],
    **sliding: Any,
) -> Value:
    batch, channels, *image = node.require_rank(x, "the input", len(kernel_shape) + 2)
    node.require_shape(indices, "the indices", x.shape)
    windows = zip(windows_of(node, kernel_shape, **sliding), image, strict=True)
    least = [dims.sub(window.covered(size), window.before + window.after) for window, size in windows]
    node.require_filled(*least, what="the result")
    shape = (
        [batch, channels, *least] if output_shape is None else node.sizes(output_shape, "the output's shape")
    )
    y = idioms.full(node.builder, shape, 0, x.dtype)
    node.require_shape(y, "the result", [batch, channels, *[None] * len(image)])
    roomy = dims.ge(y.type.size, dims.mul(batch, channels, *least))
    node.ctx.require(roomy, "the result must hold all that the windows cover")
    flat = node.emit("scatter", node.emit("reshape", y, shape=[y.type.size]), x, indices)
    return node.emit("reshape", flat, shape=y.shape)
