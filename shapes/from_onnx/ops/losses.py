"""Losses, and the optimizers of the training domain, which have shape rules only."""

import math
from collections.abc import Sequence
from typing import Any

from ... import idioms
from ...dtypes import INT64
from ...graph import Value
from ..call import Call
from ..registry import translates

_TRAINING = "ai.onnx.preview.training"
_STATES = {"Momentum": 1, "Adagrad": 1, "Adam": 2}  # For each parameter, beside its gradient.


@translates("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    node: Call,
    x: Value,
    target: Value,
    weight: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    batch, classes, *rest = node.require_rank(x, "the input", 2, math.inf)
    node.require_shape(target, "the target", [batch, *rest])
    node.require_shape(weight, "the weight", [classes])
    wide, label = node.widen(x), node.cast(target, INT64)
    ignored = None if ignore_index is None else node.emit("eq", label, ignore_index)

    def zero_where_ignored(y: Value) -> Value:
        return y if ignored is None else node.emit("where", ignored, 0, y)

    label = zero_where_ignored(label)
    picked = idioms.take_along_axis(node.builder, wide, idioms.unsqueeze(node.builder, label, [1]), 1)
    if weight is None:
        shares = idioms.full(node.builder, label.shape, 1, wide.dtype)
    else:
        shares = node.emit("gather", node.widen(weight), label, wrap=True)
    loss = zero_where_ignored(
        node.emit("neg", node.emit("mul", idioms.squeeze(node.builder, picked, [1]), shares))
    )
    if node.choice(reduction, "the reduction", "none", "sum", "mean") != "none":
        loss = node.emit("sum", loss, axes=range(label.rank))
    if reduction == "mean":
        loss = node.emit("div", loss, node.emit("sum", zero_where_ignored(shares), axes=range(label.rank)))
    return node.narrow(loss, x.dtype)


@translates("SoftmaxCrossEntropyLoss")
def cross_entropy(
    node: Call, scores: Value, labels: Value, weight: Value | None = None, **options: Any
) -> list[Value]:
    logs = node.emit("log_softmax", node.widen(scores), axes=[1])
    loss = negative_log_likelihood(node, logs, labels, weight, **options)
    return [node.narrow(loss, scores.dtype), node.narrow(logs, scores.dtype)]


@translates(*_STATES, domain=_TRAINING, since=1)
def optimizer(node: Call, rate: Value, step: Value, *tensors: Value, **coefficients: Any) -> list[Value]:
    """The parameters, their gradients and their states, to new parameters and states."""
    count, surplus = divmod(len(tensors), _STATES[node.op] + 2)
    if surplus:
        raise node.ctx.error(f"each parameter needs a gradient and {_STATES[node.op]} states")
    return [node.like(x) for x in (*tensors[:count], *tensors[2 * count :])]


@translates("Gradient", domain=_TRAINING, since=1)
def gradient(
    node: Call, *inputs: Value, xs: Sequence[bytes], y: str, zs: Sequence[bytes] = ()
) -> list[Value]:
    return [node.like(x) for x in inputs[: len(xs)]]
