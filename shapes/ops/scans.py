"""Ops that run along one axis and keep the shape: running totals, and sorting."""

import numpy as np

from .. import contents, dims
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import FLOATS, INT64, NUMBERS, SUMMABLE, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .numerics import total_type, widen, widening

_RUNNING = {"cumsum": np.add, "cumprod": np.multiply, "logcumsumexp": np.logaddexp}


def _define_running(name: str, function: np.ufunc) -> None:
    @infer_symbolic_shape(name)
    def rule(ctx: ShapeContext, x: TensorType, *, axis: int) -> TensorType:
        ctx.common_dtype(x, among=FLOATS if function is np.logaddexp else SUMMABLE)
        if x.contents is None or x.dtype in FLOATS:
            return x.with_shape(x.shape)
        totals = map(dims.as_dim, function.accumulate(x.contents, axis=axis).flat)
        return TensorType(x.dtype, x.shape, contents.stored(ctx, totals, x.contents.shape, x.dtype))

    @evaluation(name)
    @widening
    def evaluate(x: Array, *, axis: int) -> Array:
        return np.asarray(function.accumulate(x, axis=axis, dtype=total_type(x.dtype)))


for name, function in _RUNNING.items():
    _define_running(name, function)


@infer_symbolic_shape("argsort")
def argsort(ctx: ShapeContext, x: TensorType, *, axis: int, descending: bool = False) -> TensorType:
    """The places of the elements in sorted order. Ties keep their order, and NaN is the greatest."""
    ctx.common_dtype(x, among=NUMBERS)
    return TensorType(INT64, x.shape)


@evaluation("argsort")
def _argsort(x: Array, *, axis: int, descending: bool) -> Array:
    if not descending:
        return np.argsort(widen(x), axis, kind="stable").astype(INT64)
    from_end = np.argsort(np.flip(widen(x), axis), axis, kind="stable")
    return np.asarray(x.shape[axis] - 1 - np.flip(from_end, axis), INT64)


@infer_symbolic_shape("top_k")
def top_k(ctx: ShapeContext, x: TensorType, *, axis: int, size: Dim, descending: bool) -> TensorType:
    """The first `size` places of `argsort`. Lowering makes it of a slice, whose bounds it trusts."""
    return argsort(ctx, x, axis=axis).with_dim(axis, size)


@evaluation("top_k")
def _top_k(x: Array, *, axis: int, size: int, descending: bool) -> Array:
    return _argsort(x, axis=axis, descending=descending).take(np.arange(size), axis)
