"""Writing elements at indices that are themselves data."""

import numpy as np

from .. import contents
from ..context import ShapeContext
from ..dtypes import COMPLEX, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType, shape_text
from .indexing import checked_key, gather
from .numerics import widen

_COMBINATIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@infer_symbolic_shape("scatter")
def scatter(
    ctx: ShapeContext,
    x: TensorType,
    updates: TensorType,
    *indices: TensorType,
    combine: str | None = None,
    wrap: bool = False,
    distinct: bool = False,
    drop: bool = False,
) -> TensorType:
    """A copy of `x` with ``x[i0, i1, ...] = updates``: ``[V, D], [B, S, D], [B, S] -> [V, D]``.

    Updates of one element apply in row-major order, and `distinct` promises that there are none such.
    With `drop`, an index out of range is no error, and its update is left out.
    """
    if combine is not None and combine not in _COMBINATIONS:
        raise ctx.error(f"updates cannot be combined by {combine!r}")
    if combine in ("max", "min") and x.dtype in COMPLEX:
        raise ctx.unsupported(f"the type {x.dtype.name} is not supported")
    if updates.dtype != x.dtype:
        raise ctx.error(f"the updates must have the type of {x}, got {updates}")
    result = x.with_shape(x.shape)
    checked = [index.with_shape(index.shape) for index in indices] if drop else indices
    addressed = gather(ctx, result, *checked, wrap=wrap).shape
    if updates.rank != len(addressed):
        raise ctx.error(f"the updates must have the shape {shape_text(addressed)}, got {updates}")
    for axis, (want, got) in enumerate(zip(addressed, updates.shape, strict=True)):
        ctx.require_equal(want, got, what=f"axis {axis} of the updates and of what they replace")
    fixed = [array for array in map(contents.to_array, indices) if array is not None]
    if combine is not None or x.contents is None or updates.contents is None or len(fixed) < len(indices):
        return result
    elements = _scatter(x.contents, updates.contents, *fixed, combine=None, wrap=wrap, drop=drop)
    return TensorType(x.dtype, x.shape, elements)


@evaluation("scatter")
def _scatter(
    x: Array, updates: Array, *indices: Array, combine: str | None, wrap: bool, drop: bool, **promises: bool
) -> Array:
    if drop:
        spread = np.broadcast_arrays(*indices)
        inside = [(-size * wrap <= i) & (i < size) for i, size in zip(spread, x.shape, strict=False)]
        kept = np.logical_and.reduce(inside)
        updates, indices = updates[kept], tuple(index[kept] for index in spread)
    # NumPy takes flat indices in order, and others in whichever order suits their strides.
    key = tuple(index.ravel() for index in checked_key(x, indices, wrap=wrap))
    result, updates = widen(x).copy(), updates.reshape(len(key[0]), *x.shape[len(key) :])
    if combine is None:
        result[key] = np.ascontiguousarray(updates)
    else:
        _COMBINATIONS[combine].at(result, key, widen(updates))
    return result.astype(x.dtype, copy=False)
