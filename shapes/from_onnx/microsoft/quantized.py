"""Ops on quantized tensors. Each has the shapes of the standard op that it stands for."""

import numpy as np

from ... import dims
from ...dims import Dim
from ...dtypes import FLOAT32, INT32
from ...graph import Value
from ..call import Call
from .contrib import Optional, as_float, contrib, require_among, standard

_UINT8 = np.dtype(np.uint8)


@contrib("QuantizeLinear", "DequantizeLinear")
def linear(node: Call, x: Value, scale: Value, zero: Optional = None, *, axis: int = 1) -> Value:
    if scale.rank:
        allowed = [x.shape[axis]] if -x.rank <= axis < x.rank else []
        require_among(node, scale.type.size, "the number of scales", 1, *allowed)
    stored = _UINT8 if zero is None else zero.dtype
    return node.opaque(stored if node.op == "QuantizeLinear" else scale.dtype, x.shape)


@contrib("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax", ignoring="alpha axis opset")
@contrib("QOrderedGelu", "QOrderedLayerNormalization", ignoring="axis epsilon order_x order_y")
def unary(node: Call, x: Value, *quantization: Optional) -> Value:
    return node.like(x)


@contrib("QLinearAdd", "QLinearMul")
def binary(
    node: Call, a: Value, a_scale: Value, a_zero: Optional, b: Value, *quantization: Optional
) -> Value:
    return node.opaque(a.dtype, node.ctx.broadcast(a.shape, b.shape))


@contrib("QLinearWhere")
def where(
    node: Call, condition: Value, a: Value, a_scale: Value, a_zero: Value, b: Value, *quantization: Value
) -> Value:
    return node.opaque(a.dtype, node.ctx.broadcast(condition.shape, a.shape, b.shape))


@contrib("QLinearConcat")
def concat(node: Call, scale: Value, zero: Value, first: Value, *others: Value, axis: int) -> Value:
    """Each part is followed by its scale and its zero point."""
    parts = (as_float(node, part) for part in (first, *others)[::3])
    return node.opaque(zero.dtype, standard(node, "Concat", *parts, axis=axis).shape)


@contrib("QGemm", ignoring="alpha")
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
    trans_a: int = 0,
    trans_b: int = 0,
) -> Value:
    operands = (x and as_float(node, x) for x in (a, b, c))
    product = standard(node, "Gemm", *operands, trans_a=trans_a, trans_b=trans_b)
    return node.opaque(FLOAT32 if zero is None else zero.dtype, product.shape)


@contrib("DynamicQuantizeMatMul")
def dynamic_matmul(node: Call, a: Value, b: Value, scale: Value, *others: Optional) -> Value:
    return node.opaque(scale.dtype, _product_shape(node, a, b))


@contrib("MatMulIntegerToFloat")
def matmul_to_float(node: Call, a: Value, b: Value, scale: Value, *others: Optional) -> Value:
    return node.opaque(scale.dtype, _product_shape(node, a, b))


@contrib("QOrderedMatMul", ignoring="order_a order_b order_y")
def ordered_matmul(node: Call, a: Value, scale: Value, b: Value, *others: Optional) -> Value:
    return node.opaque(a.dtype, _product_shape(node, a, b))


@contrib("MatMulInteger16")
def matmul_16(node: Call, a: Value, b: Value) -> Value:
    unsigned = a.dtype.kind == b.dtype.kind == "u"
    return node.opaque(np.dtype(np.uint32) if unsigned else INT32, _product_shape(node, a, b))


@contrib("MatMulBnb4", ignoring="block_size quant_type training_mode")
def matmul_bnb4(
    node: Call, a: Value, packed: Value, scales: Value, *, k: int, n: int, trans_b: int = 1
) -> Value:
    inner, outer = (k, n) if trans_b else (n, k)
    node.ctx.require_equal(a.shape[node.axis(-1, a)], inner, what="the last axis of the input and K")
    node.ctx.require(dims.ge(outer, 0), "N must not be negative")
    return node.opaque(a.dtype, [*a.shape[:-1], outer])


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


@contrib("GatherBlockQuantized", ignoring="block_size quantize_axis")
def gather_blocks(
    node: Call,
    table: Value,
    indices: Value,
    scales: Value,
    zeros: Optional = None,
    *,
    gather_axis: int = 0,
    bits: int = 4,
) -> Value:
    """An index that is out of range gives zeros. Bytes hold several elements, along the last axis."""
    axis, shape = node.axis(gather_axis, table), list(table.shape)
    if table.dtype == _UINT8:
        shape[-1] = dims.mul(shape[-1], node.divided(8, bits, "the bits of a byte"))
    return node.opaque(scales.dtype, [*shape[:axis], *indices.shape, *shape[axis + 1 :]])


def _product_shape(node: Call, a: Value, b: Value) -> tuple[Dim, ...]:
    return standard(node, "MatMul", as_float(node, a), as_float(node, b)).shape
