"""Convolutions, and their relatives that spread windows back over an image."""

import math
from collections.abc import Sequence
from typing import Any

from ... import dims, idioms
from ...dims import Dim
from ...graph import Value
from ..call import Call
from ..registry import translates
from .interpolation import channels_last, clamped, column, counted, interpolated, is_inside
from .windows import Window, per_axis, placement, windows_of


def _windows(
    node: Call, x: Value, weight: Value, group: int, *, kernel_shape: Sequence[int] = (), **sliding: Any
) -> list[Window]:
    node.require_rank(x, "the input", 3, math.inf)
    node.require_rank(weight, "the weight", x.rank)
    if kernel_shape:
        node.require_shape(weight, "the weight", [None, None, *kernel_shape])
    if group < 1:
        raise node.ctx.error(f"there must be at least one group, got {group}")
    return windows_of(node, weight.shape[2:], **sliding)


def _with_bias(node: Call, y: Value, bias: Value | None) -> Value:
    if bias is None:
        return y
    node.require_shape(bias, "the bias", [y.shape[1]])
    return node.emit("add", y, node.emit("reshape", bias, shape=[y.shape[1], *[1] * (y.rank - 2)]))


@translates("Conv")
def conv(
    node: Call, x: Value, weight: Value, bias: Value | None = None, *, group: int = 1, **sliding: Any
) -> Value:
    windows = _windows(node, x, weight, group, **sliding)
    shape, offsets = [], []
    for axis, window in enumerate(windows, start=2):
        size = x.shape[axis]
        shape.append(window.count(node, size, axis))
        offsets.append(
            window.leading(dims.maximum(window.shortfall(size, window.extent), 0))
            if window.same
            else window.before
        )
    return _with_bias(
        node, node.emit("conv", x, weight, groups=group, **placement(windows, shape, offsets)), bias
    )


@translates("ConvTranspose")
def conv_transpose(
    node: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **sliding: Any,
) -> Value:
    windows = _windows(node, x, weight, group, **sliding)
    extras = per_axis(node, output_padding, len(windows), 0, "output pads")
    targets = output_shape[2:] if len(output_shape) == x.rank else output_shape
    targets = per_axis(node, targets, len(windows), 0, "output sizes")
    shape, offsets = [], []
    for axis, (window, extra, target) in enumerate(zip(windows, extras, targets, strict=True), start=2):
        size, offset = _spread(node, window, x.shape[axis], extra, target if output_shape else None)
        node.ctx.require(dims.ge(size, 1), f"axis {axis} of the result must not be empty")
        if extra and not output_shape:  # As in onnxruntime.
            node.ctx.require(dims.ge(x.shape[axis], 1), f"axis {axis} must not be empty, to take output pads")
        shape.append(size)
        offsets.append(offset)
    y = node.emit("conv_transpose", x, weight, groups=group, **placement(windows, shape, offsets))
    return _with_bias(node, y, bias)


def _spread(node: Call, window: Window, size: Dim, extra: int, target: int | None) -> tuple[Dim, Dim]:
    """The length of one axis of a transposed convolution, and how much is cropped from its start."""
    full = dims.add(window.covered(size), extra)
    if target is not None:
        reach = dims.add(window.covered(size), window.stride)
        node.ctx.require(dims.lt(target, reach), "the output size must not leave room for another window")
        return dims.as_dim(target), window.leading(dims.maximum(dims.sub(full, target), 0))
    if window.same:  # Cropping cannot lengthen an axis, so a kernel below the stride gives less than that.
        cropped = dims.maximum(dims.add(window.extent, extra - window.stride), 0)
        return dims.sub(full, cropped), window.leading(cropped)
    return dims.sub(full, window.before + window.after), dims.as_dim(window.before)


@translates("DeformConv")
def deform_conv(
    node: Call,
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **sliding: Any,
) -> Value:
    """Each tap is interpolated at its own place. The taps are then the channels of a plain convolution."""
    batch, filters, *image = shape = conv(node, x, weight, bias, group=group, **sliding).shape
    members, kernel = node.divided(x.shape[1], offset_group, "the channels"), weight.shape[2:]
    taps = dims.mul(offset_group, *kernel)
    node.require_shape(offset, "the offsets", [batch, dims.mul(taps, len(image)), *image])
    node.require_shape(mask, "the mask", [batch, taps, *image])
    if node.shapes_only:
        return node.opaque(x.dtype, shape)
    emit, rank, points = node.emit, len(image), [batch, *image, offset_group, *kernel]
    shifts = emit("reshape", channels_last(node, node.widen(offset)), shape=[*points, rank])
    places = []
    for axis, window in enumerate(_windows(node, x, weight, group, **sliding)):
        shift = column(node, shifts, axis)
        start = emit("mul", counted(node, image[axis], 1 + axis, shift), window.stride)
        reach = emit("mul", counted(node, kernel[axis], 2 + rank + axis, shift), window.dilation)
        places.append(emit("add", emit("add", emit("sub", start, window.before), reach), shift))
    table = emit("reshape", x, shape=[batch, offset_group, members, *x.shape[2:]])
    table = idioms.transpose(node.builder, table, [0, 1, *range(3, table.rank), 2])
    leading = [idioms.positions(node.builder, points[axis], axis, len(points)) for axis in (0, 1 + rank)]
    values = interpolated(node, table, leading, places, zeros=True)
    if mask is not None:
        values = emit(
            "mul", values, emit("reshape", channels_last(node, node.widen(mask)), shape=[*points, 1])
        )
    order = [0, 1 + rank, len(points), *range(2 + rank, len(points)), *range(1, 1 + rank)]
    values = idioms.transpose(node.builder, node.narrow(values, x.dtype), order)
    columns = emit("reshape", values, shape=[batch, dims.mul(x.shape[1], *kernel), *image])
    matrix = emit("reshape", weight, shape=[filters, dims.mul(*weight.shape[1:]), *[1] * rank])
    return conv(node, columns, matrix, bias, group=group)


@translates("Col2Im")
def columns_to_image(node: Call, x: Value, image_shape: Value, block_shape: Value, **sliding: Any) -> Value:
    batch, rows, columns = node.require_rank(x, "the input", 3)
    image, block = node.sizes(image_shape, "the image's shape"), node.sizes(block_shape, "the block's shape")
    if len(image) != len(block):
        raise node.ctx.error(f"an image of {len(image)} axes cannot take blocks of {len(block)}")
    windows = windows_of(node, block, **sliding)
    counts = [window.count(node, image[k], 2 + k) for k, window in enumerate(windows)]
    node.ctx.require_equal(columns, dims.mul(*counts), what="the numbers of columns and of blocks")
    node.require_filled(rows, *image, what="the columns and the image")
    channels = node.divided(rows, dims.mul(*block), "the length of a column")
    if node.shapes_only:
        return node.opaque(x.dtype, [batch, channels, *image])
    y = node.emit("reshape", node.widen(x), shape=[batch, channels, *block, *counts])
    for k in reversed(range(len(image))):
        y = _overlaid(node, y, 2 + k, 3 + 2 * k, windows[k], image[k])
    return node.narrow(y, x.dtype)


def _overlaid(node: Call, x: Value, tap_axis: int, block_axis: int, window: Window, size: Dim) -> Value:
    """Add up the taps of all blocks where they lie. The image's axis takes the place of the blocks'."""
    emit, count = node.emit, x.shape[block_axis]
    taps, places = (idioms.positions(node.builder, n, k, 2) for k, n in enumerate((window.kernel, size)))
    start = emit("sub", emit("add", places, window.before), emit("mul", taps, window.dilation))
    blocks = emit("floordiv", start, window.stride)
    meets = emit("and", emit("eq", emit("mul", blocks, window.stride), start), is_inside(node, blocks, count))
    others = [axis for axis in range(x.rank) if axis not in (tap_axis, block_axis)]
    table = idioms.transpose(node.builder, x, [tap_axis, block_axis, *others])
    terms = emit("gather", table, taps, clamped(node, blocks, count))
    meets = idioms.unsqueeze(node.builder, meets, range(2, x.rank))
    total = emit("sum", emit("where", meets, terms, 0), axes=[0])
    return idioms.transpose(node.builder, total, [*range(1, block_axis), 0, *range(block_axis, total.rank)])


@translates("CausalConvWithState")
def causal_conv(
    node: Call,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> list[Value]:
    """A depthwise convolution over the end of earlier calls and `x`. It also returns the new end."""
    batch, channels, length = node.require_rank(x, "the input", 3)
    node.require_shape(weight, "the weight", [channels, 1, None])
    (window,) = windows_of(node, weight.shape[2:], dilations=[dilation])
    kept = dims.sub(window.extent, 1)
    node.require_shape(past, "the state", [batch, channels, kept])
    history = past or idioms.full(node.builder, [batch, channels, kept], 0, x.dtype)
    joined = node.emit("concat", history, x, axis=2)
    places = node.emit(
        "add",
        idioms.positions(node.builder, length, 1, 2),
        node.emit("mul", idioms.positions(node.builder, window.kernel, 0, 2), dilation),
    )
    taps = idioms.take(node.builder, node.widen(joined), places, 2)
    factors = node.emit("reshape", node.widen(weight), shape=[channels, window.kernel, 1])
    y = _with_bias(
        node, node.emit("sum", node.emit("mul", taps, factors), axes=[2]), bias and node.widen(bias)
    )
    if node.choice(activation, "the activation", "none", "silu", "swish") != "none":
        y = node.emit("mul", y, node.emit("sigmoid", y))
    return [node.narrow(y, x.dtype), node.emit("slice", joined, axis=2, start=length, step=1, size=kept)]
