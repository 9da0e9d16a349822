"""Losses."""

from typing import Any

import numpy as np

from ... import idioms, layers
from ...from_numpy import Tensor
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("cross_entropy_with_softmax")
def cross_entropy_with_softmax(
    node: Call,
    logits: Tensor,
    label: Tensor,
    *,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Tensor, Tensor]:
    return layers.cross_entropy_with_softmax(logits, label, soft_label, use_softmax, ignore_index, axis)


@translates("bce_loss")
def bce_loss(node: Call, x: Tensor, label: Tensor) -> Tensor:
    return layers.bce_loss(x, label)


@translates("sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy_with_logits(
    node: Call,
    x: Tensor,
    label: Tensor,
    pos_weight: Tensor | None = None,
    *,
    normalize: bool = False,
    ignore_index: int = -100,
) -> Tensor:
    return layers.sigmoid_cross_entropy_with_logits(x, label, pos_weight, normalize, ignore_index)


@translates("nll_loss")
def nll_loss(
    node: Call, x: Value, label: Value, weight: Value | None, *, ignore_index: int, reduction: str
) -> Value:
    """Unlike in ONNX, the mean over no sample that counts is 0."""

    def loss(scores: Value, how: str) -> Value:
        options: dict[str, Any] = {"ignore_index": ignore_index, "reduction": how}
        return node.onnx("NegativeLogLikelihoodLoss", scores, label, weight, **options)[0]

    if reduction != "mean":
        return loss(x, reduction)
    total = loss(node.widen(x), "sum")
    shares = loss(idioms.full(node.builder, x.shape, -1, total.dtype), "sum")
    return node.narrow(
        node.emit("where", node.emit("eq", shares, 0), total, node.emit("div", total, shares)), x.dtype
    )


@translates("log_loss")
def log_loss(node: Call, x: Tensor, label: Tensor, *, epsilon: float) -> Tensor:
    return -label * (x + epsilon).apply("log") - (1 - label) * (1 - x + epsilon).apply("log")


@translates("huber_loss")
def huber_loss(node: Call, x: Tensor, label: Tensor, *, delta: float) -> tuple[Any, Tensor]:
    node.require_shape(label.value, "the label", x.value.shape)
    residual = label - x
    size = abs(residual)
    return np.where(size <= delta, 0.5 * size * size, delta * (size - 0.5 * delta)), residual


@translates("kldiv_loss")
def kldiv_loss(
    node: Call, x: Tensor, label: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Any:
    node.require_shape(label.value, "the label", x.value.shape)
    loss: Any = label.apply("exp") * (label - x) if log_target else label * (label.apply("log") - x)
    loss = loss if log_target else np.where(label <= 0, 0, loss)
    if node.choice(reduction, "the reduction", "none", "sum", "mean", "batchmean") == "batchmean":
        return loss.sum() / x.shape[0]
    return loss if reduction == "none" else layers.reduce(reduction, loss)


@translates("label_smooth")
def label_smooth(node: Call, label: Tensor, prior: Tensor | None, *, epsilon: float = 0) -> Tensor:
    return (1 - epsilon) * label + (epsilon / label.shape[-1] if prior is None else epsilon * prior.ravel())
