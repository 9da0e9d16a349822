"""Functions that collapse axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..dtypes import BOOL, COMPLEX, INEXACT, INT64, DType, widened
from ..errors import UnsupportedError
from .promotion import as_tensor, inexact, lift_all, result_type
from .recording import implements, user_location
from .scalars import concrete
from .tensor import Tensor


def axes_of(x: Tensor, axis: Any) -> tuple[int, ...]:
    """NumPy's `axis` argument as the `axes` of a core op."""
    return tuple(range(x.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def accumulator(dtype: DType) -> DType:
    if dtype in INEXACT:
        return dtype
    return np.dtype(np.uint64) if dtype.kind == "u" else INT64


def _total(op: str) -> Callable[..., Tensor]:
    def total(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = None
    ) -> Tensor:
        x = as_tensor(a, accumulator(a.dtype) if dtype is None else np.dtype(dtype))
        if where is not None:
            x = as_tensor(np.where(where, x, int(op == "prod")))
        return x.apply(op, axes=axes_of(x, axis), keepdims=keepdims)

    return total


def _extreme(op: str, combine: np.ufunc) -> Callable[..., Tensor]:
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
        x = as_tensor(a)
        result = x.apply(op, axes=axes_of(x, axis), keepdims=keepdims, allow_empty=initial is not None)
        return result if initial is None else combine(result, np.full_like(x, initial, shape=()))

    return extreme


def _quantifier(op: str) -> Callable[..., Tensor]:
    def quantifier(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        x = as_tensor(a, BOOL)
        return x.apply(op, axes=axes_of(x, axis), keepdims=keepdims, allow_empty=True)

    return quantifier


def _position(op: str) -> Callable[..., Tensor]:
    def position(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        x = as_tensor(a)
        x = x.astype(np.uint8) if x.dtype == BOOL else x
        if axis is not None:
            return x.apply(op, axis=normalize_axis_index(axis, x.ndim), keepdims=keepdims)
        flat = x.ravel().apply(op, axis=0, keepdims=False)
        return flat.reshape((1,) * x.ndim).copy() if keepdims else flat

    return position


sum_of = implements(np.sum)(_total("sum"))
product_of = implements(np.prod)(_total("prod"))
max_of = implements(np.max, np.amax)(_extreme("max", np.maximum))
min_of = implements(np.min, np.amin)(_extreme("min", np.minimum))
any_of = implements(np.any)(_quantifier("max"))
all_of = implements(np.all)(_quantifier("min"))
implements(np.argmax)(_position("argmax"))
implements(np.argmin)(_position("argmin"))


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    x = as_tensor(a, inexact(a.dtype) if dtype is None else np.dtype(dtype))
    return x.apply("mean", axes=axes_of(x, axis), keepdims=keepdims)


@implements(np.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Tensor:
    x = as_tensor(a, inexact(a.dtype) if dtype is None else np.dtype(dtype))
    correction = concrete(ddof if correction is None else correction)
    if x.dtype in COMPLEX:
        real, imaginary = (var(part, axis, ddof=correction, keepdims=keepdims) for part in (x.real, x.imag))
        return real + imaginary
    return x.apply("variance", axes=axes_of(x, axis), keepdims=keepdims, correction=correction)


@implements(np.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Tensor:
    return var(a, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction).apply("sqrt")


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = lift_all(a, weights, dtype=inexact(result_type(a, weights)))
    if w.ndim != x.ndim:
        w = np.expand_dims(w, [k for k in range(x.ndim) if k != normalize_axis_index(axis, x.ndim)])  # type: ignore[assignment]
    w = np.broadcast_to(w, x.shape)  # type: ignore[assignment, arg-type]
    return (x * w).sum(axis, keepdims=keepdims) / w.sum(axis, keepdims=keepdims)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return max_of(a, axis, keepdims=keepdims) - min_of(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return sum_of(as_tensor(a, BOOL), axis, keepdims=keepdims)


@implements(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    return sum_of(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    dtype = inexact(a.dtype)
    count = count_nonzero(~np.isnan(a), axis, keepdims=keepdims).astype(widened(dtype))
    return (nansum(a, axis, widened(dtype), keepdims=keepdims) / count).astype(dtype)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    x = abs(x) if x.dtype in COMPLEX else x
    dtype = inexact(x.dtype)
    x = as_tensor(x, widened(dtype))  # A float16 square overflows from |x| = 256.
    if ord == math.inf:
        result = max_of(abs(x), axis, keepdims=keepdims, initial=0)
    elif ord == -math.inf:
        result = min_of(abs(x), axis, keepdims=keepdims)
    elif ord == 0:
        result = count_nonzero(x, axis, keepdims=keepdims)
    elif ord == 2:
        result = sum_of(x * x, axis, keepdims=keepdims).apply("sqrt")
    else:
        result = sum_of(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    return result.astype(dtype)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    if ord is None or ord == "fro":
        ord = 2
    elif len(axes_of(x, axis)) != 1:
        raise UnsupportedError(f"dimfuse cannot trace the matrix norm of order {ord} ({user_location()})")
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)


_REDUCTIONS = {
    np.add: sum_of,
    np.multiply: product_of,
    np.maximum: max_of,
    np.minimum: min_of,
    np.logical_or: any_of,
    np.logical_and: all_of,
}


@implements(np.ufunc.reduce)
def reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, **options: Any) -> Tensor:
    if ufunc not in _REDUCTIONS:
        raise UnsupportedError(f"dimfuse cannot trace {ufunc.__name__}.reduce ({user_location()})")
    return _REDUCTIONS[ufunc](array, axis, **options)
