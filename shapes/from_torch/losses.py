"""The negative log-likelihood, on which cross entropy is built, and its gradient, in simpler ATen ops.

In this form the partitioner sees that neither pass needs the matrix of log-probabilities in memory.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

aten = torch.ops.aten

_NO_REDUCTION, _MEAN = 0, 1  # 2 is the sum.


class _Samples(NamedTuple):
    """Each has the shape of the scores, but size 1 on their axis of classes."""

    counted: Tensor
    labels: Tensor  # 0 where the sample is not counted.
    weights: Tensor | None


def _class_axis(scores: Tensor) -> int:
    return min(scores.ndim - 1, 1)


def _wide(x: Tensor, like: Tensor) -> Tensor:
    return x.to(torch.promote_types(like.dtype, torch.float32))


def _samples(scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: Any) -> _Samples:
    target = (target.reshape(1) if scores.ndim == 1 else target.unsqueeze(1)).long()
    counted = target != ignore_index
    labels = torch.where(counted, target, 0)
    return _Samples(counted, labels, None if weight is None else _wide(weight, scores)[labels])


def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: Any
) -> tuple[Tensor, Tensor]:
    """The loss and the total weight. A label that is neither a class nor `ignore_index` is an error."""
    counted, labels, weights = _samples(x, target, weight, ignore_index)
    losses = -_wide(x.gather(_class_axis(x), labels), x)
    losses = torch.where(counted, losses if weights is None else losses * weights, 0)
    if reduction == _NO_REDUCTION and x.ndim > 1:
        return losses.squeeze(1).to(x.dtype).contiguous(), x.new_zeros(())
    loss = losses.sum()
    total = (_wide(counted, x) if weights is None else torch.where(counted, weights, 0)).sum()
    return (loss / total if reduction == _MEAN else loss).to(x.dtype), total.to(x.dtype)


def nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Any,
    total: Tensor,
) -> Tensor:
    """Each element compares its class with the label, which fuses where a scatter would not."""
    counted, labels, weights = _samples(x, target, weight, ignore_index)
    slope = -_wide(gradient.unsqueeze(1) if reduction == _NO_REDUCTION and x.ndim > 1 else gradient, x)
    slope = slope / total if reduction == _MEAN else slope
    slope = torch.where(counted, slope if weights is None else slope * weights, 0)
    axis = _class_axis(x)
    classes = torch.arange(x.shape[axis], device=x.device).view(-1, *[1] * (x.ndim - axis - 1))
    return torch.where(classes == labels, slope.to(x.dtype), 0).contiguous()


LOSSES = {
    aten.nll_loss_forward.default: nll_loss,
    aten.nll_loss2d_forward.default: nll_loss,
    aten.nll_loss_backward.default: nll_loss_backward,
    aten.nll_loss2d_backward.default: nll_loss_backward,
}
