"""Ops on floats that lowering replaces by primitive ones. Their evaluations are the reference for that."""

import math

import numpy as np

from ..context import ShapeContext
from ..dtypes import FLOATS, INEXACT, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .elementwise import define
from .numerics import erf, total_type, widening
from .reductions import Axes, reduced


def _floats(ctx: ShapeContext, x: TensorType) -> TensorType:
    return TensorType(ctx.common_dtype(x, among=FLOATS), x.shape)


def _sum(x: Array, axes: Axes, keepdims: bool = True, *, over: float = 1) -> Array:
    return np.asarray(x.sum(axes, total_type(x.dtype), keepdims=keepdims) / np.float64(over), x.dtype)


def _count(x: Array, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _peak(x: Array, axes: Axes) -> Array:
    return np.asarray(x.max(axes, keepdims=True, initial=-np.inf))


define("sigmoid", widening(lambda x: 1 / (1 + np.exp(-x))), FLOATS, arity=1)
define("stop_gradient", lambda x: x, INEXACT, arity=1)


@infer_symbolic_shape("gelu", elementwise=True)
def gelu(ctx: ShapeContext, x: TensorType, *, approximate: bool = False) -> TensorType:
    return _floats(ctx, x)


@evaluation("gelu")
@widening
def _gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))
    return np.asarray(0.5 * x * (1 + erf(x * math.sqrt(0.5))))


@infer_symbolic_shape("mean")
def mean(ctx: ShapeContext, x: TensorType, *, axes: Axes, keepdims: bool = False) -> TensorType:
    ctx.common_dtype(x, among=INEXACT)
    return reduced(x, axes, keepdims)


@infer_symbolic_shape("logsumexp")
def logsumexp(ctx: ShapeContext, x: TensorType, *, axes: Axes, keepdims: bool = False) -> TensorType:
    return reduced(_floats(ctx, x), axes, keepdims)


def _mean(x: Array, *, axes: Axes, keepdims: bool = True) -> Array:
    return _sum(x, axes, keepdims, over=_count(x, axes))


evaluation("mean")(widening(_mean))


@evaluation("logsumexp")
@widening
def _logsumexp(x: Array, *, axes: Axes, keepdims: bool) -> Array:
    peak = _peak(x, axes)
    shift = np.where(np.isfinite(peak), peak, 0)  # Subtracting an infinite peak would give NaN.
    result = np.asarray(np.log(_sum(np.asarray(np.exp(x - shift)), axes)) + shift)
    return result if keepdims else result.squeeze(axes)


@infer_symbolic_shape("variance")
def variance(
    ctx: ShapeContext, x: TensorType, *, axes: Axes, keepdims: bool = False, correction: float = 0
) -> TensorType:
    return reduced(_floats(ctx, x), axes, keepdims)


@evaluation("variance")
@widening
def _variance(x: Array, *, axes: Axes, keepdims: bool, correction: float) -> Array:
    return _sum(np.square(x - _mean(x, axes=axes)), axes, keepdims, over=max(_count(x, axes) - correction, 0))


@infer_symbolic_shape("softmax", "log_softmax")
def softmax(ctx: ShapeContext, x: TensorType, *, axes: Axes) -> TensorType:
    return _floats(ctx, x)


@evaluation("softmax")
@widening
def _softmax(x: Array, *, axes: Axes) -> Array:
    weights = np.exp(x - _peak(x, axes))
    return np.asarray(weights / _sum(weights, axes))


@evaluation("log_softmax")
@widening
def _log_softmax(x: Array, *, axes: Axes) -> Array:
    shifted = x - _peak(x, axes)
    return np.asarray(shifted - np.log(_sum(np.exp(shifted), axes)))


@infer_symbolic_shape("layer_norm", "rms_norm")
def normalization(ctx: ShapeContext, x: TensorType, *, axes: Axes, epsilon: float) -> TensorType:
    return _floats(ctx, x)


def _rms_norm(x: Array, *, axes: Axes, epsilon: float) -> Array:
    return np.asarray(x / np.sqrt(_mean(np.square(x), axes=axes) + epsilon))


evaluation("rms_norm")(widening(_rms_norm))


@evaluation("layer_norm")
@widening
def _layer_norm(x: Array, *, axes: Axes, epsilon: float) -> Array:
    return _rms_norm(x - _mean(x, axes=axes), axes=axes, epsilon=epsilon)
