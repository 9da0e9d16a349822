"""Ops that resize, sample or spread images, against onnxruntime. Kernels run fewer examples than NumPy."""

import numpy as np
import pytest

from dimfuse import compile
from support.onnx_models import ints, one_node, session
from support.onnx_verdicts import drawn, fixed

pytest.importorskip("onnxruntime")


def on_each_device(case):
    """Turn ``case(draw) -> (op, operands, attributes)`` into a test."""

    def test(device):
        @drawn(0.15 if device == "cpu" else 0.02)
        def run(draw):
            op, operands, attributes = case(draw)
            model, feeds = one_node(
                op, operands, attributes, attributes.pop("opset", 20), attributes.pop("outputs", 1)
            )
            if op.startswith("Fused"):
                model.graph.node[-1].domain = model.opset_import.add(domain="com.microsoft", version=1).domain
            if "keep_aspect_ratio_policy" in attributes:  # Its formulas keep the prover busy for a second.
                for dim, size in zip(
                    model.graph.input[0].type.tensor_type.shape.dim, operands[0].shape, strict=True
                ):
                    dim.dim_value = size
            results = compile(model, device)(**feeds).values()
            for got, want in zip(results, session(model).run(None, feeds), strict=True):
                assert (got.dtype, got.shape) == (want.dtype, want.shape)
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-5)

        run()

    test.__name__ = case.__name__
    return test


def picture(draw, rank=2, least=1):
    return draw.floats([draw(2, 1), draw(3, 1), *(draw(7, 4, 5, least) for _ in range(rank))])


@on_each_device
def test_resize(draw):
    mode = draw("linear", "nearest", "cubic")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": draw("half_pixel", "asymmetric", "align_corners"),
    }
    if mode == "nearest":
        attributes["nearest_mode"] = draw("round_prefer_floor", "floor", "round_prefer_ceil", "ceil")
    scales = fixed([1, 1, draw(2, 3, 0.5, 1), draw(2, 4, 0.5)])
    return "Resize", [picture(draw, least=2), None, scales], attributes


@on_each_device
def test_resize_without_aliasing(draw):
    attributes = {
        "mode": draw("linear", "cubic"),
        "antialias": 1,
        "exclude_outside": draw(0, 1),
        "axes": [2, 3],
    }
    return "Resize", [picture(draw), None, None, draw.known([draw(3, 1, 9), draw(2, 6, 11)])], attributes


@on_each_device
def test_resize_in_proportion(draw):
    attributes = {
        "mode": "linear",
        "keep_aspect_ratio_policy": draw("not_larger", "not_smaller"),
        "axes": [2, 3],
    }
    x = draw.floats([1, 2, draw(7, 5), draw(3, 9)])
    return "Resize", [x, None, None, ints([draw(4, 12), draw(6, 2)])], attributes


@on_each_device
def test_crop_and_resize(draw):
    region = np.array(
        [0, 0, draw(-0.21, 0.13), draw(0.33, 0), 1, 1, draw(0.91, 1), draw(1.43, 0.17)], np.float32
    )
    x = picture(draw)
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 5.0}
    sizes = ints([*x.shape[:2], draw(3, 1, 8), draw(6, 2, 4)])
    return "Resize", [x, region, None, sizes], attributes | {"mode": draw("linear", "nearest", "cubic")}


@on_each_device
def test_grid_sample(draw):
    rank = draw(2, 3)
    x = picture(draw, rank, least=2)
    attributes = {
        "mode": draw("linear", "nearest", *["cubic"] * (rank == 2)),
        "padding_mode": draw("zeros", "reflection", "border"),
        "align_corners": draw(0, 1),
    }
    return "GridSample", [x, draw.floats([len(x), *draw.integers(rank, 2, 4), rank])], attributes


@on_each_device
def test_affine_grid(draw):
    rank = draw(2, 3)
    operands = [draw.floats([2, rank, rank + 1]), draw.known([2, 3, *draw.integers(rank, 2, 5)])]
    return "AffineGrid", operands, {"align_corners": draw(0, 1)}


@on_each_device
def test_roi_align(draw):
    x, count = picture(draw), draw(5, 1)
    corners = np.sort(draw.floats([count, 2, 2]) * 5 + 3, axis=1).reshape(count, 4)
    attributes = {
        "mode": draw("avg", "max"),
        "sampling_ratio": draw(0, 2, 3),
        "spatial_scale": draw(1.0, 0.5),
        "output_height": draw(2, 3),
        "output_width": draw(3, 1),
        "opset": 16,
        "coordinate_transformation_mode": draw("half_pixel", "output_half_pixel"),
    }
    return "RoiAlign", [x, corners, draw.whole([count], 0, len(x) - 1)], attributes


@on_each_device
def test_deform_conv(draw):
    group, offset_group, stride, dilation = draw(2, 1), draw(2, 1), draw(1, 2), draw(1, 2)
    result = [(6 + 1 - (3 - 1) * dilation - 1) // stride + 1, (5 + 1 - dilation - 1) // stride + 1]
    shapes = [2, 4, 6, 5], [6, 4 // group, 3, 2], [2, offset_group * 12, *result], [6]
    mask = draw.maybe(draw.floats([2, offset_group * 6, *result]))
    window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [1, 0, 0, 1]}
    return (
        "DeformConv",
        [*map(draw.floats, shapes), mask],
        window | {"group": group, "offset_group": offset_group},
    )


@on_each_device
def test_col2im(draw):
    rank = draw(2, 1, 3)
    block, image = np.array(draw.integers(rank, 2, 3)), np.array(draw.integers(rank, 5, 6))
    dilated = 2 if rank == 2 else 1  # Elsewhere onnxruntime's dilation is not that of onnx's reference.
    strides, dilations, pads = (
        np.array(draw.integers(rank, *span)) for span in ((1, 3), (1, dilated), (0, 1))
    )
    blocks = (image + pads + 1 - (block - 1) * dilations - 1) // strides + 1
    window = {
        "strides": strides.tolist(),
        "dilations": dilations.tolist(),
        "pads": pads.tolist() + [1] * rank,
    }
    return (
        "Col2Im",
        [draw.floats([2, 2 * block.prod(), blocks.prod()]), draw.known(image), ints(block)],
        window,
    )


@on_each_device
def test_indices_of_maxima(draw):
    rank = draw(2, 1, 3)
    x = np.round(picture(draw, rank, least=3)).astype(draw(np.float32, np.int8))  # With many ties.
    window = {"kernel_shape": draw.integers(rank, 2, 3), "strides": draw.integers(rank, 1, 2)}
    options = {"pads": draw.integers(2 * rank, 0, 1), "ceil_mode": draw(0, 1), "storage_order": draw(0, 1)}
    return "MaxPool", [x], window | options | {"outputs": 2}


@on_each_device
def test_max_unpool(draw):
    x = picture(draw)
    shape = draw.maybe(draw.known([*x.shape[:2], 2 * x.shape[2] + 1, 2 * x.shape[3]]))
    indices = np.random.default_rng(0).permutation(4 * x.size)[: x.size].reshape(x.shape)
    return (
        "MaxUnpool",
        [x, indices, shape][: 2 + (shape is not None)],
        {"kernel_shape": [2, 2], "strides": [2, 2]},
    )


@on_each_device
def test_local_response_norm(draw):
    return "LRN", [draw.floats([2, draw(6, 2), 3, 4])], {"size": draw(5, 3), "alpha": 0.5}


@on_each_device
def test_pad(draw):
    pads = ints([0, 0, *draw.integers(2, 0, 2), 0, 0, *draw.integers(2, 0, 2)])
    return "Pad", [picture(draw, least=3), pads], {"mode": draw("reflect", "edge", "constant", "wrap")}


@pytest.mark.parametrize(("rows", "widths"), [(3, [(4, 7), (5, 2)]), (0, [(0, 0), (1, 0)])])
def test_pad_wraps_several_times_and_empty_tensors(device, rows, widths):
    x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
    model, feeds = one_node("Pad", [x, ints(np.ravel(widths, "F").tolist())], {"mode": "wrap"}, 20, 1)
    (y,) = compile(model, device)(**feeds).values()
    np.testing.assert_array_equal(y, np.pad(x, widths, "wrap"), strict=True)


@on_each_device
def test_fused_conv(draw):
    activation, *parameters = draw(
        ["Clip", -1.0, 2.0], ["Relu"], ["LeakyRelu", 0.1], ["HardSigmoid", 0.2, 0.4]
    )
    operands = [*map(draw.floats, ([2, 3, 5, 4], [4, 3, 2, 2], [4], [2, 4, 4, 3]))][: draw(4, 3)]
    return (
        "FusedConv",
        operands,
        {"activation": activation} | ({"activation_params": parameters} if parameters else {}),
    )


def test_a_window_far_wider_than_its_axis_costs_only_the_taps_inside():
    x, size = np.float32([1, 2, 3]).reshape(1, 3, 1, 1), 2**40 + 1
    model, feeds = one_node("LRN", [x], {"size": size, "alpha": float(size), "beta": 1.0}, 20, 1)
    (y,) = compile(model, "cpu")(**feeds).values()
    np.testing.assert_allclose(y, x / (1 + 14), rtol=1e-6)
