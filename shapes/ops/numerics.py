"""What the NumPy evaluations share."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..dtypes import COMPLEX, COMPLEX128, FLOAT32, FLOAT64, FLOATS, INT64, INTEGERS, Array, DType, widened

_ERF_NODES_PER_UNIT = 64
_ERF_LIMIT = 6  # From here on, erf is 1 in float64.
_ERF_DEGREE = 7


def widen(x: Array) -> Array:
    return x.astype(widened(x.dtype), copy=False)


def total_type(dtype: DType) -> DType:
    """NumPy adds pairwise only along the contiguous axis; elsewhere a float32 total would drift."""
    return FLOAT64 if dtype in FLOATS else COMPLEX128 if dtype in COMPLEX else dtype


def widening(function: Callable[..., Any]) -> Callable[..., Array]:
    """Compute half-precision operands in float32, and round the result once."""

    def evaluate(*operands: Array, **attributes: Any) -> Array:
        return np.asarray(function(*map(widen, operands), **attributes)).astype(operands[0].dtype, copy=False)

    return evaluate


def matrix_product(a: Array, b: Array) -> Array:
    """``a @ b``. BLAS is far faster than NumPy's loops, so it gets the integers that floats can hold."""
    if a.dtype in INTEGERS and a.size and b.size:
        largest = a.shape[-1] * math.prod(max(-int(x.min()), int(x.max()), 1) for x in (a, b))
        for exact in (FLOAT32, FLOAT64):
            if largest <= 2 ** (np.finfo(exact).nmant + 1):
                return np.asarray(a.astype(exact) @ b.astype(exact)).astype(INT64).astype(a.dtype)
    return np.asarray(a @ b)


def erf(x: Array) -> Array:
    """The error function in float64, from its Taylor series at the nearest node of a table."""
    magnitude = np.fmin(np.abs(x, dtype=np.float64), _ERF_LIMIT)
    node = np.rint(magnitude * _ERF_NODES_PER_UNIT)
    offset, index = magnitude - node / _ERF_NODES_PER_UNIT, node.astype(np.intp)
    total = np.zeros_like(offset)
    for coefficients in reversed(_erf_series()):
        total = total * offset + coefficients.take(index)
    return np.where(np.isnan(x), np.nan, np.copysign(total, x))


@cache
def _erf_series() -> tuple[Array, ...]:
    """For each power, its coefficient at every node. ``erf'' = -2 x erf'`` gives the recurrence."""
    nodes = np.arange(_ERF_LIMIT * _ERF_NODES_PER_UNIT + 1) / _ERF_NODES_PER_UNIT
    series = [np.array([math.erf(node) for node in nodes]), 2 / math.sqrt(math.pi) * np.exp(-(nodes**2))]
    for k in range(2, _ERF_DEGREE + 1):
        series.append(-2 * ((k - 1) * nodes * series[-1] + (k - 2) * series[-2]) / (k * (k - 1)))
    return tuple(series)
