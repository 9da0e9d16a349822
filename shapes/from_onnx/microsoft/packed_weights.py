"""Products with weights of 2, 4 or 8 bits that share a scale in each block. They stay packed in memory."""

from ... import dims, idioms, int4
from ...dtypes import FLOATS, UINT8
from ...graph import Value
from ..call import Call
from ..ops.small_types import bit_fields
from .contrib import Optional, contrib


@contrib("MatMulNBits", ignoring="accuracy_level")
def matmul_blocks(
    node: Call,
    a: Value,
    packed: Value,
    scales: Value,
    zeros: Optional = None,
    groups: Optional = None,
    bias: Optional = None,
    *,
    k: int,
    n: int,
    block_size: int,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Value:
    """``[..., k] -> [..., n]``. The weights are ``[n, blocks, bytes]``, so attributes give their shape.

    `groups` names the block of each of the k terms, for weights that were quantised in another order.
    """
    node.ctx.require_equal(a.shape[node.axis(-1, a)], k, what="the last axis of the input and K")
    node.ctx.require(dims.ge(n, 0), "N must not be negative")
    if node.shapes_only or weight_prepacked or bits not in (2, 4, 8) or packed.dtype != UINT8:
        return node.opaque(a.dtype, [*a.shape[:-1], n])
    node.ctx.require(dims.ge(block_size, 8), "a block must have 8 weights or more")
    blocks = -(-k // block_size)

    def spread(x: Value) -> Value:
        """A value for each block, as one for each weight."""
        if groups is not None:
            node.require_shape(groups, "g_idx", [k])
            return idioms.take(node.builder, x, groups, 1, wrap=False)
        columns = node.emit("reshape", x, shape=(n, blocks, 1))
        wide = node.emit("broadcast_to", columns, shape=(n, blocks, block_size))
        return _first(node, node.emit("reshape", wide, shape=(n, blocks * block_size)), k)

    scales = node.emit("reshape", scales, shape=(n, blocks))
    is_usual = bits == 4 and groups is None and (zeros is None or zeros.dtype == UINT8)
    if is_usual and int4.suits_tiles(a.dtype, n, k, block_size):
        rows = node.emit("reshape", packed, shape=(n, blocks * block_size // 2))
        zeros = zeros and _unpacked(node, zeros, n, blocks, bits)
        product = int4.product(node.builder, a, rows, scales, zeros, k=k, group=block_size)
        return product if bias is None else node.onto("add", product, bias)
    scales = node.widen(scales)
    levels = node.cast(_unpacked(node, packed, n, blocks * block_size, bits), scales.dtype)
    zero: Value | float = 1 << (bits - 1)
    if zeros is not None:
        is_plain = zeros.dtype in FLOATS
        table = (
            node.emit("reshape", zeros, shape=(n, blocks))
            if is_plain
            else _unpacked(node, zeros, n, blocks, bits)
        )
        zero = spread(node.cast(table, scales.dtype))
    weights = node.narrow(
        node.emit("mul", node.emit("sub", _first(node, levels, k), zero), spread(scales)), a.dtype
    )
    product = idioms.matmul(node.builder, a, node.emit("transpose", weights, permutation=(1, 0)))
    return product if bias is None else node.onto("add", product, bias)


def _unpacked(node: Call, packed: Value, rows: int, columns: int, bits: int) -> Value:
    """Each row starts at a new byte, and each byte is filled from its lowest bit."""
    lines = node.emit("reshape", packed, shape=(rows, -(-columns * bits // 8)))
    return _first(node, bit_fields(node, lines, bits), columns)


def _first(node: Call, x: Value, columns: int) -> Value:
    return node.emit("slice", x, axis=1, start=0, step=1, size=columns)
