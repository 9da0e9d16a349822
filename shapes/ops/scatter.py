"""Writing elements at indices that are themselves data."""

import numpy as np

from .. import contents
from ..context import ShapeContext
from ..dtypes import Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType, shape_text
from .indexing import checked_key, gather
from .numerics import widen

_COMBINATIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@infer_symbolic_shape("scatter", kernel=False)
def scatter(
    ctx: ShapeContext,
    x: TensorType,
    updates: TensorType,
    *indices: TensorType,
    combine: str | None = None,
    wrap: bool = False,
) -> TensorType:
    """A copy of `x` with ``x[i0, i1, ...] = updates``: ``[V, D], [B, S, D], [B, S] -> [V, D]``."""
    if combine is not None and combine not in _COMBINATIONS:
        raise ctx.error(f"updates cannot be combined by {combine!r}")
    if updates.dtype != x.dtype:
        raise ctx.error(f"the updates must have the type of {x}, got {updates}")
    result = x.with_shape(x.shape)
    addressed = gather(ctx, result, *indices, wrap=wrap).shape
    if updates.rank != len(addressed):
        raise ctx.error(f"the updates must have the shape {shape_text(addressed)}, got {updates}")
    for axis, (want, got) in enumerate(zip(addressed, updates.shape, strict=True)):
        ctx.require_equal(want, got, what=f"axis {axis} of the updates and of what they replace")
    fixed = [array for array in map(contents.to_array, indices) if array is not None]
    if combine is not None or x.contents is None or updates.contents is None or len(fixed) < len(indices):
        return result
    return TensorType(
        x.dtype, x.shape, _scatter(x.contents, updates.contents, *fixed, combine=None, wrap=wrap)
    )


@evaluation("scatter")
def _scatter(x: Array, updates: Array, *indices: Array, combine: str | None, wrap: bool) -> Array:
    result, key = widen(x).copy(), checked_key(x, indices, wrap=wrap)
    if combine is None:
        result[(*key, ...)] = updates
    else:
        _COMBINATIONS[combine].at(result, key, widen(updates))
    return result.astype(x.dtype, copy=False)
