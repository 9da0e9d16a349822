"""The forms of a convolution, chosen by its type and the shape of its weight."""

import math
from typing import Any

import numpy as np

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import DimLike
from ...shapes.dtypes import FLOAT32, widened
from ...shapes.graph import Value
from ...shapes.signature import ALIGNMENT
from . import strips

_WIDEST_WINDOW = 128
"""For a strip, whose code for a row of taps is unrolled."""
_NARROWEST_GROUP = 32
"""Tensor cores take so many filters at a time, so narrower groups are merged."""


def convolve(builder: GraphBuilder, x: Value, weight: Value, *, groups: int, **window: Any) -> Value:
    if groups > 1 and weight.shape[1] == 1:
        if _suits_strips(weight, groups, window):
            return _in_strips(builder, x, weight, window)
        return _by_taps(builder, x, weight, groups, window)
    if _suits_tensor_cores(weight, window):
        return packed(builder, x, weight, groups, window)
    return _as_product(builder, x, weight, groups, window)


def zero_extended(builder: GraphBuilder, x: Value, axis: int, size: DimLike) -> Value:
    """`x` with zeros after it along `axis`, up to `size`."""
    widths = [(0, dims.sub(size, x.shape[axis]) if k == axis else 0) for k in range(x.rank)]
    return idioms.pad(builder, x, widths, builder.constant(0, x.dtype))


def _suits_our_kernels(weight: Value) -> bool:
    """They are compiled for the sizes of the weight, and add up in float32."""
    return widened(weight.dtype) == FLOAT32 and all(size.is_Integer and size > 0 for size in weight.shape)


def _suits_strips(weight: Value, groups: int, window: dict[str, Any]) -> bool:
    if not _suits_our_kernels(weight) or weight.shape[0] != groups or groups % strips.CHANNELS:
        return False
    return int(weight.shape[-1] * window["dilations"][-1] + window["strides"][-1]) <= _WIDEST_WINDOW


def _suits_tensor_cores(weight: Value, window: dict[str, Any]) -> bool:
    if not _suits_our_kernels(weight):
        return False
    # Patches that do not overlap take no more room than their image, which would be copied anyway to pad it.
    is_padded = int(weight.shape[1]) % _vector(weight) != 0
    return not (is_padded and weight.shape[2:] == window["strides"] and max(window["strides"]) > 1)


def _vector(weight: Value) -> int:
    return ALIGNMENT // weight.dtype.itemsize


def _in_strips(builder: GraphBuilder, x: Value, weight: Value, window: dict[str, Any]) -> Value:
    factors = idioms.transpose(builder, weight, [*range(2, weight.rank), 1, 0])
    return builder.add("depthwise_conv", x, idioms.squeeze(builder, factors, [-2]), **window)


def _by_taps(builder: GraphBuilder, x: Value, weight: Value, groups: int, window: dict[str, Any]) -> Value:
    """A sum over the taps, with the weights of each tap side by side as the channels are."""
    (filters, _, *kernel), rank = weight.shape, x.rank - 2
    taps = builder.add("unfold", x, kernel=tuple(kernel), **window)
    taps = idioms.unsqueeze(builder, idioms.transpose(builder, taps, [0, *range(2, taps.rank), 1]), [-1])
    factors = idioms.transpose(builder, weight, [*range(2, weight.rank), 0, 1])
    factors = builder.add("reshape", factors, shape=[*kernel, groups, dims.floordiv(filters, groups)])
    total = builder.add("sum", builder.add("mul", taps, factors), axes=range(1 + rank, 1 + 2 * rank))
    return _channels_first(builder, total, [x.shape[0], *window["shape"], filters])


def packed(
    builder: GraphBuilder, x: Value, weight: Value, groups: int, window: dict[str, Any], *padding: Value
) -> Value:
    """For our own kernel, which moves the channels of a group in whole vectors."""
    weight, groups = _with_wider_groups(builder, weight, groups)
    (batch, _, *image), channels = x.shape, int(weight.shape[1])
    padded = math.ceil(channels / _vector(weight)) * _vector(weight)
    if padded != channels:
        x = builder.add("reshape", x, shape=[batch, groups, channels, *image])
        x = builder.add(
            "reshape", zero_extended(builder, x, 2, padded), shape=[batch, groups * padded, *image]
        )
    weight = idioms.transpose(builder, zero_extended(builder, weight, 1, padded), [0, *range(2, x.rank), 1])
    return builder.add("packed_conv", x, weight, *padding, groups=groups, **window)


def _with_wider_groups(builder: GraphBuilder, weight: Value, groups: int) -> tuple[Value, int]:
    """Narrow groups as fewer ones, whose weights are block-diagonal."""
    filters, channels, *kernel = map(int, weight.shape)
    most = min(_NARROWEST_GROUP // max(channels, filters // groups), groups)
    merged = max((count for count in range(1, most + 1) if groups % count == 0), default=1)
    if merged == 1:
        return weight, groups
    blocks = builder.add(
        "reshape", weight, shape=[groups // merged, merged, filters // groups, 1, channels, *kernel]
    )
    diagonal = np.eye(merged, dtype=bool).reshape(merged, 1, merged, *[1] * (1 + len(kernel)))
    blocks = builder.add("where", builder.constant(diagonal), blocks, builder.constant(0, weight.dtype))
    return builder.add("reshape", blocks, shape=[filters, merged * channels, *kernel]), groups // merged


def _as_product(builder: GraphBuilder, x: Value, weight: Value, groups: int, window: dict[str, Any]) -> Value:
    """The windows as the rows of a matrix, times the weights, for each group."""
    (filters, channels, *kernel), batch, shape = weight.shape, x.shape[0], window["shape"]
    taps = builder.add("unfold", x, kernel=tuple(kernel), **window)
    taps = builder.add("reshape", taps, shape=[batch, groups, channels, *shape, *kernel])
    pixel_axes, tap_axes = range(3, 3 + len(shape)), range(3 + len(shape), taps.rank)
    # A row runs along what lies together in the image. One with few channels is an input, and has planes.
    if channels.is_Integer and channels < _vector(weight):
        rows = idioms.transpose(builder, taps, [1, 0, *pixel_axes, 2, *tap_axes])
    else:
        rows = idioms.transpose(builder, taps, [1, 0, *pixel_axes, *tap_axes, 2])
        weight = idioms.transpose(builder, weight, [0, *range(2, weight.rank), 1])
    depth = dims.mul(channels, *kernel)
    rows = builder.add("reshape", rows, shape=[groups, dims.mul(batch, *shape), depth])
    columns = builder.add("reshape", weight, shape=[groups, dims.floordiv(filters, groups), depth])
    product = builder.add("matmul", rows, idioms.transpose(builder, columns, [0, 2, 1]))
    return _channels_first(builder, idioms.transpose(builder, product, [1, 0, 2]), [batch, *shape, filters])


def _channels_first(builder: GraphBuilder, y: Value, shape: list[DimLike]) -> Value:
    """`y`, which has the elements of ``[B, *image, C]``, as ``[B, C, *image]``."""
    last = len(shape) - 1
    return builder.add(
        "transpose", builder.add("reshape", y, shape=shape), permutation=[0, last, *range(1, last)]
    )
