"""Softmax and the normalisation layers. Statistics are in float32 or wider, whatever `stash_type` says."""

import math
from collections.abc import Sequence

from ... import dims, idioms
from ...dtypes import DType
from ...graph import Value
from ..call import Call
from ..registry import translates

_SOFTMAXES = {"Softmax": "softmax", "LogSoftmax": "log_softmax"}


@translates(*_SOFTMAXES)
def softmax_of_rows(node: Call, x: Value, *, axis: int = 1) -> Value:
    """Before opset 13, the input is read as a matrix whose rows start at `axis`."""
    return node.emit(_SOFTMAXES[node.op], x, axes=range(node.axis(axis, x), x.rank))


@translates(*_SOFTMAXES, since=13)
def softmax(node: Call, x: Value, *, axis: int = -1) -> Value:
    return node.emit(_SOFTMAXES[node.op], x, axes=[axis])


@translates("Hardmax")
def hardmax_of_rows(node: Call, x: Value, *, axis: int = 1) -> Value:
    cut = node.axis(axis, x)
    rows = node.emit("reshape", x, shape=[*x.shape[:cut], dims.mul(*x.shape[cut:])])
    return node.emit("reshape", hardmax(node, rows), shape=x.shape)


@translates("Hardmax", since=13)
def hardmax(node: Call, x: Value, *, axis: int = -1) -> Value:
    """1 at the first maximum. That is found without `argmax`, which refuses an empty axis."""
    axis = node.axis(axis, x)
    along = {"axes": [axis], "keepdims": True, "allow_empty": True}
    places = idioms.positions(node.builder, x.shape[axis], axis, x.rank)
    best = node.emit("where", node.emit("eq", x, node.emit("max", x, **along)), places, x.shape[axis])
    return node.cast(node.emit("eq", places, node.emit("min", best, **along)), x.dtype)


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
    wide, axes = node.widen(x), _rows(node, x, axis)
    result = _affine(node, node.emit("layer_norm", wide, axes=axes, epsilon=epsilon), scale, bias, x.dtype)
    if node.output_count == 1:
        return [result]
    mean, variance = (node.emit(op, wide, axes=axes, keepdims=True) for op in ("mean", "variance"))
    inverse_deviation = node.emit("rsqrt", node.emit("add", variance, epsilon))
    stashed = node.dtype(stash_type)
    return [result, node.cast(mean, stashed), node.cast(inverse_deviation, stashed)]


@translates("RMSNormalization")
def rms_norm(
    node: Call, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    normal = node.emit("rms_norm", node.widen(x), axes=_rows(node, x, axis), epsilon=epsilon)
    return _affine(node, normal, scale, None, scale.dtype)


@translates("SimplifiedLayerNormalization")
def simplified_layer_norm(
    node: Call, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    """onnxruntime's name for RMSNormalization, with the inverse root as a second output."""
    result = rms_norm(node, x, scale, axis=axis, epsilon=epsilon)
    if node.output_count == 1:
        return [result]
    wide = node.widen(x)
    mean_square = node.emit("mean", node.emit("mul", wide, wide), axes=_rows(node, x, axis), keepdims=True)
    return [
        result,
        node.cast(node.emit("rsqrt", node.emit("add", mean_square, epsilon)), node.dtype(stash_type)),
    ]


def _rows(node: Call, x: Value, axis: int) -> range:
    """The axes of a layer's norm: those from `axis` on."""
    first = node.axis(axis, x)
    node.require_filled(*x.shape[first:], what="the normalised axes")
    return range(first, x.rank)


@translates("InstanceNormalization")
def instance_norm(node: Call, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    if x.rank < 3:
        raise node.ctx.error(f"the input must have rank 3 or more, got {x.type}")
    scale, bias = _per_channel(node, x, [scale, bias])
    normal = node.emit("layer_norm", node.widen(x), axes=range(2, x.rank), epsilon=epsilon)
    return _affine(node, normal, scale, bias, x.dtype)


@translates("GroupNormalization")
def group_norm_by_group(
    node: Call, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5
) -> Value:
    """Before opset 21, the channels of a group share their parameters."""
    members = node.divided(x.shape[node.axis(1, x)], num_groups, "the channels")

    def repeated(parameter: Value) -> Value:
        node.require_shape(parameter, "a parameter", [num_groups])
        spread = node.emit(
            "broadcast_to", idioms.unsqueeze(node.builder, parameter, [1]), shape=[num_groups, members]
        )
        return node.emit("reshape", spread, shape=[x.shape[1]])

    return group_norm(node, x, repeated(scale), repeated(bias), num_groups=num_groups, epsilon=epsilon)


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
    batch, channels, *image = x.shape
    members = node.divided(channels, num_groups, "the channels")
    groups = node.emit("reshape", node.widen(x), shape=[batch, num_groups, members, *image])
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
) -> list[Value]:
    """Training has a shape rule only. Before opset 14, asking for the statistics selects it."""
    images = x if x.rank != 1 else idioms.unsqueeze(node.builder, x, [1])  # A vector is one channel.
    parameters = [scale, bias, mean, variance]
    if spatial:
        parameters = _per_channel(node, images, parameters)
    for parameter in () if spatial else parameters:
        node.require_shape(parameter, "a parameter", images.shape[1:])
    if training_mode or (node.opset < 14 and node.output_count > 1):
        return [node.like(x), *(node.like(mean) for _ in range(node.output_count - 1))]
    wide = node.widen(images)
    scale, bias, mean, variance = (node.cast(parameter, wide.dtype) for parameter in parameters)
    factor = node.emit("mul", scale, node.emit("rsqrt", node.emit("add", variance, epsilon)))
    result = _affine(node, node.emit("sub", wide, mean), factor, bias, x.dtype)
    return [result if x.rank != 1 else node.emit("reshape", result, shape=x.shape)]


@translates("MeanVarianceNormalization")
def standardize(node: Call, x: Value, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    wide, reduced = node.widen(x), node.axes(axes, x) or range(x.rank)
    mean, variance = (node.emit(op, wide, axes=reduced, keepdims=True) for op in ("mean", "variance"))
    deviation = node.emit("add", node.emit("sqrt", variance), epsilon)
    return node.narrow(node.emit("div", node.emit("sub", wide, mean), deviation), x.dtype)


@translates("LRN")
def local_response_norm(
    node: Call, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    """Divide by a power of the sum of squares over `size` neighbouring channels."""
    batch, channels, *image = node.require_rank(x, "the input", 2, math.inf)
    node.require_filled(size, what="the window")
    wide, plane = node.widen(x), (channels, dims.mul(*image))
    squares = node.emit("reshape", node.emit("mul", wide, wide), shape=[batch, 1, *plane])
    window = {"kernel": (size, 1), "strides": (1, 1), "dilations": (1, 1), "offsets": ((size - 1) // 2, 0)}
    total = node.emit("reshape", node.emit("pool_sum", squares, shape=plane, **window), shape=x.shape)
    base = node.emit("add", node.emit("mul", total, alpha / size), bias)
    return node.narrow(node.emit("div", wide, node.emit("pow", base, beta)), x.dtype)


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
