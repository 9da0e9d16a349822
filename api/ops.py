"""What NumPy has no name for, or never hands to a traced array.

Every function works on plain NumPy arrays too, so a function under `jit` also runs without it.
"""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from dimfuse.shapes import idioms
from dimfuse.shapes.dtypes import FLOATS
from dimfuse.shapes.from_numpy import Tensor, creation
from dimfuse.shapes.from_numpy.promotion import as_tensor, builder_of, computable, dtype_of, lift
from dimfuse.shapes.from_numpy.recording import attributed_to
from dimfuse.shapes.from_numpy.scalars import is_size, plain_dims
from dimfuse.shapes.registry import op_named

__all__ = [
    "arange",
    "erf",
    "eye",
    "full",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "ones",
    "rms_norm",
    "rsqrt",
    "sigmoid",
    "softmax",
    "take",
    "zeros",
]

_Axis = int | tuple[int, ...] | None


def arange(start: Any, stop: Any = None, step: Any = 1, *, dtype: DTypeLike | None = None) -> Any:
    """`np.arange`, for integer bounds that may be traced sizes."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if not all(map(is_size, bounds)):
        raise TypeError(f"arange takes integers or sizes, got {bounds}; scale its result for other steps")
    builder = builder_of(bounds)
    if builder is None:
        return np.arange(*bounds).astype(np.int64 if dtype is None else dtype)
    with attributed_to(builder, "arange"):
        counted = Tensor(builder, idioms.arange(builder, *plain_dims(bounds)))
        return counted if dtype is None else counted.astype(computable(dtype))


def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None) -> Any:
    """`np.full`, for a shape and a value that may be traced."""
    builder = builder_of([shape, fill_value])
    if builder is None:
        return np.full(shape, fill_value, dtype)
    with attributed_to(builder, "full"):
        return creation.full(builder, shape, fill_value, dtype)


def zeros(shape: Any, dtype: DTypeLike = np.float64) -> Any:
    """`np.zeros`, for a shape that may hold traced sizes."""
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: DTypeLike = np.float64) -> Any:
    """`np.ones`, for a shape that may hold traced sizes."""
    return full(shape, 1, dtype)


def eye(rows: Any, columns: Any = None, k: Any = 0, dtype: DTypeLike = np.float64) -> Any:
    """`np.eye`, for sizes that may be traced."""
    return (arange(rows)[:, None] + k == arange(rows if columns is None else columns)).astype(dtype)


def take(table: Any, indices: Any, axis: int = 0) -> Any:
    """The slices of `table` at `indices`. Unlike ``table[indices]``, only the indices need be traced."""
    builder = builder_of([table, indices])
    if builder is None:
        return np.take(table, indices, axis)
    with attributed_to(builder, "take"):
        return np.take(lift(builder, table), indices, axis)


def erf(x: Any) -> Any:
    """The error function."""
    return _core_op("erf", x)


def rsqrt(x: Any) -> Any:
    """``1 / sqrt(x)``."""
    return _core_op("rsqrt", x)


def sigmoid(x: Any) -> Any:
    """``1 / (1 + exp(-x))``."""
    return _core_op("sigmoid", x)


def gelu(x: Any, *, approximate: bool = False) -> Any:
    """``x * P(N(0, 1) <= x)``, or with `approximate` its tanh form."""
    return _core_op("gelu", x, approximate=bool(approximate))


def softmax(x: Any, axis: _Axis = -1) -> Any:
    """``exp(x)``, scaled so that it sums to 1 over `axis`."""
    return _core_op("softmax", x, axes=_axes(x, axis))


def log_softmax(x: Any, axis: _Axis = -1) -> Any:
    """The logarithm of `softmax`, without its underflow."""
    return _core_op("log_softmax", x, axes=_axes(x, axis))


def logsumexp(x: Any, axis: _Axis = -1, *, keepdims: bool = False) -> Any:
    """``log(sum(exp(x)))``, without its overflow."""
    return _core_op("logsumexp", x, axes=_axes(x, axis), keepdims=keepdims)


def layer_norm(x: Any, axis: _Axis = -1, *, epsilon: float = 1e-5) -> Any:
    """``(x - mean) / sqrt(variance + epsilon)``, with no scale or shift."""
    return _core_op("layer_norm", x, axes=_axes(x, axis), epsilon=float(epsilon))


def rms_norm(x: Any, axis: _Axis = -1, *, epsilon: float = 1e-6) -> Any:
    """``x / sqrt(mean(x**2) + epsilon)``, with no scale."""
    return _core_op("rms_norm", x, axes=_axes(x, axis), epsilon=float(epsilon))


def _axes(x: Any, axis: _Axis) -> tuple[int, ...]:
    rank = np.ndim(x)
    return tuple(range(rank)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, rank)))


def _core_op(op: str, x: Any, **attributes: Any) -> Any:
    """Record or evaluate an op on floats. Integers become float64."""
    dtype = dtype_of(x) if dtype_of(x) in FLOATS else np.dtype(np.float64)
    builder = builder_of([x])
    if builder is None:
        return op_named(op).evaluate(np.asarray(x, dtype), **attributes)
    with attributed_to(builder, op):
        return as_tensor(x, dtype).apply(op, **attributes)
