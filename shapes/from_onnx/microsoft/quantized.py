"""Ops on quantized tensors. Most are a standard op between a DequantizeLinear and a QuantizeLinear."""

from ... import dims, idioms
from ...dtypes import FLOAT32, INT64, UINT8, DType
from ...graph import Value
from ..call import Call
from ..ops.quantization import by_blocks, centred, dequantize, nearest_levels, quantize, scaled
from ..ops.small_types import bit_fields, carrier_of
from .contrib import Optional, contrib, require_among, standard

_SOFTMAX_ON_ONE_AXIS = 13  # The opset from which Softmax leaves the later axes apart.


def dequantized(node: Call, x: Value, scale: Value, zero: Optional) -> Value:
    """As float32, with one scale for the whole tensor."""
    steps = centred(node, x, zero and node.scalar(zero, "a zero point"))
    return scaled(node, steps, node.scalar(scale, "a scale"))


def quantized(node: Call, x: Value, scale: Value, zero: Optional, dtype: DType) -> Value:
    steps = node.emit("div", x, node.cast(node.scalar(scale, "the result's scale"), FLOAT32))
    return nearest_levels(node, steps, zero and node.scalar(zero, "the result's zero point"), dtype)


@contrib("QuantizeLinear", "DequantizeLinear")
def linear(node: Call, x: Value, scale: Value, zero: Optional = None, *, axis: int = 1) -> Value:
    if scale.rank:
        allowed = [x.shape[axis]] if -x.rank <= axis < x.rank else []
        require_among(node, scale.type.size, "the number of scales", 1, *allowed)
        if not allowed:
            scale = node.scalar(scale, "the scale")
    return (quantize if node.op == "QuantizeLinear" else dequantize)(node, x, scale, zero, axis=axis)


@contrib("QLinearLeakyRelu", "QLinearSigmoid")
def unary(
    node: Call,
    x: Value,
    x_scale: Value,
    x_zero: Optional,
    scale: Value,
    zero: Optional = None,
    **given: float,
) -> Value:
    y = standard(node, node.op.removeprefix("QLinear"), dequantized(node, x, x_scale, x_zero), **given)
    return quantized(node, y, scale, zero, x.dtype)


@contrib("QLinearSoftmax")
def softmax(
    node: Call,
    x: Value,
    x_scale: Value,
    x_zero: Optional,
    scale: Value,
    zero: Optional = None,
    *,
    opset: int,
    axis: int | None = None,
) -> Value:
    if opset >= _SOFTMAX_ON_ONE_AXIS:
        axes = [node.axis(-1 if axis is None else axis, x)]
    else:
        axes = [*range(node.axis(1 if axis is None else axis, x), x.rank)]
    y = node.emit("softmax", dequantized(node, x, x_scale, x_zero), axes=axes)
    # onnxruntime rounds the number of steps that make 1 down.
    steps = node.emit(
        "mul", y, node.emit("floor", node.emit("div", 1, node.scalar(scale, "the result's scale")))
    )
    return nearest_levels(
        node, node.cast(steps, FLOAT32), zero and node.scalar(zero, "a zero point"), x.dtype
    )


@contrib("QLinearAdd", "QLinearMul")
def binary(
    node: Call,
    a: Value,
    a_scale: Value,
    a_zero: Optional,
    b: Value,
    b_scale: Value,
    b_zero: Optional,
    scale: Value,
    zero: Optional = None,
) -> Value:
    operands = dequantized(node, a, a_scale, a_zero), dequantized(node, b, b_scale, b_zero)
    return quantized(node, standard(node, node.op.removeprefix("QLinear"), *operands), scale, zero, a.dtype)


@contrib("QLinearWhere")
def where(
    node: Call,
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    sides = dequantized(node, a, a_scale, a_zero), dequantized(node, b, b_scale, b_zero)
    return quantized(node, node.emit("where", condition, *sides), scale, zero, a.dtype)


@contrib("QLinearConcat")
def concat(node: Call, scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    """Each part is quantised by itself, so that a convolution can read the parts where they lie."""
    if not triples or len(triples) % 3:
        raise node.ctx.error("each part must be followed by its scale and its zero point")
    parts = (dequantized(node, *triples[k : k + 3]) for k in range(0, len(triples), 3))
    return standard(node, "Concat", *(quantized(node, x, scale, zero, zero.dtype) for x in parts), axis=axis)


@contrib("QOrderedGelu", "QOrderedLayerNormalization", ignoring="axis epsilon order_x order_y")
def ordered_unary(node: Call, x: Value, *quantization: Optional) -> Value:
    return node.like(x)


@contrib("GatherBlockQuantized")
def gather_blocks(
    node: Call,
    table: Value,
    indices: Value,
    scales: Value,
    zeros: Optional = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Value:
    """An index that is out of range gives zeros. Bytes hold several elements, along the last axis."""
    axis, is_packed, shape = node.axis(gather_axis, table), table.dtype == UINT8, list(table.shape)
    if is_packed:
        shape[-1] = dims.mul(shape[-1], node.divided(8, bits, "the bits of a byte"))
    if node.shapes_only or (is_packed and axis == table.rank - 1):
        return node.opaque(scales.dtype, [*shape[:axis], *indices.shape, *shape[axis + 1 :]])
    node.ctx.require(dims.ge(block_size, 1), "a block must not be empty")
    blocked, positions = node.axis(quantize_axis, table), node.cast(indices, INT64)
    positions = node.emit(
        "where", node.emit("lt", positions, 0), node.emit("add", positions, shape[axis]), positions
    )
    is_valid = node.emit("and", node.emit("ge", positions, 0), node.emit("lt", positions, shape[axis]))
    positions = node.emit("where", is_valid, positions, 0)

    def rows(x: Value, places: Value) -> Value:
        taken = idioms.take(node.builder, carrier_of(node, x), places, axis, wrap=False)
        return bit_fields(node, taken, bits) if x.dtype == UINT8 else taken

    def parameter(x: Value) -> Value:
        if blocked == axis:
            return rows(x, node.emit("floordiv", positions, block_size))
        along = blocked + (indices.rank - 1) * (blocked > axis)
        blocks = idioms.slice_axis(node.builder, rows(x, positions), along, 0, scales.shape[blocked])
        return by_blocks(node, blocks, levels, along, block_size)

    levels = rows(table, positions)
    middle = node.builder.constant(1 << (bits - 1), UINT8) if is_packed else None
    values = scaled(node, centred(node, levels, parameter(zeros) if zeros else middle), parameter(scales))
    is_valid = node.emit("reshape", is_valid, shape=[*indices.shape, *[1] * (table.rank - axis - 1)])
    return node.narrow(node.emit("where", is_valid, values, 0), scales.dtype)
