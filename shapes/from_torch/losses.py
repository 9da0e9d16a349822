"""The negative log-likelihood, on which cross entropy is built, and its gradient."""

from typing import Any, NamedTuple

from .. import idioms
from ..dtypes import INT64
from ..from_numpy import Tensor
from ..from_numpy.selection import where
from .call import Call, translates

_NO_REDUCTION, _MEAN = 0, 1  # 2 is the sum.


class _Samples(NamedTuple):
    """Each has the shape of the scores without their axis of classes."""

    counted: Tensor
    labels: Tensor  # 0 where the sample is not counted.
    weights: Tensor | None


def _class_axis(scores: Tensor) -> int:
    return min(scores.ndim - 1, 1)


def _samples(
    call: Call, scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: Any
) -> _Samples:
    axis = _class_axis(scores)
    target = call.cast(target, INT64).reshape(scores.shape[:axis] + scores.shape[axis + 1 :])
    counted = target != ignore_index
    labels = where(counted, target, 0)
    return _Samples(counted, labels, None if weight is None else weight.apply("gather", labels, wrap=False))


def _positions(x: Tensor, axis: int) -> Tensor:
    return Tensor(x.builder, idioms.positions(x.builder, x.value.shape[axis], axis, x.ndim))


@translates("nll_loss_forward nll_loss2d_forward")
def nll_loss(
    call: Call, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: Any
) -> tuple[Any, Any]:
    """The loss and the total weight. A label that is neither a class nor `ignore_index` is an error."""
    counted, labels, weights = _samples(call, x, target, weight, ignore_index)
    grid, axis = [_positions(labels, k) for k in range(labels.ndim)], _class_axis(x)
    losses = -x.apply("gather", *grid[:axis], labels, *grid[axis:], wrap=False)
    losses = where(counted, losses if weights is None else losses * weights, 0)
    if reduction == _NO_REDUCTION and x.ndim > 1:
        return losses, 0
    loss = call.wide(losses).sum()
    total = call.wide(counted if weights is None else where(counted, weights, 0)).sum()
    return loss / total if reduction == _MEAN else loss, total


@translates("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    call: Call,
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Any,
    total: Tensor,
) -> Tensor:
    """Each element compares its class with the label, which fuses where a scatter would not."""
    counted, labels, weights = _samples(call, x, target, weight, ignore_index)
    slope = -call.wide(gradient) / total if reduction == _MEAN else -call.wide(gradient)
    slope = where(counted, slope if weights is None else slope * weights, 0)
    axis = _class_axis(x)
    kept = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return where(_positions(x, axis) == labels.reshape(kept), slope.reshape(kept), 0)
