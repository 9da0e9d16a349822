"""Reductions over some axes: ``[B, S, D] -> [B, D]``, or ``[B, 1, D]`` with `keepdims`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import contents, dims
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import BOOL, FLOATS, INT64, ORDERED, SUMMABLE, Array, DType
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .numerics import total_type, widen, widening

Axes = tuple[int, ...]


def reduced(x: TensorType, axes: Axes, keepdims: bool) -> TensorType:
    return x.with_shape(
        tuple(
            dims.ONE if axis in axes else dim
            for axis, dim in enumerate(x.shape)
            if keepdims or axis not in axes
        )
    )


def _with_contents(
    ctx: ShapeContext, x: TensorType, axes: Axes, keepdims: bool, formula: Callable[..., Dim]
) -> TensorType:
    result = reduced(x, axes, keepdims)
    if x.contents is None or x.dtype in FLOATS or not x.contents.size:
        return result
    rows = np.moveaxis(x.contents, axes, range(-len(axes), 0)).reshape(int(result.size), -1)
    elements = contents.stored(ctx, [formula(*row) for row in rows], tuple(map(int, result.shape)), x.dtype)
    return replace(result, contents=elements)


def _require_elements(ctx: ShapeContext, x: TensorType, axes: Axes) -> None:
    for axis in axes:
        ctx.require(dims.ge(x.shape[axis], 1), f"axis {axis} must not be empty")


def _accumulation(name: str, function: np.ufunc, formula: Callable[..., Dim]) -> None:
    @infer_symbolic_shape(name)
    def rule(ctx: ShapeContext, x: TensorType, *, axes: Axes, keepdims: bool = False) -> TensorType:
        ctx.common_dtype(x, among=SUMMABLE)
        return _with_contents(ctx, x, axes, keepdims, formula)

    @evaluation(name)
    @widening
    def evaluate(x: Array, *, axes: Axes, keepdims: bool) -> Array:
        return np.asarray(function.reduce(x, axis=axes, dtype=total_type(x.dtype), keepdims=keepdims))


def _extreme(name: str, function: np.ufunc, formula: Callable[..., Dim], *, greatest: bool) -> None:
    @infer_symbolic_shape(name)
    def rule(
        ctx: ShapeContext, x: TensorType, *, axes: Axes, keepdims: bool = False, allow_empty: bool = False
    ) -> TensorType:
        ctx.common_dtype(x, among=ORDERED)
        if not allow_empty:
            _require_elements(ctx, x, axes)
        return _with_contents(ctx, x, axes, keepdims, formula)

    @evaluation(name)
    @widening
    def evaluate(x: Array, *, axes: Axes, keepdims: bool, allow_empty: bool) -> Array:
        lowest, highest = _limits(x.dtype)
        return np.asarray(
            function.reduce(x, axis=axes, keepdims=keepdims, initial=lowest if greatest else highest)
        )


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype == BOOL:
        return False, True
    return (-np.inf, np.inf) if dtype in FLOATS else (np.iinfo(dtype).min, np.iinfo(dtype).max)


_accumulation("sum", np.add, dims.add)
_accumulation("prod", np.multiply, dims.mul)
_extreme("max", np.maximum, dims.maximum, greatest=True)
_extreme("min", np.minimum, dims.minimum, greatest=False)


@infer_symbolic_shape("argmax", "argmin")
def position_of_extreme(ctx: ShapeContext, x: TensorType, *, axis: int, keepdims: bool = False) -> TensorType:
    ctx.common_dtype(x, among=ORDERED)
    _require_elements(ctx, x, (axis,))
    return TensorType(INT64, reduced(x, (axis,), keepdims).shape)


@evaluation("argmax")
def _argmax(x: Array, *, axis: int, keepdims: bool) -> Array:
    return np.asarray(np.argmax(widen(x), axis=axis, keepdims=keepdims), INT64)


@evaluation("argmin")
def _argmin(x: Array, *, axis: int, keepdims: bool) -> Array:
    return np.asarray(np.argmin(widen(x), axis=axis, keepdims=keepdims), INT64)
