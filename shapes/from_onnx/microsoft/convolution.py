"""Convolution and pooling: fused with an activation, quantized, or with the channels stored otherwise."""

import math
from collections.abc import Sequence
from typing import Any

from ... import dims
from ...graph import Value
from ..call import Call
from ..ops.pooling import Pooling
from .contrib import Optional, channels_back, channels_first, contrib, standard
from .quantized import dequantized, quantized

_BLOCKED = "com.microsoft.nchwc"
"""Its tensors keep the shape ``[N, C, H, W]``, with C rounded up to a block that depends on the CPU."""


_ACTIVATIONS = {
    "Relu": (), "Sigmoid": (), "Tanh": (), "HardSwish": (), "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"), "Clip": ("min", "max"),
}  # fmt: skip
"""With the names of their parameters."""


@contrib("FusedConv", "NhwcConv", "NhwcFusedConv")
def fused_conv(
    node: Call,
    x: Value,
    weights: Value,
    bias: Optional = None,
    addend: Optional = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **window: Any,
) -> Value:
    last = node.op.startswith("Nhwc")
    x, weights = (channels_first(node, operand, last) for operand in (x, weights))
    y = channels_back(node, standard(node, "Conv", x, weights, bias, **window), last)
    node.require_shape(addend, "the addend", y.shape)
    y = y if addend is None else node.emit("add", y, addend)
    if not activation:
        return y
    if activation not in _ACTIVATIONS or len(activation_params) != len(_ACTIVATIONS[activation]):
        return node.like(y)
    if activation == "Clip":
        return standard(node, "Clip", y, *(node.builder.constant(x, y.dtype) for x in activation_params))
    return standard(
        node, activation, y, **dict(zip(_ACTIVATIONS[activation], activation_params, strict=True))
    )


@contrib("Conv", domain=_BLOCKED, ignoring="activation activation_params")
def blocked_conv(
    node: Call, x: Value, weights: Value, bias: Optional = None, addend: Optional = None, **window: Any
) -> Value:
    return node.like(fused_conv(node, x, weights, bias, addend, **window))


@contrib("QLinearConv")
def quantized_conv(node: Call, x: Value, *others: Optional, channels_last: int = 0, **window: Any) -> Value:
    if len(others) not in (7, 8) or None in others[:7]:
        raise node.ctx.error("it takes the input, the weights and the output, each with a scale and a zero")
    result = standard(node, "QLinearConv", channels_first(node, x, channels_last), *others, **window)
    return channels_back(node, result, channels_last)


@contrib("QLinearAveragePool", "QLinearGlobalAveragePool")
def quantized_pool(
    node: Call,
    x: Value,
    x_scale: Value,
    x_zero: Optional,
    scale: Value,
    zero: Optional = None,
    *,
    channels_last: int = 0,
    **window: Any,
) -> Value:
    """With `count_include_pad`, all taps count: unlike in AveragePool, those beyond the padding too."""
    image = channels_first(node, dequantized(node, x, x_scale, x_zero), channels_last)
    pooled = standard(node, node.op.removeprefix("QLinear"), image, **window)
    if window.get("ceil_mode") and window.pop("count_include_pad", 0):
        total = Pooling(node, image, **window).reduce("pool_sum", image)
        pooled = node.emit("div", total, math.prod(window["kernel_shape"]))
    return quantized(node, channels_back(node, pooled, channels_last), scale, zero, x.dtype)


@contrib("NhwcMaxPool")
def channels_last_max_pool(node: Call, x: Value, **window: Any) -> Value:
    return _pooled(node, "MaxPool", x, 1, window)


@contrib("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", domain=_BLOCKED)
def blocked_pool(node: Call, x: Value, **window: Any) -> Value:
    return node.like(_pooled(node, node.op, x, 0, window))


@contrib("Upsample", domain=_BLOCKED, ignoring="coordinate_transformation_mode mode")
def blocked_upsample(node: Call, x: Value, *, scales: Sequence[int]) -> Value:
    return node.opaque(x.dtype, list(map(dims.mul, node.require_rank(x, "the input", len(scales)), scales)))


@contrib("ReorderInput", domain=_BLOCKED)
def into_blocks(node: Call, x: Value, *, channels_last: int = 0) -> Value:
    """A block is 8 or 16 channels, so only a multiple of 16 is the same on every machine."""
    batch, channels, *image = node.require_rank(channels_first(node, x, channels_last), "the input", 4)
    narrow, wide = (dims.mul(dims.ceildiv(channels, block), block) for block in (8, 16))
    padded = node.ctx.data_size("blocked", low=narrow, high=wide)
    return node.opaque(x.dtype, [batch, padded, *image])


@contrib("ReorderOutput", domain=_BLOCKED)
def out_of_blocks(node: Call, x: Value, *, channels: int, channels_last: int = 0) -> Value:
    batch, padded, *image = node.require_rank(x, "the input", 4)
    node.ctx.require(dims.le(channels, padded), f"there must be {channels} channels to keep")
    return channels_back(node, node.opaque(x.dtype, [batch, channels, *image]), channels_last)


def _pooled(node: Call, op: str, x: Value, channels_last: int, window: dict[str, Any]) -> Value:
    result = standard(node, op, channels_first(node, x, channels_last), **window)
    return channels_back(node, result, channels_last)
