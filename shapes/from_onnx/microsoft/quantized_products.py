"""Matrix products of quantized tensors."""

import numpy as np

from ... import dims, idioms
from ...dtypes import FLOAT32, INT32, UINT8
from ...graph import Value
from ..call import Call
from ..ops.quantization import by_blocks, quantize_dynamically, scaled
from ..ops.quantized_products import integer_matmul, like_product, per_row, requantized, step_of
from ..ops.small_types import bit_fields
from .contrib import Optional, as_float, contrib, standard

_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
]  # fmt: skip
_BNB_CODES = np.array([[*_FP4, *-_FP4], _NF4], FLOAT32)
"""What each code of bitsandbytes stands for, by `quant_type`."""


@contrib("MatMulIntegerToFloat")
def matmul_to_float(
    node: Call,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Optional = None,
    b_zero: Optional = None,
    bias: Optional = None,
) -> Value:
    """The optimiser may swap the scales, so a vector of either lies along the columns."""
    step = like_product(node, step_of(node, a_scale, b_scale), a, b)
    y = scaled(node, integer_matmul(node, a, b, a_zero, b_zero), step)
    return node.narrow(y if bias is None else node.onto("add", y, node.cast(bias, FLOAT32)), a_scale.dtype)


@contrib("DynamicQuantizeMatMul")
def dynamic_matmul(
    node: Call, a: Value, b: Value, b_scale: Value, b_zero: Optional = None, bias: Optional = None
) -> Value:
    levels, scale, zero = quantize_dynamically(node, node.cast(a, FLOAT32))
    return node.narrow(matmul_to_float(node, levels, b, scale, b_scale, zero, b_zero, bias), b_scale.dtype)


@contrib("QGemm")
def gemm(
    node: Call,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Optional = None,
    scale: Optional = None,
    zero: Optional = None,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Value:
    """`c` is added to the integer sums. Without a zero point for it, the result is float32."""
    for x in (a, b):
        node.require_rank(x, "an operand", 2)
    a, b = (
        idioms.transpose(node.builder, x, (1, 0)) if flag else x for x, flag in ((a, trans_a), (b, trans_b))
    )
    total = integer_matmul(node, a, b, a_zero, b_zero)
    if c is not None:
        total = node.onto("add", total, node.cast(c, total.dtype))
    step = step_of(node, node.emit("mul", per_row(node, a_scale, a), alpha), b_scale)
    if scale is None:
        return scaled(node, total, step)
    if zero is None:
        return scaled(node, total, node.emit("div", step, node.scalar(scale, "the result's scale")))
    return requantized(node, total, step, scale, zero)


@contrib("MatMulInteger16")
def matmul_16(node: Call, a: Value, b: Value) -> Value:
    unsigned = a.dtype.kind == b.dtype.kind == "u"
    return node.cast(integer_matmul(node, a, b), np.dtype(np.uint32) if unsigned else INT32)


@contrib("MatMulBnb4", ignoring="training_mode")
def matmul_bnb4(
    node: Call,
    a: Value,
    packed: Value,
    scales: Value,
    *,
    k: int,
    n: int,
    block_size: int,
    quant_type: int,
    trans_b: int = 1,
) -> Value:
    """The weights are ``[n, k]``. Their blocks run on from one row to the next."""
    inner, outer = (k, n) if trans_b else (n, k)
    node.ctx.require_equal(a.shape[node.axis(-1, a)], inner, what="the last axis of the input and K")
    node.ctx.require(dims.ge(outer, 0), "N must not be negative")
    if node.shapes_only or packed.dtype != UINT8 or quant_type not in range(len(_BNB_CODES)):
        return node.opaque(a.dtype, [*a.shape[:-1], outer])
    node.ctx.require(dims.ge(block_size, 1), "a block must not be empty")
    packed, scales = (node.emit("reshape", x, shape=[x.type.size]) for x in (packed, scales))
    codes = idioms.slice_axis(node.builder, bit_fields(node, packed, 4, highest_first=True), 0, 0, n * k)
    levels = node.emit("gather", node.builder.constant(_BNB_CODES[quant_type]), codes, wrap=False)
    weights = node.narrow(scaled(node, levels, by_blocks(node, scales, levels, 0, block_size)), a.dtype)
    matrix = node.emit("reshape", weights, shape=(n, k))
    return idioms.matmul(
        node.builder, a, idioms.transpose(node.builder, matrix, (1, 0)) if trans_b else matrix
    )


@contrib("QOrderedMatMul", ignoring="order_a order_b order_y")
def ordered_matmul(node: Call, a: Value, scale: Value, b: Value, *others: Optional) -> Value:
    return node.opaque(a.dtype, standard(node, "MatMul", as_float(node, a), as_float(node, b)).shape)


@contrib("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight", ignoring="block_size")
def matmul_small_floats(node: Call, a: Value, weights: Value, *quantization: Optional) -> Value:
    """The weights are ``[n, k]``, with two of 4 bits in each byte."""
    n, stored = node.require_rank(weights, "the weights", 2)
    k = dims.mul(stored, 2 if "Fp4" in node.op else 1)
    node.ctx.require_equal(a.shape[node.axis(-1, a)], k, what="the widths of the input and the weights")
    return node.opaque(a.dtype, [*a.shape[:-1], n])


@contrib("GemmFloat8", ignoring="activation alpha beta")
def gemm_float8(
    node: Call, a: Value, b: Value, *others: Optional, dtype: int = 1, trans_a: int = 0, trans_b: int = 0
) -> Value:
    product = standard(node, "Gemm", as_float(node, a), as_float(node, b), trans_a=trans_a, trans_b=trans_b)
    return node.opaque(node.dtype(dtype), product.shape)
