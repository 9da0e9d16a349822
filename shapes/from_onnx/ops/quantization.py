"""Linear quantisation: a number is ``(level - zero) * scale``."""

import ml_dtypes

from ... import dims, idioms
from ...dtypes import BFLOAT16, FLOAT32, INT32, INTEGERS, UINT8, DType
from ...graph import Value
from ..call import Call
from ..registry import translates
from .nibbles import is_packable, packed_matrix
from .small_types import carrier_of, carrier_type, carrying, rounded_to_small_float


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
    """It divides in float32, whatever the `precision`, as onnxruntime does."""
    dtype = node.dtype(output_dtype) if output_dtype else UINT8 if zero is None else zero.dtype
    scale, zero = _spread(node, x, scale, zero, axis, block_size)
    steps = node.emit("div", node.cast(x, FLOAT32), node.cast(scale, FLOAT32))
    return nearest_levels(node, steps, zero, dtype, saturate=bool(saturate))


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
    scales, zeros = _spread(node, x, scale, zero, axis, block_size)
    if dtype == scale.dtype and is_packable(node, x, scale, block_size) and node.axis(axis, x) == 0:
        return packed_matrix(node, x, scale, zero, block_size)
    return node.narrow(scaled(node, centred(node, x, zeros), scales), dtype)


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
    zero = nearest_levels(node, node.emit("div", node.emit("neg", low), scale), None, UINT8)
    return [nearest_levels(node, node.emit("div", x, scale), zero, UINT8), scale, zero]


def centred(node: Call, x: Value, zero: Value | None) -> Value:
    """``x - zero`` in int32, or in float32 for small floats. Lowering finds the bytes in this again."""
    x = carrier_of(node, x)
    wide = node.cast(x, INT32 if x.dtype in INTEGERS else FLOAT32)
    return wide if zero is None else node.onto("sub", wide, node.cast(carrier_of(node, zero), wide.dtype))


def scaled(node: Call, steps: Value, scale: Value) -> Value:
    """In float32."""
    return node.onto("mul", node.cast(steps, FLOAT32), node.cast(scale, FLOAT32))


def nearest_levels(
    node: Call, steps: Value, zero: Value | None, dtype: DType, saturate: bool = True
) -> Value:
    """A float32 number of steps from the zero point, rounded and saturated. NaN is the least integer."""

    def shifted(x: Value) -> Value:
        return x if zero is None else node.onto("add", x, node.cast(carrier_of(node, zero), FLOAT32))

    carrier = carrier_type(dtype)
    if carrier == BFLOAT16 and dtype.itemsize == 1:
        saturate |= not dtype.name.startswith("float8")  # The others have no value for an overflow.
        levels = rounded_to_small_float(node, shifted(steps), dtype, saturate)
    elif carrier in INTEGERS and carrier.itemsize <= 2:
        whole, limits = shifted(node.emit("round", steps)), ml_dtypes.iinfo(dtype)
        whole = node.emit("where", node.emit("gt", whole, limits.min), whole, limits.min)
        levels = node.cast(node.emit("minimum", whole, limits.max), INT32)  # The quickest way to a byte.
    else:
        return node.opaque(dtype, steps.shape)
    return carrying(node, node.cast(levels, carrier), dtype)


def along(node: Call, parameter: Value, x: Value, axis: int) -> Value:
    """One number, or one for each index along `axis` of `x`."""
    size = dims.mul(*node.require_rank(parameter, "a scale or zero point", 0, 1))
    node.ctx.require_broadcast(size, x.shape[axis], axis)
    return node.emit("reshape", parameter, shape=[size, *[1] * (x.rank - axis - 1)])


def by_blocks(node: Call, parameter: Value, x: Value, axis: int, block: int) -> Value:
    """One number for each `block` of elements along `axis`, as one for each element of `x`."""
    blocks = dims.ceildiv(x.shape[axis], block)
    node.require_shape(parameter, "a scale or zero point", x.type.with_dim(axis, blocks).shape)
    single = idioms.unsqueeze(node.builder, parameter, [axis + 1])
    repeated = node.emit(
        "broadcast_to", single, shape=single.type.with_dim(axis + 1, dims.as_dim(block)).shape
    )
    whole = node.emit("reshape", repeated, shape=parameter.type.with_dim(axis, dims.mul(blocks, block)).shape)
    return node.emit("slice", whole, axis=axis, start=0, step=1, size=x.shape[axis])


def _spread(
    node: Call, x: Value, scale: Value, zero: Value | None, axis: int, block: int
) -> tuple[Value, Value | None]:
    """The parameters of the tensor, of each index along `axis` or of each block, to broadcast onto `x`."""
    if block < 0:
        raise node.ctx.error(f"the block size must not be negative, got {block}")
    scale, zero = carrier_of(node, scale), zero and carrier_of(node, zero)
    if scale.rank == 0 or (scale.shape == (1,) and not block):
        return node.scalar(scale, "the scale"), zero and node.scalar(zero, "the zero point")
    node.require_shape(zero, "the zero point", scale.shape)
    axis = node.axis(axis, x)
    if not block:
        return along(node, scale, x, axis), zero and along(node, zero, x, axis)
    return by_blocks(node, scale, x, axis, block), zero and by_blocks(node, zero, x, axis, block)
