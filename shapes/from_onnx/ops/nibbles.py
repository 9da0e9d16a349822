"""A DequantizeLinear of 4-bit blocks before a MatMul is the standard's spelling of `MatMulNBits`."""

from ... import idioms, int4
from ...dtypes import UINT8
from ...graph import Value
from ...ops.int4 import MIDDLE
from ..call import Call
from .small_types import carrier_of


def is_packable(node: Call, x: Value, scale: Value, block: int) -> bool:
    """Whether the 4-bit kernels could take `x`, if its blocks run along its first axis."""
    maker = node.builder.producer(x)
    if node.shapes_only or x.dtype.name not in ("int4", "uint4") or maker is None or maker.op != "weight":
        return False
    if x.rank != 2 or scale.rank != 2 or x.shape[0] % 2:
        return False
    return int4.suits_tiles(scale.dtype, int(x.shape[1]), int(x.shape[0]), block)


def packed_matrix(node: Call, x: Value, scale: Value, zero: Value | None, block: int) -> Value:
    """The dequantised ``[k, n]``, of weights that stay in 4 bits."""
    (k, n), shift = map(int, x.shape), MIDDLE * (x.dtype.name == "int4")

    def unsigned_rows(levels: Value) -> Value:
        shifted = node.cast(node.emit("add", carrier_of(node, levels), shift), UINT8)
        return idioms.transpose(node.builder, shifted, (1, 0))

    rows, scales = unsigned_rows(x), idioms.transpose(node.builder, scale, (1, 0))
    low, high = (idioms.slice_axis(node.builder, rows, 1, first, None, 2) for first in (0, 1))
    zeros = zero and unsigned_rows(zero)
    if zeros is None and not shift:  # The kernels take a missing zero point for the middle.
        zeros = idioms.full(node.builder, scales.shape, 0, UINT8)
    packed = node.emit("or", low, node.emit("shift_left", high, 4))
    tiles = int4.repack(node.builder, packed, scales, zeros, k=k)
    return idioms.transpose(node.builder, node.emit("int4_weights", *tiles, n=n, k=k, group=block), (1, 0))


def packed_product(node: Call, a: Value, b: Value) -> Value | None:
    """``a @ b``, if `b` is a `packed_matrix`."""
    view = node.builder.producer(b)
    if view is None or view.op != "transpose" or view.attributes["permutation"] != (1, 0):
        return None
    weights = node.builder.producer(view.inputs[0])
    if weights is None or weights.op != "int4_weights":
        return None
    return node.emit("int4_matmul", a, *weights.inputs, **weights.attributes)
