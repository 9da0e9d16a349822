"""Pooling: over sliding windows, and over the bins into which a number of results divides an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import FLOAT32, FLOAT64, INT32, INT64
from ...from_onnx.ops import pooling
from ...from_onnx.ops.windows import Window
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import from_format, padding_of, sliding, to_format


class _Pooling(pooling.Pooling):
    def along(self, window: Window, size: Dim, *, ceil: bool) -> pooling.PooledAxis:
        """With `ceil`, Paddle keeps even a last window that starts behind the image."""
        ctx, stride = self._node.ctx, window.stride
        ctx.require(dims.ge(size, 1), "an image must not be empty")
        before, padding = padding_of(ctx, window, size)
        counted = dims.add(size, before, before)  # An average takes both ends to be padded as the first is.
        if window.same and (not ceil or window.kernel >= stride):
            return pooling.PooledAxis(dims.ceildiv(size, stride), before, counted)
        slack = ctx.simplify(dims.sub(dims.add(size, padding, ceil * (stride - 1)), window.kernel))
        ctx.require(dims.gt(slack, -stride), "the window must not be a stride longer than its padded axis")
        count = dims.maximum(dims.add(dims.floordiv(slack, stride), 1), 1)  # C rounds towards zero.
        return pooling.PooledAxis(ctx.simplify(count), before, counted)


@translates("pool2d", "pool3d", "lp_pool2d")
def pool(
    node: Call,
    x: Value,
    kernel_size: list[Dim],
    *,
    strides: list[int],
    paddings: list[int],
    pooling_type: str,
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: str = "NCHW",
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    norm_type: float = 2,
) -> Value:
    kind = node.choice(pooling_type, "the pooling type", "max", "avg", "lp")
    images = from_format(node, x, data_format, len(kernel_size) + 2)
    terms = images if kind == "max" else node.widen(images)
    if kind == "lp":
        if not norm_type:
            raise node.ctx.error("the norm must not be 0")
        terms = node.emit("pow", terms, norm_type)
    if global_pooling or adaptive:
        counts = [dims.ONE] * len(kernel_size) if global_pooling else kernel_size
        y = _binned(node, terms, counts, {"max": "max", "avg": "mean", "lp": "sum"}[kind])
    else:
        window = sliding(node, len(kernel_size), strides, paddings, padding_algorithm)
        windows = _Pooling(node, terms, kernel_shape=_fixed(node, kernel_size), ceil_mode=ceil_mode, **window)
        y = windows.reduce("pool_max" if kind == "max" else "pool_sum", terms)
        if kind == "avg":
            y = node.emit("div", y, node.emit("maximum", windows.taps(terms, with_padding=not exclusive), 1))
        elif kind == "max" and ceil_mode and x.dtype in (FLOAT32, FLOAT64):  # Of a window without a tap.
            y = node.emit("maximum", y, float(np.finfo(FLOAT32).min))
    if kind == "lp":
        y = node.emit("pow", y, 1 / norm_type)
    return to_format(node, node.narrow(y, x.dtype), data_format)


@translates("max_pool2d_with_index", "max_pool3d_with_index")
def max_pool_with_index(
    node: Call,
    x: Value,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    """With the row-major place in its image of each first maximum."""
    node.require_rank(x, "the input", len(kernel_size) + 2)
    if global_pooling or adaptive:
        counts = [dims.as_dim(1 if global_pooling else count) for count in kernel_size]
        y, places = _binned(node, x, counts, "max"), _first_maxima_of_bins(node, x, counts)
    else:
        window = sliding(node, len(kernel_size), strides, paddings)
        windows = _Pooling(node, x, kernel_shape=kernel_size, ceil_mode=ceil_mode, **window)
        y, places = windows.reduce("pool_max", x), pooling.first_maxima(node, windows, x)
    return y, node.cast(places, INT32)


def _fixed(node: Call, kernel: Sequence[Dim]) -> list[int]:
    if not all(size.is_Integer for size in kernel):
        raise node.ctx.unsupported("the window's size must be known before the program runs")
    return list(map(int, kernel))


def _bins(node: Call, size: Dim, count: Dim) -> tuple[Any, Any]:
    """``[count, taps]``: the places of each bin, and which are its own. The others repeat its last."""
    index = node.tensor(idioms.positions(node.builder, count, 0, 2))
    length, bins = (node.tensor(idioms.scalar(node.builder, dim, INT64)) for dim in (size, count))
    start, last = index * length // bins, ((index + 1) * length - 1) // bins
    most = dims.floordiv(dims.add(size, count, count, -2), count)
    places: Any = start + node.tensor(idioms.positions(node.builder, most, 1, 2))
    return np.minimum(places, last), places <= last


def _binned(node: Call, x: Value, counts: Sequence[Dim], op: str) -> Value:
    """The `op` of each bin, one axis after the other. Bins overlap where they do not divide their axis."""
    node.require_filled(*x.shape[2:], *counts, what="an image")
    if whole := [axis for axis, count in enumerate(counts, start=2) if count == 1]:
        x = node.emit(op, x, axes=whole, keepdims=True)
    for axis, count in reversed(list(enumerate(counts, start=2))):
        size = x.shape[axis]
        if node.ctx.proves_equal(size, count):
            continue
        if node.ctx.proves(dims.eq(dims.mod(size, count), 0)):
            split = (*x.shape[:axis], count, dims.floordiv(size, count), *x.shape[axis + 1 :])
            x = node.emit(op, node.emit("reshape", x, shape=split), axes=[axis + 1])
            continue
        places, own = _bins(node, size, count)
        taps: Any = node.tensor(idioms.take(node.builder, x, places.value, axis, wrap=False))
        own = own[(..., *[None] * (x.rank - axis - 1))]
        total = taps.max(axis + 1) if op == "max" else np.where(own, taps, 0).sum(axis + 1)
        x = (total / own.sum(1).astype(x.dtype) if op == "mean" else total).value
    return x


def _first_maxima_of_bins(node: Call, x: Value, counts: Sequence[Dim]) -> Value:
    peaks: Any = node.tensor(x)
    found: Any = node.tensor(idioms.arange(node.builder, 0, dims.mul(*x.shape[2:]))).reshape(peaks.shape[2:])
    found = np.broadcast_to(found, peaks.shape)
    for axis, count in reversed(list(enumerate(counts, start=2))):
        places, _ = _bins(node, x.shape[axis], count)
        taps, found = peaks.take(places, axis), found.take(places, axis)
        first = taps.argmax(axis + 1, keepdims=True)
        peaks, found = taps.max(axis + 1), np.take_along_axis(found, first, axis + 1).squeeze(axis + 1)
    result: Value = found.value
    return result


@translates("unpool", "unpool3d")
def unpool(
    node: Call,
    x: Value,
    indices: Value,
    output_size: list[Dim],
    *,
    data_format: str = "NCHW",
) -> Value:
    """Each element goes to the place in its image that `indices` has for it. The rest is 0."""
    node.choice(data_format, "the data format", "NCHW", "NCDHW")
    batch, channels, *_ = node.require_rank(x, "the input", len(output_size) + 2)
    node.require_shape(indices, "the indices", x.shape)
    blank = idioms.full(node.builder, [batch, channels, dims.mul(*output_size)], 0, x.dtype)
    planes = (idioms.positions(node.builder, x.shape[axis], axis, x.rank) for axis in (0, 1))
    flat = node.emit("scatter", blank, x, *planes, node.cast(indices, INT64), wrap=False)
    return node.emit("reshape", flat, shape=[batch, channels, *output_size])
