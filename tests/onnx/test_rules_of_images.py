"""Convolutions, pooling, resizing and sampling, at random attributes and sizes."""

import math

import numpy as np

from support.onnx_models import Computed, ints
from support.onnx_verdicts import drawn, fixed


def sliding(draw, kernel, *, most_pad=2, dilated_same=False):
    """onnxruntime has no dilated convolution with SAME padding."""
    rank, auto_pad = len(kernel), draw("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = {"strides": draw.integers(rank, 1, 3), "auto_pad": auto_pad}
    if dilated_same or not auto_pad.startswith("SAME"):
        attributes["dilations"] = [draw(1, 1, 2) for _ in kernel]
    if auto_pad == "NOTSET":
        attributes["pads"] = [
            draw.integer(0, min(most_pad, size - 1) if most_pad < 2 else 2) for size in kernel * 2
        ]
    return attributes


def image(draw, rank):
    return [draw(5, 6, 7, 8, 4, 3, 2, 1, 0) for _ in range(rank)]


@drawn(0.5)
def test_conv(draw):
    kernel, group = draw.integers(draw(1, 2, 3), 1, 3), draw(1, 2)
    channels, filters = draw.sizes(2, empty=False)
    x = [*draw.sizes(1), channels * group, *image(draw, len(kernel))]
    shapes = x, [filters * group, channels, *kernel], draw.maybe([filters * group])
    draw.check("Conv", *draw.tensors(*shapes, least=1), group=group, **sliding(draw, kernel))


@drawn()
def test_conv_that_nearly_fills_its_image(draw):
    kernel, dilation, pad = draw(2, 3), draw(1, 2), draw(0, 1)
    length = (kernel - 1) * dilation + 1 - pad + draw(1, 0, -1)
    operands = draw.floats([2, 3, length]), draw.floats([4, 3, kernel])
    draw.check("Conv", *operands, dilations=[dilation], pads=[pad, 0], strides=[draw(1, 2)])


@drawn(0.5)
def test_conv_transpose(draw):
    kernel, group = draw.integers(draw(1, 2), 1, 4), draw(1, 2)
    channels, filters = draw.sizes(2, empty=False)
    x = [*draw.sizes(1), channels * group, *draw.sizes(len(kernel), empty=False)]
    attributes = sliding(draw, kernel, dilated_same=True)
    attributes["output_padding"] = [draw.integer(0, stride - 1) for stride in attributes["strides"]]
    if draw(False, False, True):
        attributes["output_shape"] = draw.integers(len(kernel), 1, 9)
    shapes = x, [channels * group, filters, *kernel], draw.maybe([filters * group])
    draw.check("ConvTranspose", *draw.tensors(*shapes, least=1), group=group, **attributes)


@drawn()
def test_conv_transpose_of_an_empty_image(draw):
    operands = draw.floats([1, 2, draw(0, 1)]), draw.floats([2, 3, draw(3, 4, 1)])
    draw.check("ConvTranspose", *operands, strides=[3], output_padding=[draw(1, 0, 2)])


@drawn(1)
def test_pooling(draw):
    op, kernel = draw("MaxPool", "AveragePool", "LpPool"), draw.integers(draw(1, 2, 1, 3), 1, 4)
    attributes = sliding(draw, kernel, most_pad=1, dilated_same=op != "AveragePool")
    attributes |= {"kernel_shape": kernel, "ceil_mode": draw(0, 1)}
    if op == "AveragePool":
        attributes["count_include_pad"] = draw(0, 1)
    x = draw.floats([*draw.sizes(2), *image(draw, len(kernel))])
    # Runtimes differ on the value of a window that holds no element, and on where a long one is clipped.
    plain = attributes.get("dilations", [1]) == [1] * len(kernel) and min(x.shape[2:]) >= max(kernel)
    outputs = draw(1, 2) if op == "MaxPool" else 1
    if attributes["auto_pad"].startswith("SAME") and op == "MaxPool":
        outputs = 2  # The kernel that gives no indices refuses a window that is shorter than its stride.
    draw.check(op, x, outputs=outputs, opset=draw(19, 22), tolerance=1e-4 if plain else None, **attributes)


@drawn()
def test_global_pooling(draw):
    op = draw("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
    draw.check(op, draw.floats(draw.sizes(draw(3, 4, 2))))


@drawn()
def test_max_unpool(draw):
    kernel = draw.integers(draw(1, 2), 2, 3)
    x, indices = draw.spoiled(*[draw.sizes(2 + len(kernel), empty=False)] * 2, least=1)
    shape = draw.maybe(draw.known([*x[:2], *draw.integers(len(kernel), 3, 12)]))
    attributes = {"strides": draw.integers(len(kernel), 1, 2), "pads": draw.integers(2 * len(kernel), 0, 1)}
    draw.check(
        "MaxUnpool", draw.floats(x), draw.whole(indices, 0, 0), shape, kernel_shape=kernel, **attributes
    )


@drawn()
def test_col2im(draw):
    block, sizes, stride = draw.integers(2, 1, 3), draw.integers(2, 2, 6), draw(1, 2)
    blocks = math.prod(max((size + 1 - k) // stride + 1, 0) for size, k in zip(sizes, block, strict=True))
    (x,) = draw.tensors([*draw.sizes(1), math.prod(block) * draw(1, 2, 0), blocks])
    draw.check("Col2Im", x, draw.known(sizes), ints(block), strides=[stride] * 2, pads=[1, 0, 0, 1])


@drawn()
def test_deform_conv(draw):
    batch, channels, filters = draw.sizes(3, empty=False)
    kernel, result, groups = draw.integers(2, 1, 2), draw.sizes(2, empty=False), draw(1, 2)
    x = [batch, channels * groups, *(size + k - 1 for size, k in zip(result, kernel, strict=True))]
    taps = groups * math.prod(kernel)
    shapes = (
        x,
        [filters, x[1], *kernel],
        [batch, 2 * taps, *result],
        [filters],
        draw.maybe([batch, taps, *result]),
    )
    draw.check("DeformConv", *draw.tensors(*shapes, least=1), offset_group=groups, opset=19)


def resampling(draw):
    mode = draw("nearest", "linear", "cubic")
    placings = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"
    attributes = {"mode": mode, "coordinate_transformation_mode": draw(*placings), "opset": 19}
    if mode == "nearest":
        return attributes | {"nearest_mode": draw("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}
    return attributes | {"exclude_outside": draw(0, 1) if mode == "cubic" else 0}


@drawn(0.5)
def test_resize_by_scales(draw):
    x = draw.floats([*draw.sizes(2), draw.integer(0, 30), draw(10, 20, 3, 1)])
    scales = [draw(2, 0.5, 1, 1.5, 0.7, 0.1, 1 / 3, 1.1, 2.3, 0.6, 0.35) for _ in range(2)]
    # Where a scale is not exact, an element may lie so close to a boundary that rounding picks its side.
    tolerance = 1e-4 if all(scale in (2, 0.5, 1) for scale in scales) else None
    if draw(True, True, False):
        draw.check("Resize", x, None, fixed(scales), axes=[2, 3], tolerance=tolerance, **resampling(draw))
    else:
        op, opset = ("Resize", 10) if min(scales) < 1 else draw(("Resize", 10), ("Upsample", 9))
        draw.check(
            op, x, fixed([1, 1, *scales]), mode=draw("nearest", "linear"), opset=opset, tolerance=tolerance
        )


@drawn(0.5)
def test_resize_to_sizes(draw):
    x, sizes = draw.floats([*draw.sizes(2), *image(draw, 2)]), draw.known(image(draw, 2))
    attributes = resampling(draw)
    tolerance = None if attributes["mode"] == "nearest" else 1e-4
    draw.check("Resize", x, None, None, sizes, axes=[2, 3], tolerance=tolerance, **attributes)


@drawn(0.1)
def test_resize_in_proportion(draw):
    x, sizes = draw.floats([1, 1, *draw.integers(2, 1, 40)]), ints(draw.integers(2, 1, 40))
    draw.check(
        "Resize",
        x,
        None,
        None,
        sizes,
        axes=[2, 3],
        keep_aspect_ratio_policy=draw("not_larger", "not_smaller"),
    )


@drawn()
def test_regions(draw):
    x, (count,) = draw.floats(draw.sizes(4, empty=False)), draw.sizes(1)
    regions, images, boxes = draw.spoiled([count, 4], [count], [count, 5])
    height, width = draw.sizes(2, empty=False)
    draw.check(
        "RoiAlign",
        x,
        np.sort(abs(draw.floats(regions))),
        draw.whole(images, 0, 0),
        output_height=height,
        opset=16,
    )
    draw.check("MaxRoiPool", x, np.zeros(boxes, np.float32), pooled_shape=[height, width])


@drawn()
def test_grids(draw):
    rank = draw(2, 3)
    batch, channels, *sizes = draw.sizes(2 + rank)
    draw.check("GridSample", *draw.tensors([batch, channels, *sizes], [batch, *draw.sizes(rank), rank]))
    draw.check("AffineGrid", *draw.tensors([batch, rank, rank + 1]), Computed([batch, channels, *sizes]))


@drawn()
def test_center_crop_pad(draw):
    x = draw.floats(draw.sizes(3, empty=False))
    axes = draw.order(range(3))[: draw(1, 2, 3)]
    draw.check("CenterCropPad", x, draw.known(draw.integers(len(axes), 1, 7)), axes=axes)


@drawn(0.1)
def test_a_resize_that_keeps_the_shape_copies(draw):
    x = draw.floats([1, 1, *draw.integers(2, 1, 9)])
    draw.check("Resize", x, None, fixed([1, 1, 1.1, 1]), **resampling(draw))
