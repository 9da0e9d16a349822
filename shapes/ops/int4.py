"""Matrices of 4-bit weights, in the tiles that tensor cores read. A weight is ``(level - zero) * scale``.

A tile has the weights of 32 columns of the result, and a block is 32 deep. For a matrix of `n` such columns:

* `levels` is ``uint8[tiles, blocks, 512]``. A block is ``[8, 4, 4, 4]`` bytes: the quartet of columns, the
  octet of the depth, the column within its quartet, and the octet's bytes, each filled from its lowest bit.
  So one lane of a warp loads its 16 bytes at once.
* `scales` is ``[tiles, groups, 32]``, for groups of `group` weights along the depth.
* `zeros` is like it, in uint8 and below 16. Without it, every zero is 8.
"""

from typing import Any

import numpy as np

from .. import dims
from ..context import ShapeContext
from ..dtypes import FLOAT32, HALVES, UINT8, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType

TILE = BLOCK = 32
BLOCK_BYTES = TILE * BLOCK // 2
MIDDLE = 8
TYPES = (*HALVES, FLOAT32)


@infer_symbolic_shape("int4_weights")
def int4_weights(
    ctx: ShapeContext, scales: TensorType, levels: TensorType, *zeros: TensorType, n: int, k: int, group: int
) -> TensorType:
    """The weights as ``[n, k]``, rounded to the type of the scales."""
    if min(n, k, group) < 1 or group % BLOCK:
        raise ctx.error(f"sizes must be positive and a group a multiple of {BLOCK}, got {n=}, {k=}, {group=}")
    ctx.common_dtype(levels, *zeros, among=[UINT8])
    tiles = -(-n // TILE)
    table = tiles, -(-k // group), TILE
    wanted = {"scales": table, "levels": (tiles, -(-k // BLOCK), BLOCK_BYTES), "zeros": table}
    for (name, shape), operand in zip(wanted.items(), (scales, levels, *zeros), strict=False):
        if operand.rank != len(shape):
            raise ctx.error(f"the {name} must have the shape {list(shape)}, got {operand}")
        for axis, sizes in enumerate(zip(operand.shape, shape, strict=True)):
            ctx.require_equal(*sizes, what=f"axis {axis} of the {name} and of the tiled matrix")
    return TensorType(ctx.common_dtype(scales, among=TYPES), (dims.as_dim(n), dims.as_dim(k)))


@infer_symbolic_shape("int4_matmul")
def int4_matmul(
    ctx: ShapeContext, x: TensorType, *matrix: TensorType, n: int, k: int, group: int
) -> TensorType:
    """``[..., k] -> [..., n]``. Whether the weights are rounded to the type of `x` first is left open."""
    weights = int4_weights(ctx, *matrix, n=n, k=k, group=group)
    depth = x.shape[ctx.normalize_axis(-1, x.rank)]
    ctx.require_equal(depth, k, what="the last axis of the input and the depth of the weights")
    return TensorType(ctx.common_dtype(x, weights), (*x.shape[:-1], dims.as_dim(n)))


@evaluation("int4_weights")
def _int4_weights(scales: Array, *codes: Array, **sizes: Any) -> Array:
    return _unpacked(scales, *codes, **sizes).astype(scales.dtype)


@evaluation("int4_matmul")
def _int4_matmul(x: Array, *matrix: Array, **sizes: Any) -> Array:
    return np.asarray(x.astype(FLOAT32) @ _unpacked(*matrix, **sizes).T).astype(x.dtype)


def _unpacked(
    scales: Array, levels: Array, zeros: Array | None = None, *, n: int, k: int, group: int
) -> Array:
    def spread(table: Array) -> Array:
        return table.swapaxes(1, 2).reshape(-1, table.shape[1])[:n, np.arange(k) // group].astype(FLOAT32)

    tiles, blocks, _ = levels.shape
    rows = levels.reshape(tiles, blocks, 8, 4, 4, 4).transpose(0, 2, 4, 1, 3, 5).reshape(tiles * TILE, -1)
    steps = np.stack([rows & 15, rows >> 4], axis=-1).reshape(len(rows), -1)[:n, :k].astype(FLOAT32)
    return np.asarray((steps - (MIDDLE if zeros is None else spread(zeros & 15))) * spread(scales))
