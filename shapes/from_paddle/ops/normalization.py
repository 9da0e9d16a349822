"""The norms of images, whose parameters are by channel."""

from ... import idioms
from ...from_onnx.ops import normalization
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import from_format, to_format


def _parameters(node: Call, images: Value, scale: Value | None, bias: Value | None) -> tuple[Value, Value]:
    channels = images.shape[1:2]
    return (
        scale or idioms.full(node.builder, channels, 1, images.dtype),
        bias or idioms.full(node.builder, channels, 0, images.dtype),
    )


@translates("batch_norm", "sync_batch_norm")
def batch_norm(
    node: Call,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    is_test: bool,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    data_format: str = "NCHW",
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> tuple[Value, ...]:
    """With the running statistics. In training, those of the batch normalise it and are blended in."""
    images = from_format(node, x, data_format)
    used = running = [mean, variance]
    if not (use_global_stats or (is_test and not trainable_statistics)):
        axes = [0, *range(2, x.rank)]
        used = [node.emit(op, node.widen(images), axes=axes) for op in ("mean", "variance")]
        running = [
            (node.tensor(old) * momentum + node.tensor(new) * (1 - momentum)).value
            for old, new in zip(running, used, strict=True)
        ]
    parameters = (*_parameters(node, images, scale, bias), *used)
    (y,) = node.onnx("BatchNormalization", images, *parameters, epsilon=epsilon)
    return to_format(node, y, data_format), *running


@translates("instance_norm")
def instance_norm(
    node: Call, x: Value, scale: Value | None, bias: Value | None, *, epsilon: float = 1e-5
) -> Value:
    node.require_rank(x, "the input", 3, 5)
    return normalization.instance_norm(node, x, *_parameters(node, x, scale, bias), epsilon=epsilon)


@translates("group_norm")
def group_norm(
    node: Call,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Value:
    images = from_format(node, x, data_format)
    parameters = _parameters(node, images, scale, bias)
    y = normalization.group_norm(node, images, *parameters, num_groups=groups, epsilon=epsilon)
    return to_format(node, y, data_format)


@translates("affine_channel")
def affine_channel(node: Call, x: Value, scale: Value, bias: Value, *, data_layout: str = "NCHW") -> Value:
    images = from_format(node, x, data_layout)
    for op, parameter in ("mul", scale), ("add", bias):
        node.require_shape(parameter, "a parameter", images.shape[1:2])
        images = node.emit(op, images, idioms.unsqueeze(node.builder, parameter, range(1, x.rank - 1)))
    return to_format(node, images, data_layout)
