"""Elementwise functions that are not ufuncs."""

from typing import Any

import numpy as np

from ..dtypes import BOOL, COMPLEX, FLOATS, INTEGERS
from .promotion import as_tensor, builder_of, dtype_of, lift, result_type
from .recording import implements
from .tensor import Tensor


@implements(np.where)
def _where_or_nonzero(condition: Any, /, *choices: Any) -> Any:
    return where(condition, *choices) if choices else np.nonzero(condition)


def where(condition: Any, x: Any, y: Any, /) -> Tensor:
    builder = builder_of([condition, x, y])
    assert builder is not None
    dtype = result_type(x, y)
    return lift(builder, condition, BOOL).apply("where", lift(builder, x, dtype), lift(builder, y, dtype))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if dtype_of(a) in INTEGERS:
        # A Python int beyond the type's range clips nothing, and is no overflow.
        limits = np.iinfo(dtype_of(a))
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    builder = builder_of([a, low, high])
    assert builder is not None
    result: Any = lift(builder, a, result_type(a, *(x for x in (low, high) if x is not None))).copy()
    result = result if low is None else np.maximum(result, low)
    return result if high is None else np.minimum(result, high)


@implements(np.round, np.around)
def round_to(a: Any, decimals: int = 0) -> Any:
    x = as_tensor(a)
    if x.dtype in INTEGERS and decimals >= 0:
        return x.copy()
    if decimals == 0:
        return np.rint(x)
    scale = 10.0 ** abs(decimals)
    return (np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale).astype(x.dtype)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    x = as_tensor(x)
    if x.dtype in COMPLEX:
        real, imaginary = (
            nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)
        )
        return real.apply("complex", imaginary)
    if x.dtype not in FLOATS:
        return x.copy()  # type: ignore[no-any-return]
    largest = float(np.nextafter(x.dtype.type(np.inf), x.dtype.type(0)))
    result = where(np.isnan(x), nan, x)
    result = where(x == np.inf, largest if posinf is None else posinf, result)
    return where(x == -np.inf, -largest if neginf is None else neginf, result).astype(x.dtype)


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.isinf(x) & (x > 0)


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.isinf(x) & (x < 0)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = b * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.sinc)
def sinc(x: Any) -> Tensor:
    angle, is_zero = np.pi * x, x == 0
    away = np.where(is_zero, 1, angle)
    return where(is_zero, 1 - angle * angle / 6, np.sin(away) / away)  # The series has the derivatives at 0.
