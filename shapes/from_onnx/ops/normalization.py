"""Softmax and the normalisation layers. Statistics are in float32 or wider, whatever `stash_type` says."""

from collections.abc import Sequence

from ... import dims, idioms
from ...dtypes import DType
from ...graph import Value
from ..call import Call
from ..registry import translates
from ..tensors import dtype_of

_SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}


@translates(*_SOFTMAXES)
def softmax_of_rows(node: Call, x: Value, *, axis: int = 1) -> Value:
    """Before opset 13, the input is read as a matrix whose rows start at `axis`."""
    return node.emit(_SOFTMAXES[node.op], x, axes=range(node.axis(axis, x), x.rank))


@translates(*_SOFTMAXES, since=13)
def softmax(node: Call, x: Value, *, axis: int = -1) -> Value:
    return node.emit(_SOFTMAXES[node.op], x, axes=[axis])


@translates("LayerNormalization")
def layer_norm(
    node: Call,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    wide, axes = node.widen(x), range(node.axis(axis, x), x.rank)
    result = _affine(node, node.emit("layer_norm", wide, axes=axes, epsilon=epsilon), scale, bias, x.dtype)
    if node.output_count == 1:
        return [result]
    mean, variance = (node.emit(op, wide, axes=axes, keepdims=True) for op in ("mean", "variance"))
    inverse_deviation = node.emit("rsqrt", node.emit("add", variance, epsilon))
    stashed = dtype_of(stash_type, str(node.ctx.source))
    return [result, node.cast(mean, stashed), node.cast(inverse_deviation, stashed)]


@translates("RMSNormalization")
def rms_norm(
    node: Call, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    normal = node.emit("rms_norm", node.widen(x), axes=range(node.axis(axis, x), x.rank), epsilon=epsilon)
    return _affine(node, normal, scale, None, scale.dtype)


@translates("InstanceNormalization")
def instance_norm(node: Call, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    if x.rank < 3:
        raise node.ctx.error(f"the input must have rank 3 or more, got {x.type}")
    scale, bias = _per_channel(node, x, [scale, bias])
    normal = node.emit("layer_norm", node.widen(x), axes=range(2, x.rank), epsilon=epsilon)
    return _affine(node, normal, scale, bias, x.dtype)


@translates("GroupNormalization", since=21)
def group_norm(
    node: Call,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    scale, bias = _per_channel(node, x, [scale, bias])
    if num_groups < 1:
        raise node.ctx.error(f"there must be at least one group, got {num_groups}")
    batch, channels, *image = x.shape
    node.ctx.require(
        dims.eq(dims.mod(channels, num_groups), 0), f"the channels must fill {num_groups} groups"
    )
    groups = node.emit(
        "reshape", node.widen(x), shape=[batch, num_groups, dims.floordiv(channels, num_groups), *image]
    )
    normal = node.emit("layer_norm", groups, axes=range(2, groups.rank), epsilon=epsilon)
    return _affine(node, node.emit("reshape", normal, shape=x.shape), scale, bias, x.dtype)


@translates("BatchNormalization")
def batch_norm(
    node: Call,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Value:
    if training_mode or not spatial:
        raise node.ctx.unsupported("only inference with statistics for each channel is supported")
    wide = node.widen(
        x if x.rank != 1 else idioms.unsqueeze(node.builder, x, [1])
    )  # A vector is one channel.
    parameters = _per_channel(node, wide, [scale, bias, mean, variance])
    scale, bias, mean, variance = (node.cast(parameter, wide.dtype) for parameter in parameters)
    factor = node.emit("mul", scale, node.emit("rsqrt", node.emit("add", variance, epsilon)))
    result = _affine(node, node.emit("sub", wide, mean), factor, bias, x.dtype)
    return result if x.rank != 1 else node.emit("reshape", result, shape=x.shape)


@translates("LpNormalization")
def lp_norm(node: Call, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    """A row of zeros stays as it is."""
    if p not in (1, 2):
        raise node.ctx.error(f"p must be 1 or 2, got {p}")
    wide = node.widen(x)
    powers = node.emit("abs", wide) if p == 1 else node.emit("mul", wide, wide)
    total = node.emit("sum", powers, axes=[axis], keepdims=True)
    quotient = node.emit("div", wide, total if p == 1 else node.emit("sqrt", total))
    return node.narrow(node.emit("where", node.emit("eq", total, 0), 0, quotient), x.dtype)


def _affine(node: Call, x: Value, scale: Value, bias: Value | None, dtype: DType) -> Value:
    """``x * scale + bias`` as `dtype`."""
    for op, parameter in (("mul", scale), ("add", bias)):
        if parameter is not None:
            x = node.onto(op, x, node.cast(parameter, x.dtype))
    return node.narrow(x, dtype)


def _per_channel(node: Call, x: Value, parameters: Sequence[Value]) -> list[Value]:
    """Vectors, shaped to broadcast along axis 1 of `x`."""
    channels = x.shape[node.axis(1, x)]
    for parameter in parameters:
        if parameter.rank != 1:
            raise node.ctx.error(f"a parameter must have one element for each channel, got {parameter.type}")
        node.ctx.require_equal(parameter.shape[0], channels, what="a parameter's size and the channels")
    return [
        node.emit("reshape", parameter, shape=[channels, *[1] * (x.rank - 2)]) for parameter in parameters
    ]
