"""Linear quantisation, and the products and convolutions that work on its integers."""

from typing import Any

import numpy as np

from ... import dims, idioms
from ...dtypes import COMPUTABLE, FLOAT32, FLOATS, INT32, INTEGERS, DType
from ...graph import Value
from ..call import Call
from ..registry import translates
from .convolution import conv

_UINT8 = np.dtype(np.uint8)


@translates("QuantizeLinear")
def quantize(
    node: Call,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = node.dtype(output_dtype) if output_dtype else _UINT8 if zero is None else zero.dtype
    scale, zero = _spread(node, x, scale, zero, axis, block_size)
    if dtype not in INTEGERS or scale.dtype not in FLOATS:
        return node.opaque(dtype, x.shape)
    return _stored(node, node.emit("div", node.cast(x, FLOAT32), node.cast(scale, FLOAT32)), zero, dtype)


@translates("DequantizeLinear")
def dequantize(
    node: Call,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = node.dtype(output_dtype) if output_dtype else scale.dtype
    scale, zero = _spread(node, x, scale, zero, axis, block_size)
    if not {x.dtype, scale.dtype, dtype} <= COMPUTABLE:
        return node.opaque(dtype, x.shape)
    return node.narrow(
        node.emit("mul", node.cast(_centred(node, x, zero), FLOAT32), node.cast(scale, FLOAT32)), dtype
    )


@translates("DynamicQuantizeLinear")
def quantize_dynamically(node: Call, x: Value) -> list[Value]:
    """The range of `x`, widened to hold 0, is spread over uint8."""
    low, high = (
        node.emit(f"{op}imum", node.emit(op, x, axes=range(x.rank), allow_empty=True), 0)
        for op in ("min", "max")
    )
    scale = node.emit(
        "where", node.emit("eq", low, high), 1, node.emit("div", node.emit("sub", high, low), 255)
    )
    zero = _stored(node, node.emit("div", node.emit("neg", low), scale), None, _UINT8)
    return [_stored(node, node.emit("div", x, scale), zero, _UINT8), scale, zero]


def _spread(
    node: Call, x: Value, scale: Value, zero: Value | None, axis: int, block: int
) -> tuple[Value, Value | None]:
    """The parameters of the tensor, of each index along `axis` or of each block, to broadcast onto `x`."""
    if block < 0:
        raise node.ctx.error(f"the block size must not be negative, got {block}")
    if scale.rank == 0 or (scale.shape == (1,) and not block):
        return node.scalar(scale, "the scale"), zero and node.scalar(zero, "the zero point")
    node.require_shape(zero, "the zero point", scale.shape)
    along = node.axis(axis, x)
    if not block:
        return _along(node, scale, x, along), zero and _along(node, zero, x, along)
    node.require_shape(scale, "the scale", x.type.with_dim(along, dims.ceildiv(x.shape[along], block)).shape)
    blocks = node.emit("floordiv", idioms.arange(node.builder, 0, x.shape[along]), block)
    return idioms.take(node.builder, scale, blocks, along), zero and idioms.take(
        node.builder, zero, blocks, along
    )


def _along(node: Call, parameter: Value, x: Value, axis: int) -> Value:
    """One number, or one for each index along `axis` of `x`."""
    size = dims.mul(*node.require_rank(parameter, "a scale or zero point", 0, 1))
    node.ctx.require_broadcast(size, x.shape[axis], axis)
    return node.emit("reshape", parameter, shape=[size, *[1] * (x.rank - axis - 1)])


def _centred(node: Call, x: Value, zero: Value | None) -> Value:
    wide = node.cast(x, INT32 if x.dtype in INTEGERS else FLOAT32)
    return wide if zero is None else node.onto("sub", wide, node.cast(zero, wide.dtype))


def _stored(node: Call, steps: Value, zero: Value | None, dtype: DType) -> Value:
    """A number of steps from the zero point, rounded and saturated."""
    if dtype not in INTEGERS:
        return node.opaque(dtype, steps.shape)
    whole, limits = node.emit("round", steps), np.iinfo(dtype)
    if zero is not None:
        whole = node.onto("add", whole, node.cast(zero, whole.dtype))
    return node.cast(node.emit("minimum", node.emit("maximum", whole, limits.min), limits.max), dtype)


def _per_row(node: Call, parameter: Value | None, a: Value) -> Value | None:
    """A vector beside the left operand of a product has an element for each row."""
    if parameter is None or parameter.rank != 1:
        return parameter
    return (
        _along(node, parameter, a, a.rank - 2)
        if a.rank > 1
        else node.scalar(parameter, "a scale or zero point")
    )


@translates("MatMulInteger")
def integer_matmul(
    node: Call, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return idioms.matmul(
        node.builder, _centred(node, a, _per_row(node, a_zero, a)), _centred(node, b, b_zero)
    )


@translates("QLinearMatMul")
def quantized_matmul(
    node: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    if not {a.dtype, b.dtype} <= INTEGERS:  # An 8-bit float may meet an integer.
        a, b = node.cast(a, FLOAT32), node.cast(b, FLOAT32)
    product = integer_matmul(node, a, b, a_zero, b_zero)
    factors = (
        _per_row(node, a_scale, a) or a_scale,
        b_scale if b_scale.type.size != 1 else node.scalar(b_scale, "a scale"),
    )
    return _requantized(node, product, *factors, scale, zero)


@translates("ConvInteger")
def integer_conv(
    node: Call,
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    x = _centred(node, x, x_zero and node.scalar(x_zero, "the input's zero point"))
    weight = _centred(node, weight, weight_zero and _along(node, weight_zero, weight, node.axis(0, weight)))
    return conv(node, x, weight, bias, **attributes)


@translates("QLinearConv")
def quantized_conv(
    node: Call,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    total = integer_conv(node, x, weight, x_zero, weight_zero, bias, **attributes)
    return _requantized(
        node,
        total,
        node.scalar(x_scale, "the input's scale"),
        _along(node, weight_scale, total, 1),
        scale,
        zero,
    )


def _requantized(
    node: Call, total: Value, a_scale: Value, b_scale: Value, scale: Value, zero: Value
) -> Value:
    a_scale, b_scale, scale = (
        node.cast(x, FLOAT32) for x in (a_scale, b_scale, node.scalar(scale, "the result's scale"))
    )
    factor = node.emit("div", node.emit("mul", a_scale, b_scale), scale)
    steps = node.onto("mul", node.cast(total, FLOAT32), factor)
    return _stored(node, steps, node.scalar(zero, "the result's zero point"), zero.dtype)
