"""Matrix products."""

import numpy as np

from ..context import ShapeContext
from ..dtypes import SUMMABLE
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .numerics import widening


@infer_symbolic_shape("matmul")
def matmul(ctx: ShapeContext, a: TensorType, b: TensorType) -> TensorType:
    """``[B, M, K], [K, N] -> [B, M, N]``; the leading axes broadcast."""
    ctx.common_dtype(a, b, among=SUMMABLE)
    if min(a.rank, b.rank) < 2:
        raise ctx.error(f"the operands must have rank 2 or more, got {a} and {b}")
    ctx.require_equal(a.shape[-1], b.shape[-2], what="the contracted axes")
    return a.with_shape((*ctx.broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))


evaluation("matmul")(widening(np.matmul))
