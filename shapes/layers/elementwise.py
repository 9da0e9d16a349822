"""Functions of one element."""

from typing import Any

import numpy as np

from ..dtypes import FLOAT32, FLOATS, HALVES, INTEGERS
from ..from_numpy import Tensor
from ..from_numpy.promotion import dtype_of, lift, result_type
from ..from_numpy.selection import where
from .precision import narrow, widen


def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Bounds take the type of `x`, but a float bound makes integers float32. Where they cross, `max` wins.

    An element that equals a bound keeps all of its gradient, of which `maximum` would leave it half.
    """
    if x.dtype not in FLOATS and any(bound is not None and dtype_of(bound) in FLOATS for bound in (min, max)):
        x = x.astype(FLOAT32)
    for bound, beyond in (min, "lt"), (max, "gt"):
        if x.dtype in INTEGERS and type(bound) is int:
            bound = np.clip(np.array(bound, object), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        if bound is not None:
            limit = lift(x.builder, bound, x.dtype)
            x = where(x.apply(beyond, limit), limit, x)
    return x.copy()


def complex(real: Tensor, imag: Tensor) -> Tensor:
    dtype = result_type(real, imag, FLOAT32)
    return real.astype(dtype).apply("complex", imag.astype(dtype))


def tanhshrink(x: Tensor) -> Tensor:
    """``x - tanh(x)``. Near 0 that cancels, so there it is a convergent of Lambert's continued fraction."""
    wide: Any = widen(x) if x.dtype in HALVES else x
    is_near = abs(wide) < 1
    near = np.where(is_near, wide, 0)
    square = near * near
    # tanh(x) is x/(1 + t), where t = x**2/(3 + x**2/(5 + ...)). We keep t as a quotient, to divide only once.
    last = 11 if np.finfo(wide.dtype).bits == 32 else 21
    above, below = square, last
    for odd in range(last - 2, 1, -2):
        above, below = square * below, odd * below + above
    return narrow(where(is_near, near * above / (below + above), wide - np.tanh(wide)), x.dtype)
