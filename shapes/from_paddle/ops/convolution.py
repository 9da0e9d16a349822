"""Convolutions. A filter has its channels first, whatever the format of the images is."""

from ... import dims
from ...dims import Dim
from ...from_onnx.ops import convolution
from ...from_onnx.ops.windows import per_axis, placement, windows_of
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import from_format, padding_of, sliding, to_format


@translates("conv2d", "conv3d", "depthwise_conv2d", "depthwise_conv2d_bias", "depthwise_conv3d_bias")
def conv(
    node: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
) -> Value:
    images = from_format(node, x, data_format, len(strides) + 2)
    window = sliding(node, len(strides), strides, paddings, padding_algorithm, dilations)
    return to_format(node, convolution.conv(node, images, weight, bias, group=groups, **window), data_format)


@translates("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
def conv_transpose(
    node: Call,
    x: Value,
    weight: Value,
    output_size: list[Dim],
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    output_padding: list[int],
    padding_algorithm: str = "EXPLICIT",
    groups: int = 1,
    data_format: str = "NCHW",
) -> Value:
    """`SAME` crops what a convolution of the *input* would pad, so the result is not always a multiple."""
    ctx, rank = node.ctx, len(strides)
    images = from_format(node, x, data_format, rank + 2)
    kernel = node.require_rank(weight, "the filter", x.rank)[2:]
    if groups < 1 or len(output_size) not in (0, rank):
        raise ctx.error(f"it takes at least 1 group and {rank} sizes, got {groups} and {len(output_size)}")
    windows = windows_of(node, kernel, **sliding(node, rank, strides, paddings, padding_algorithm, dilations))
    extras = per_axis(node, output_padding, rank, 0, "output paddings")
    shape, offsets = [], []
    for axis, (window, size) in enumerate(zip(windows, images.shape[2:], strict=True)):
        before, cropped = padding_of(ctx, window, size)
        least = dims.sub(window.covered(size), cropped)
        length = output_size[axis] if output_size else dims.add(least, extras[axis])
        if output_size:
            ctx.require(dims.ge(length, least), "the output size must hold all windows")
            reach = dims.add(least, window.stride)
            ctx.require(dims.lt(length, reach), "the output size must not leave room for another window")
        shape.append(length)
        offsets.append(before)
    node.require_filled(*shape, what="the result")
    y = node.emit("conv_transpose", images, weight, groups=groups, **placement(windows, shape, offsets))
    return to_format(node, y, data_format)


@translates("deformable_conv")
def deformable_conv(
    node: Call,
    x: Value,
    offset: Value,
    weight: Value,
    mask: Value | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    deformable_groups: int,
    groups: int,
) -> Value:
    window = sliding(node, len(strides), strides, paddings, dilations=dilations)
    return convolution.deform_conv(
        node, x, weight, offset, None, mask, group=groups, offset_group=deformable_groups, **window
    )
