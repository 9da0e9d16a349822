"""The products and convolutions of quantised tensors. Their sums are exact, in int32."""

from typing import Any

from ... import idioms
from ...dtypes import FLOAT32
from ...graph import Value
from ..call import Call
from ..registry import translates
from .convolution import conv
from .quantization import along, centred, nearest_levels, scaled
from .small_types import carrier_of


@translates("MatMulInteger")
def integer_matmul(
    node: Call, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    a = centred(node, a, a_zero and per_row(node, a_zero, a))
    b = centred(node, b, b_zero)
    if a.dtype != b.dtype:  # An 8-bit float may meet an integer.
        a, b = node.cast(a, FLOAT32), node.cast(b, FLOAT32)
    return idioms.matmul(node.builder, a, b)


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
    total = integer_matmul(node, a, b, a_zero, b_zero)
    step = step_of(node, per_row(node, a_scale, a), b_scale)
    return requantized(node, total, like_product(node, step, a, b), scale, zero)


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
    x = centred(node, x, x_zero and node.scalar(x_zero, "the input's zero point"))
    weight = centred(node, weight, weight_zero and along(node, weight_zero, weight, node.axis(0, weight)))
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
    factors = node.scalar(x_scale, "the input's scale"), along(node, weight_scale, total, 1)
    return requantized(node, total, step_of(node, *factors), scale, zero)


def per_row(node: Call, parameter: Value, a: Value) -> Value:
    """A vector beside the left operand of a product has an element for each row."""
    if parameter.rank != 1:
        return parameter
    if a.rank > 1:
        return along(node, parameter, a, a.rank - 2)
    return node.scalar(parameter, "a scale or zero point")


def like_product(node: Call, step: Value, a: Value, b: Value) -> Value:
    """`step` without the axis of rows or of columns that ``a @ b`` lacks, where an operand is a vector."""
    missing = [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1 and step.rank >= -axis]
    return idioms.squeeze(node.builder, step, missing) if missing else step


def step_of(node: Call, a_scale: Value, b_scale: Value) -> Value:
    """What one unit of a product's sum stands for."""
    return node.emit("mul", *(node.cast(carrier_of(node, x), FLOAT32) for x in (a_scale, b_scale)))


def requantized(node: Call, total: Value, step: Value, scale: Value, zero: Value) -> Value:
    """The scales are combined first, as onnxruntime does, so that the same ties arise."""
    unit = node.cast(carrier_of(node, node.scalar(scale, "the result's scale")), FLOAT32)
    steps = scaled(node, total, node.emit("div", step, unit))
    return nearest_levels(node, steps, node.scalar(zero, "the result's zero point"), zero.dtype)
