"""Gradients of the composite ops, in closed form.

Each rule computes its statistics anew, in float32 or wider, and spells them as `decompose` does. Beside the
forward pass they are then common subexpressions; apart from it they cost no second read of a row.
"""

import math
from typing import Any

import numpy as np

from ...shapes import dims, idioms
from ...shapes.from_numpy import Tensor
from ...shapes.ops.reductions import Axes
from .reductions import kept, total
from .registry import gradient


def _mean(x: Any, axes: Axes) -> Any:
    return x.mean(axes, keepdims=True)


def _count(x: Tensor, axes: Axes) -> Any:
    count = dims.mul(*(x.value.shape[axis] for axis in axes))
    return Tensor(x.builder, idioms.scalar(x.builder, count, x.dtype))


@gradient("sigmoid", wide=True)
def sigmoid(g: Any, y: Any, x: Any) -> Any:
    y = x.apply("sigmoid")
    return g * (y * (1 - y))


@gradient("gelu", wide=True)
def gelu(g: Any, y: Any, x: Any, *, approximate: bool) -> Any:
    if not approximate:
        density = np.exp(-0.5 * (x * x)) * (1 / math.sqrt(2 * math.pi))
        return g * (0.5 * (1 + (x * math.sqrt(0.5)).apply("erf")) + x * density)
    slope, square = 2 * math.sqrt(2 / math.pi), x * x
    gate = (x * (slope + slope * 0.044715 * square)).apply("sigmoid")
    return g * (gate + x * (gate * (1 - gate)) * (slope + 3 * slope * 0.044715 * square))


@gradient("mean", wide=True)
def mean(g: Any, y: Any, x: Any, *, axes: Axes, keepdims: bool) -> Any:
    return total(g / _count(x, axes), y, x, axes=axes, keepdims=keepdims)


@gradient("variance", wide=True)
def variance(g: Any, y: Any, x: Any, *, axes: Axes, keepdims: bool, correction: float) -> Any:
    freedom = np.maximum(_count(x, axes) - correction, 0)
    return (x - _mean(x, axes)) * (2 * kept(g, x, axes) / freedom)


@gradient("softmax", wide=True)
def softmax(g: Any, y: Any, x: Any, *, axes: Axes) -> Any:
    y = x.apply("softmax", axes=axes)
    return y * (g - (g * y).sum(axes, keepdims=True))


@gradient("log_softmax", wide=True)
def log_softmax(g: Any, y: Any, x: Any, *, axes: Axes) -> Any:
    return g - x.apply("softmax", axes=axes) * g.sum(axes, keepdims=True)


@gradient("logsumexp", wide=True)
def logsumexp(g: Any, y: Any, x: Any, *, axes: Axes, keepdims: bool) -> Any:
    """Not ``exp(x - y)``, which would turn the rounding of a large `y` into a relative error."""
    return kept(g, x, axes) * x.apply("softmax", axes=axes)


def _normalized(x: Any, axes: Axes, epsilon: float) -> tuple[Any, Any]:
    scale = (_mean(x * x, axes) + epsilon).apply("rsqrt")
    return x * scale, scale


@gradient("rms_norm", wide=True)
def rms_norm(g: Any, y: Any, x: Any, *, axes: Axes, epsilon: float) -> Any:
    y, scale = _normalized(x, axes, epsilon)
    return scale * (g - y * _mean(g * y, axes))


@gradient("layer_norm", wide=True)
def layer_norm(g: Any, y: Any, x: Any, *, axes: Axes, epsilon: float) -> Any:
    y, scale = _normalized(x - _mean(x, axes), axes, epsilon)
    return scale * (g - _mean(g, axes) - y * _mean(g * y, axes))
