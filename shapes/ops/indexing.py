"""Reading elements at indices that are themselves data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import contents, dims
from ..context import ShapeContext
from ..dtypes import INTEGERS, Array
from ..errors import InputError
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType

_LONGEST_INDEX = 40  # In characters. A longer formula would bury the reason that it is part of.


@infer_symbolic_shape("gather")
def gather(ctx: ShapeContext, x: TensorType, *indices: TensorType, wrap: bool = False) -> TensorType:
    """``x[i0, i1, ...]`` on the leading axes: ``[V, D], [B, S] -> [B, S, D]``.

    Indices with known bounds must be in range, if any is read. The others are checked as they are read.
    """
    if not 1 <= len(indices) <= x.rank:
        raise ctx.error(f"{x} cannot take {len(indices)} indices")
    for index in indices:
        if index.dtype not in INTEGERS:
            raise ctx.error(f"indices must be integers, got {index}")
    positions = ctx.broadcast(*(index.shape for index in indices))
    for index, size in zip(indices, x.shape, strict=False):
        if index.bounds is not None:
            low, high = index.bounds
            empty = [dims.eq(dim, 0) for dim in positions]
            for which, extreme, inside in (
                ("greatest", high, dims.lt(high, size)),
                ("least", low, dims.ge(low, dims.neg(size) if wrap else 0)),
            ):
                text = dims.to_text(extreme)
                subject = f"index {text}" if len(text) <= _LONGEST_INDEX else f"the {which} index"
                reason = f"{subject} must lie in an axis of size {dims.to_text(size)}"
                ctx.require(ctx.either(inside, *empty), reason)
    result = x.with_shape((*positions, *x.shape[len(indices) :]))
    fixed = [array for array in map(contents.to_array, indices) if array is not None]
    if x.contents is None or len(fixed) < len(indices) or contents.small_shape(result.shape) is None:
        return result
    return replace(result, contents=_gather(x.contents, *fixed, wrap=wrap))


@evaluation("gather")
def _gather(x: Array, *indices: Array, wrap: bool) -> Array:
    return np.asarray(x[(*checked_key(x, indices, wrap=wrap), ...)])


def checked_key(x: Array, indices: Sequence[Array], *, wrap: bool) -> tuple[Any, ...]:
    """The indices as NumPy takes them. Raises `InputError` for one that is out of range."""
    spread = np.broadcast_arrays(*indices)
    for index, size in zip(indices, x.shape, strict=False):
        for extreme in (int(index.min()), int(index.max())) if spread[0].size else ():
            if not (-size if wrap else 0) <= extreme < size:
                raise InputError(f"index {extreme} is out of range for an axis of size {size}")
    return tuple(index.astype(np.intp, copy=False) for index in spread)
