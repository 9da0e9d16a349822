"""Cross entropies. What is ignored or singular is replaced before it is used, so no gradient is NaN."""

from typing import Any

import numpy as np

from .. import idioms
from ..dtypes import INTEGERS
from ..from_numpy import Tensor
from ..from_numpy.creation import positions
from ..from_numpy.promotion import lift
from ..from_numpy.selection import where
from ..tensor import Shape, shape_text
from .precision import narrow, widen
from .views import expand_as

_LEAST_LOG = -100  # Of a probability in `bce_loss`.
_LEAST_VARIANCE = 1e-12  # It divides the gradient of `bce_loss`.
_LOG_OF_ZERO = -1e20  # Paddle's, for probabilities that are given.


def cross_entropy_with_softmax(
    logits: Tensor,
    label: Any,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Tensor, Tensor]:
    """The softmax and the loss, whose `axis` has size 1. Without `use_softmax`, `logits` are probabilities.

    Hard labels have the shape of the loss, or lack `axis`. Each must be a class or `ignore_index`.
    """
    axis = logits.builder.context.normalize_axis(axis, logits.ndim)
    x, label = widen(logits), lift(logits.builder, label)
    if soft_label:
        loss = _soft_loss(x, _matching(x, label), axis, use_softmax)
    else:
        loss = _hard_loss(x, label, axis, use_softmax, ignore_index)
    return logits.apply("softmax", axes=[axis]) if use_softmax else logits.copy(), narrow(loss, logits.dtype)


def _soft_loss(x: Any, label: Any, axis: int, use_softmax: bool) -> Any:
    logs = x.apply("log_softmax", axes=[axis]) if use_softmax else _log(x, _LOG_OF_ZERO)
    is_masked = (label == 0) & np.isinf(logs)
    return (label * -np.where(is_masked, 0, logs)).sum(axis, keepdims=True)


def _hard_loss(x: Any, label: Any, axis: int, use_softmax: bool, ignore_index: int) -> Any:
    builder, classes = x.builder, x.value.shape[axis]
    builder.context.common_dtype(label.value.type, among=INTEGERS)
    label = np.expand_dims(label, axis) if label.ndim == x.ndim - 1 else label
    _require_shape(label, x.value.type.with_dim(axis, 1).shape)
    counted = label != ignore_index
    # The gather only checks the labels. A comparison picks the class, since its gradient needs no scatter.
    label = positions(builder, classes).apply("gather", where(counted, label, 0), wrap=False)
    is_label = Tensor(builder, idioms.positions(builder, classes, axis, x.ndim)) == label
    x = np.where(counted, x, 0)
    picked = np.where(is_label, x, 0).sum(axis, keepdims=True)
    if not use_softmax:
        return np.where(counted, -_log(picked, _LOG_OF_ZERO), 0)
    peak = x.apply("max", axes=[axis], keepdims=True, allow_empty=True).apply("stop_gradient")
    return np.where(counted, np.log(np.exp(x - peak).sum(axis, keepdims=True)) + (peak - picked), 0)


def bce_loss(input: Tensor, label: Any) -> Tensor:
    """``-label*log(input) - (1 - label)*log(1 - input)``, with no logarithm below -100.

    Its gradient is ``(input - label) / max(input*(1 - input), 1e-12)``, as in Paddle and torch.
    """
    p = widen(input)
    label = _matching(p, label)
    fixed = p.apply("stop_gradient")
    is_edge = fixed * (1 - fixed) < _LEAST_VARIANCE
    inner = np.where(is_edge, 0.5, p)
    yes = np.where(is_edge, np.maximum(np.log(fixed), _LEAST_LOG), np.log(inner))
    no = np.where(is_edge, np.maximum(np.log1p(-fixed), _LEAST_LOG), np.log1p(-inner))
    tangent = (
        np.where(is_edge, p - fixed, 0) * (fixed - label) / _LEAST_VARIANCE
    )  # It is 0, but for its slope.
    return narrow(tangent - label * yes - (1 - label) * no, input.dtype)


def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Any, pos_weight: Any = None, normalize: bool = False, ignore_index: int = -100
) -> Tensor:
    """``(1 - label)*x + pos_weight*log(1 + exp(-x))``, or 0 where `label` is `ignore_index`.

    `normalize` divides by the number of labels that count.
    """
    wide = widen(x)
    label = _matching(wide, label)
    weight = 1 if pos_weight is None else expand_as(lift(x.builder, pos_weight, wide.dtype), x)
    counted = label != ignore_index
    wide = np.where(counted, wide, 0)
    # Unlike `abs` and `maximum`, one choice between two smooth formulas has the right derivatives at 0.
    is_negative = wide < 0
    slope = np.where(is_negative, (1 - weight) - label, 1 - label)
    loss = np.where(counted, slope * wide + weight * np.log1p(np.exp(np.where(is_negative, wide, -wide))), 0)
    return narrow(loss / np.maximum(counted.sum(), 1).astype(loss.dtype) if normalize else loss, x.dtype)


def _log(x: Any, at_zero: float) -> Any:
    return np.where(x == 0, at_zero, np.log(np.where(x == 0, 1, x)))


def _matching(x: Tensor, label: Any) -> Any:
    """`label` in the type of `x`, whose shape it must have."""
    label = lift(x.builder, label, x.dtype)
    _require_shape(label, x.value.shape)
    return label


def _require_shape(x: Tensor, shape: Shape) -> None:
    ctx = x.builder.context
    if x.ndim != len(shape):
        raise ctx.error(f"the labels must have the shape {shape_text(shape)}, got {x.value.type}")
    for axis, (got, wanted) in enumerate(zip(x.value.shape, shape, strict=True)):
        ctx.require_equal(got, wanted, what=f"axis {axis} of the labels and the size that the scores ask for")
