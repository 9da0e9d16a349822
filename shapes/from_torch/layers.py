"""Softmax and the normalisations, as composite ops.

A backward pass also reads a normalisation's statistics. The op is then written in terms of those, so that
they are computed once.
"""

from typing import Any

import numpy as np

from ..dtypes import widened
from ..from_numpy import Tensor
from .call import Call, axes_of, translates


@translates("_softmax")
def softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return call.cast(x).apply("softmax", axes=axes_of(x, dim))


@translates("native_layer_norm")
def layer_norm(call: Call, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    normalised, *statistics = _standardised(call, x, len(shape), eps)
    return _affine(normalised, weight, bias), *statistics


@translates("native_group_norm")
def group_norm(
    call: Call, x: Tensor, weight: Any, bias: Any, n: Any, c: Any, pixels: Any, groups: int, eps: float
) -> tuple[Any, ...]:
    batch, channels, *image = x.shape
    grouped = x.reshape(batch, groups, channels // groups, *image)
    normalised, *statistics = _standardised(call, grouped, 1 + len(image), eps)
    per_channel = [p if p is None else p.reshape(channels, *[1] * len(image)) for p in (weight, bias)]
    return _affine(normalised.reshape(x.shape), *per_channel), *statistics


@translates("_fused_rms_norm")
def rms_norm(call: Call, x: Tensor, shape: Any, weight: Any, eps: float | None) -> tuple[Any, ...]:
    axes = _last_axes(x, len(shape))
    eps = float(np.finfo(widened(x.dtype)).eps) if eps is None else eps
    if not call.saves_statistics:
        return _affine(x.apply("rms_norm", axes=axes, epsilon=eps), weight, None), None
    x = call.wide(x)
    scale = ((x * x).mean(axes, keepdims=True) + eps).apply("rsqrt")
    return _affine(x * scale, weight, None), scale.reshape(call.results[1].shape)


def _standardised(call: Call, x: Tensor, rank: int, eps: float) -> tuple[Tensor, Any, Any]:
    """`x` normalised over its last `rank` axes; and, if they are read, the mean and the inverse deviation."""
    axes = _last_axes(x, rank)
    if not call.saves_statistics:
        return x.apply("layer_norm", axes=axes, epsilon=eps), None, None
    x, saved = call.wide(x), call.results[1].shape
    mean, scale = x.mean(axes, keepdims=True), (x.var(axes, keepdims=True) + eps).apply("rsqrt")
    return (x - mean) * scale, mean.reshape(saved), scale.reshape(saved)


def _last_axes(x: Tensor, count: int) -> tuple[int, ...]:
    return tuple(range(x.ndim - count, x.ndim))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias
