"""Repacks rows of 4-bit weights into the tiles of `ops/int4.py`.

It is written in core ops. So constant weights are repacked once, on the host, and others by a fused kernel.
"""

from . import dims, idioms
from .builder import GraphBuilder
from .dtypes import DType
from .graph import Value
from .ops.int4 import BLOCK, BLOCK_BYTES, TILE, TYPES


def suits_tiles(dtype: DType, n: int, k: int, group: int) -> bool:
    return dtype in TYPES and min(n, k, group) > 0 and group % BLOCK == 0


def product(
    builder: GraphBuilder, x: Value, packed: Value, scales: Value, zeros: Value | None, *, k: int, group: int
) -> Value:
    """`x` times the weights that `repack` takes."""
    matrix = repack(builder, packed, scales, zeros, k=k)
    return builder.add("int4_matmul", x, *matrix, n=int(packed.shape[0]), k=k, group=group)


def repack(
    builder: GraphBuilder, packed: Value, scales: Value, zeros: Value | None, *, k: int
) -> list[Value]:
    """The scales, the levels and any zeros in tiles, from ``uint8[n, k / 2 or more]`` and ``[n, groups]``."""
    blocks = -(-k // BLOCK)
    rows = _in_tiles(builder, _resized(builder, packed, 1, blocks * BLOCK // 2))
    parts = builder.add("reshape", rows, shape=(rows.shape[0], 8, 4, blocks, 4, 4))
    lanes = idioms.transpose(builder, parts, (0, 3, 1, 4, 2, 5))
    levels = builder.add("reshape", lanes, shape=(rows.shape[0], blocks, BLOCK_BYTES))
    first, *rest = (
        idioms.transpose(builder, _in_tiles(builder, table), (0, 2, 1))
        for table in (scales, zeros)
        if table is not None
    )
    return [first, levels, *rest]


def _in_tiles(builder: GraphBuilder, rows: Value) -> Value:
    tiles = dims.ceildiv(rows.shape[0], TILE)
    whole = _resized(builder, rows, 0, int(tiles) * TILE)
    return builder.add("reshape", whole, shape=(tiles, TILE, rows.shape[1]))


def _resized(builder: GraphBuilder, x: Value, axis: int, size: int) -> Value:
    """Cut, or extended with zeros."""
    missing = size - int(x.shape[axis])
    if missing <= 0:
        return builder.add("slice", x, axis=axis, start=0, step=1, size=size) if missing else x
    widths = [(0, missing * (k == axis)) for k in range(x.rank)]
    return idioms.pad(builder, x, widths, builder.constant(0, x.dtype))
