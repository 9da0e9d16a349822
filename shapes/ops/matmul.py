"""Matrix products."""

from ..context import ShapeContext
from ..dtypes import BYTES, INT32, SUMMABLE, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .numerics import matrix_product, widening


@infer_symbolic_shape("matmul")
def matmul(ctx: ShapeContext, a: TensorType, b: TensorType) -> TensorType:
    """``[B, M, K], [K, N] -> [B, M, N]``; the leading axes broadcast."""
    ctx.common_dtype(a, b, among=SUMMABLE)
    if min(a.rank, b.rank) < 2:
        raise ctx.error(f"the operands must have rank 2 or more, got {a} and {b}")
    ctx.require_equal(a.shape[-1], b.shape[-2], what="the contracted axes")
    return a.with_shape((*ctx.broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))


evaluation("matmul")(widening(matrix_product))


@infer_symbolic_shape("byte_matmul")
def byte_matmul(ctx: ShapeContext, a: TensorType, b: TensorType) -> TensorType:
    """``[B, M, K], [B, N, K] -> int32[B, M, N]``, as tensor cores read bytes. Only lowering makes one."""
    for x in (a, b):
        ctx.common_dtype(x, among=BYTES)
    if not a.rank == b.rank == 3:
        raise ctx.error(f"the operands must have rank 3, got {a} and {b}")
    ctx.require_equal(a.shape[0], b.shape[0], what="the batches")
    ctx.require_equal(a.shape[2], b.shape[2], what="the contracted axes")
    return TensorType(INT32, (*a.shape[:2], b.shape[1]))


@evaluation("byte_matmul")
def _byte_matmul(a: Array, b: Array) -> Array:
    return matrix_product(a.astype(INT32), b.astype(INT32).swapaxes(1, 2))
