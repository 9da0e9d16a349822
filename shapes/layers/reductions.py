"""Reductions, with Paddle's axes and types."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dtypes import BOOL, INT32, INT64
from ..from_numpy import Tensor


def reduce(
    op: str, x: Tensor, axis: int | Sequence[int] | None = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    """`op` is sum, prod, mean, max, min, all or any. No axes means all; a 0-d tensor accepts axis 0 or -1."""
    given = [] if axis is None else np.ravel(axis).tolist()
    axes = tuple(x.builder.context.normalize_axis(k, x.ndim or 1) for k in given)
    if dtype is None:
        dtype = INT64 if op == "sum" and x.dtype in (BOOL, INT32) else x.dtype
    options = {"dtype": dtype} if op in ("sum", "prod") else {}
    result: Tensor = getattr(np, op)(x, axes if axes and x.ndim else None, keepdims=keepdim, **options)
    return result


def reduce_as(x: Tensor, target: Any) -> Tensor:
    """The sum of `x` down to the shape of `target`. Like `sum`, it counts bool and int32 in int64."""
    return (x.astype(INT64) if x.dtype in (BOOL, INT32) else x).apply("reduce_as", shape=target.shape)
