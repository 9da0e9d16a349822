"""Running totals, sorting, and updates through indices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import idioms
from ..dtypes import BOOL
from ..errors import UnsupportedError
from .indexing import scattered, take_along_axis
from .promotion import as_tensor, builder_of, inexact, lift, lift_all, result_type
from .recording import implements, user_location
from .reductions import accumulator
from .tensor import Tensor
from .ufuncs import deliver


def _line(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` and the axis to run along. None stands for all elements, and a 0-d array counts as a vector."""
    x = x.ravel() if axis is None or x.ndim == 0 else x
    return x, normalize_axis_index(axis or 0, x.ndim)


def _running(op: str) -> Callable[..., Tensor]:
    def running(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
        x = as_tensor(a, accumulator(a.dtype) if dtype is None else np.dtype(dtype))
        x, axis = _line(x, axis)
        return (x.astype(np.int64) if x.dtype == BOOL else x).apply(op, axis=axis).astype(x.dtype)

    return running


cumsum = implements(np.cumsum)(_running("cumsum"))
cumprod = implements(np.cumprod)(_running("cumprod"))
_RUNNING = {np.add: cumsum, np.multiply: cumprod, np.logaddexp: _running("logcumsumexp")}


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Tensor:
    if ufunc not in _RUNNING:
        raise UnsupportedError(f"dimfuse cannot trace {ufunc.__name__}.accumulate ({user_location()})")
    if ufunc is np.logaddexp and dtype is None:
        dtype = inexact(array.dtype)
    return _RUNNING[ufunc](array, axis, dtype)


def order_of(x: Tensor, axis: int, *, descending: bool = False) -> Tensor:
    """The core op `argsort`, which takes numbers only, for any type."""
    return (x.astype(np.uint8) if x.dtype == BOOL else x).apply("argsort", axis=axis, descending=descending)


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Tensor:
    """It is stable whatever the `kind`."""
    return order_of(*_line(as_tensor(a), axis))


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Tensor:
    x, axis = _line(as_tensor(a), axis)
    return take_along_axis(x, order_of(x, axis), axis)


_COMBINATIONS = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if ufunc not in _COMBINATIONS:
        raise UnsupportedError(f"dimfuse cannot trace {ufunc.__name__}.at ({user_location()})")
    builder = builder_of([a, indices, b])
    assert builder is not None
    wide, values = (lift(builder, operand, result_type(a, b)) for operand in (a, b))
    deliver(scattered(wide, indices, values, _COMBINATIONS[ufunc]), (a,))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    x, index = lift_all(arr, indices, values)[:2]
    axis = normalize_axis_index(axis, x.ndim)
    if index.ndim != x.ndim:
        raise ValueError(f"the indices must have the rank of the array ({user_location()})")
    key = tuple(
        index if k == axis else Tensor(x.builder, idioms.positions(x.builder, size, k, x.ndim))
        for k, size in enumerate(x.value.shape)
    )
    deliver(scattered(x, key, lift(x.builder, values, x.dtype)), (arr,))
