"""Softmax, normalisations and the losses, as composite ops."""

from functools import partial
from typing import Any

from .. import idioms
from ..dtypes import INT64, widened
from ..from_numpy import Tensor
from ..from_numpy.selection import where
from .call import Call, axes_of, translates

_NO_REDUCTION, _MEAN = 0, 1  # Of a loss; 2 is the sum.


def _softmax(op: str, call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return call.cast(x).apply(op, axes=axes_of(x, dim))


translates("_softmax")(partial(_softmax, "softmax"))
translates("_log_softmax")(partial(_softmax, "log_softmax"))


@translates("native_layer_norm")
def layer_norm(call: Call, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    normalised = x.apply("layer_norm", axes=axes, epsilon=eps)
    return _affine(normalised, weight, bias), *_statistics(call, x, axes, eps)


@translates("native_group_norm")
def group_norm(
    call: Call, x: Tensor, weight: Any, bias: Any, n: Any, c: Any, pixels: Any, groups: int, eps: float
) -> tuple[Tensor, ...]:
    batch, channels, *image = x.shape
    grouped = x.reshape(batch, groups, channels // groups, *image)
    axes = tuple(range(2, grouped.ndim))
    normalised = grouped.apply("layer_norm", axes=axes, epsilon=eps).reshape(x.shape)
    per_channel = [p if p is None else p.reshape(channels, *[1] * len(image)) for p in (weight, bias)]
    return _affine(normalised, *per_channel), *_statistics(call, grouped, axes, eps)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _statistics(call: Call, x: Tensor, axes: tuple[int, ...], eps: float) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation, which only a backward pass reads."""
    saved = call.results[1]
    x = x.astype(widened(x.dtype), copy=False)
    return x.mean(axes).reshape(saved.shape), (x.var(axes) + eps).apply("rsqrt").reshape(saved.shape)


@translates("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    call: Call, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: Any
) -> tuple[Any, Any]:
    """The loss and the total weight. A label that is neither a class nor `ignore_index` is an error."""
    classes = min(x.ndim - 1, 1)
    target = call.cast(target, INT64).reshape(x.shape[:classes] + x.shape[classes + 1 :])
    counted = target != ignore_index
    labels = where(counted, target, 0)
    grid = [
        Tensor(x.builder, idioms.positions(x.builder, n, k, labels.ndim))
        for k, n in enumerate(labels.value.shape)
    ]
    losses = -x.apply("gather", *grid[:classes], labels, *grid[classes:], wrap=False)
    weights = call.cast(1) if weight is None else weight.apply("gather", labels, wrap=False)
    losses = where(counted, losses if weight is None else losses * weights, 0)
    if reduction == _NO_REDUCTION and x.ndim > 1:
        return losses, 0
    total = where(counted, weights, 0).sum()
    return losses.sum() / total if reduction == _MEAN else losses.sum(), total
