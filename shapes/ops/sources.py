"""Ops without operands: constants, weights, sizes as data, and counting."""

from collections.abc import Callable

import numpy as np

from .. import contents, dims, progressions
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import INTEGERS, NUMBERS, Array, DType
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import Shape, TensorType


@infer_symbolic_shape("constant")
def constant(ctx: ShapeContext, *, value: Array) -> TensorType:
    bounds = steps = None
    if value.dtype in INTEGERS and value.size:
        low, high = int(value.min()), int(value.max())
        bounds, steps = (dims.as_dim(low), dims.as_dim(high)), progressions.of_array(value, low, high)
    shape = tuple(map(dims.as_dim, value.shape))
    return TensorType(value.dtype, shape, contents.of_array(value), bounds, steps)


@evaluation("constant")
def _constant(*, value: Array) -> Array:
    return value


@infer_symbolic_shape("weight")
def weight(ctx: ShapeContext, *, dtype: DType, shape: Shape, load: Callable[[], Array]) -> TensorType:
    """A constant that is not read until the program runs."""
    return TensorType(dtype, shape)


@evaluation("weight")
def _weight(*, dtype: DType, shape: tuple[int, ...], load: Callable[[], Array]) -> Array:
    return load()


@infer_symbolic_shape("from_dims")
def from_dims(ctx: ShapeContext, *, dims: tuple[Dim, ...], shape: Shape, dtype: DType) -> TensorType:
    """Formulas as data: ``B, S, 64 -> int64[3]``."""
    result = TensorType(dtype, shape)
    if result.size != len(dims):
        raise ctx.error(f"{len(dims)} elements do not fill {result}")
    return TensorType(dtype, shape, contents.stored(ctx, dims, tuple(map(int, shape)), dtype))


@evaluation("from_dims")
def _from_dims(*, dims: tuple[int, ...], shape: tuple[int, ...], dtype: DType) -> Array:
    if dtype in INTEGERS:
        return np.array([dim % 2**64 for dim in dims], np.uint64).astype(dtype).reshape(shape)
    return np.array(dims, np.float64).astype(dtype).reshape(shape)


@infer_symbolic_shape("iota")
def iota(ctx: ShapeContext, *, size: Dim, dtype: DType) -> TensorType:
    """``0, 1, ..., size - 1``."""
    ctx.common_dtype(TensorType(dtype, (size,)), among=NUMBERS)
    ctx.require(dims.ge(size, 0), f"the size {dims.to_text(size)} must not be negative")
    last = dims.sub(size, 1)
    if dtype in INTEGERS and contents.fits(ctx, last, dtype):
        return TensorType(dtype, (size,), bounds=(dims.ZERO, last), steps=(dims.ONE,))
    return TensorType(dtype, (size,))


@evaluation("iota")
def _iota(*, size: int, dtype: DType) -> Array:
    return np.arange(size, dtype=np.int64).astype(dtype, copy=False)
