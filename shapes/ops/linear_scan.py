"""The first-order linear recurrence. The gradients of `cumprod`, of `logcumsumexp` and of itself are one."""

import numpy as np

from ..context import ShapeContext
from ..dtypes import INEXACT, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .numerics import total_type


@infer_symbolic_shape("linear_scan")
def linear_scan(ctx: ShapeContext, factors: TensorType, terms: TensorType, *, axis: int) -> TensorType:
    """``y[0] = terms[0]`` and ``y[i] = factors[i] * y[i - 1] + terms[i]``, along `axis`."""
    ctx.common_dtype(factors, terms, among=INEXACT)
    if factors.rank != terms.rank:
        raise ctx.error(f"the operands must have one rank, got {factors} and {terms}")
    for k, sizes in enumerate(zip(factors.shape, terms.shape, strict=True)):
        ctx.require_equal(*sizes, what=f"axis {k} of the factors and the terms")
    return terms.with_shape(terms.shape)


@evaluation("linear_scan")
def _linear_scan(factors: Array, terms: Array, *, axis: int) -> Array:
    """Each step doubles the number of terms that an element has taken in."""
    scale, total = (np.moveaxis(x, axis, 0).astype(total_type(x.dtype)) for x in (factors, terms))
    reach = 1
    while reach < len(total):
        total[reach:] += scale[reach:] * total[:-reach]
        scale[reach:] = scale[reach:] * scale[:-reach]
        reach *= 2
    return np.moveaxis(total, 0, axis).astype(terms.dtype)
