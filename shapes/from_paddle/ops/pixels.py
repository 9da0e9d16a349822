"""Ops that pad images, or move their elements between the image and the channels."""

from typing import Any

import numpy as np

from ... import dims, idioms, layers
from ...dims import Dim
from ...from_numpy import Tensor
from ...from_onnx.ops import assembly, convolution, views
from ...from_onnx.ops.windows import placement, windows_of
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import from_format, to_format

_BORDERS = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translates("pad")
def pad(node: Call, x: Value, pad_value: Any, *, paddings: list[int]) -> Value:
    """`paddings` has a pair for each axis."""
    fill = node.cast(pad_value, x.dtype) if isinstance(pad_value, Value) else pad_value
    return assembly.pad(node, x, [*paddings[::2], *paddings[1::2]], fill)


@translates("pad3d")
def pad3d(
    node: Call,
    x: Value,
    paddings: list[Dim],
    *,
    mode: str = "constant",
    pad_value: float = 0,
    data_format: str = "NCDHW",
) -> Value:
    """`paddings` has a pair for each axis of the image, from the last one on."""
    images, border = from_format(node, x, data_format, 5), _BORDERS[node.choice(mode, "the mode", *_BORDERS)]
    widths = node.vector([0, 0, *paddings[::2][::-1], 0, 0, *paddings[1::2][::-1]])
    return to_format(node, assembly.pad(node, images, widths, pad_value, mode=border), data_format)


@translates("pixel_shuffle")
def pixel_shuffle(node: Call, x: Value, *, upscale_factor: int, data_format: str = "NCHW") -> Value:
    y = views.depth_to_space(node, from_format(node, x, data_format), blocksize=upscale_factor, mode="CRD")
    return to_format(node, y, data_format)


@translates("pixel_unshuffle")
def pixel_unshuffle(node: Call, x: Value, *, downscale_factor: int, data_format: str = "NCHW") -> Value:
    y = views.space_to_depth(node, from_format(node, x, data_format), blocksize=downscale_factor, mode="CRD")
    return to_format(node, y, data_format)


@translates("channel_shuffle")
def channel_shuffle(node: Call, x: Tensor, *, groups: int, data_format: str = "NCHW") -> Tensor:
    return layers.channel_shuffle(x, groups, data_format)


@translates("shuffle_channel")
def shuffle_channel(node: Call, x: Tensor, *, group: int) -> Tensor:
    return layers.channel_shuffle(x, group)


@translates("unfold")
def unfold(
    node: Call,
    x: Value,
    *,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Value:
    """``[B, C, H, W] -> [B, C*KH*KW, windows]``. Here the paddings are in ONNX's order."""
    batch, channels, *image = node.require_rank(x, "the input", len(kernel_sizes) + 2)
    windows = windows_of(node, kernel_sizes, strides=strides, dilations=dilations, pads=paddings)
    counts = [window.count(node, image[k], 2 + k) for k, window in enumerate(windows)]
    where = placement(windows, counts, [window.before for window in windows])
    taps = node.emit("unfold", x, kernel=tuple(kernel_sizes), **where)
    taps = idioms.transpose(node.builder, taps, [0, 1, *range(x.rank, taps.rank), *range(2, x.rank)])
    return node.emit("reshape", taps, shape=[batch, dims.mul(channels, *kernel_sizes), dims.mul(*counts)])


@translates("fold")
def fold(
    node: Call,
    x: Value,
    *,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Value:
    image, block = node.vector(output_sizes), node.vector(kernel_sizes)
    return convolution.columns_to_image(
        node, x, image, block, strides=strides, dilations=dilations, pads=paddings
    )


@translates("temporal_shift")
def temporal_shift(
    node: Call, x: Value, *, seg_num: int, shift_ratio: float = 0.25, data_format: str = "NCHW"
) -> Value:
    """In each clip of `seg_num` frames, some channels come from the frame before, and some from the next."""
    images = from_format(node, x, data_format, 4)
    frames, channels, *image = images.shape
    if not channels.is_Integer:
        raise node.ctx.unsupported("the number of channels must be known before the program runs")
    shape = [node.divided(frames, seg_num, "the frames"), seg_num, channels, *image]
    clips: Any = node.tensor(node.emit("reshape", images, shape=shape))
    padded = np.pad(clips, [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    first, second = (int(np.float32(k * int(channels)) * np.float32(shift_ratio)) for k in (1, 2))
    parts = padded[:, :-2, :first], padded[:, 2:, first:second], clips[:, :, second:]
    shifted: Any = np.concatenate(parts, 2)
    return to_format(node, node.emit("reshape", shifted.value, shape=images.shape), data_format)
