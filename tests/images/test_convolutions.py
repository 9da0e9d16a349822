"""Each form of a convolution, and each schedule of our own kernel, against NumPy in float64."""

import numpy as np
import pytest

from dimfuse import compile
from dimfuse.codegen import planner, variants
from dimfuse.shapes.dtypes import BFLOAT16
from support.devices import imitation_device
from support.kernels import assert_agrees, limited, sample
from support.networks import built, check
from support.onnx_models import Fixed, one_node, session
from support.onnx_verdicts import Draw, drawn

HALVES = [np.float16, BFLOAT16]


def rough(shape, dtype, seed):
    """Values that need every bit of a float32."""
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32).astype(dtype)


def channels_last(network, x):
    return network.Transpose(x, perm=[0, 2, 3, 1])


def residual_block(network, x, skip):
    return channels_last(network, network.Relu(network.Add(network.conv(x, 56, 120, 3, 3), skip)))


def sliding(draw, rank):
    return {
        "strides": draw.integers(rank, 1, 3),
        "dilations": [draw(1, 1, 2) for _ in range(rank)],
        "pads": draw.integers(2 * rank, 0, 2),
    }


def test_random_convolutions(kernel_device):
    @drawn(0.1)
    def run(draw: Draw):
        kernel, groups = draw.integers(draw(2, 1, 3), 1, 3), draw(1, 2, 1, 6)
        channels, filters = groups * draw(8, 3, 1, 20), groups * draw(8, 1, 2, 35)
        window = sliding(draw, len(kernel))
        if draw(False, False, True):
            window = {"strides": window["strides"], "auto_pad": draw("SAME_UPPER", "SAME_LOWER")}
        check(
            kernel_device,
            lambda network, x: network.conv(x, channels, filters, *kernel, group=groups, **window),
            (draw(2, 1), channels, *draw.integers(len(kernel), 5, 7)),
            dtype=draw(np.float32, *HALVES, np.float64),
        )

    run()


def test_random_transposed_convolutions(kernel_device):
    @drawn(0.08)
    def run(draw: Draw):
        kernel, groups = draw.integers(draw(2, 1), 1, 4), draw(1, 2)
        channels, filters, window = groups * draw(8, 1, 3), draw(8, 1, 3), sliding(draw, len(kernel))
        window["output_padding"] = [draw.integer(0, stride - 1) for stride in window["strides"]]

        def layer(network, x):
            return network.ConvTranspose(
                x, network.weight(channels, filters, *kernel), group=groups, **window
            )

        shape = (draw(2, 1), channels, *draw.integers(len(kernel), 5, 6))
        check(kernel_device, layer, shape, dtype=draw(np.float32, np.float16, np.float64))

    run()


def test_random_pools(kernel_device):
    @drawn(0.1)
    def run(draw: Draw):
        op, kernel = draw("MaxPool", "AveragePool", "LpPool"), draw([3, 3], [2, 2], [4], [2, 1, 3], [8, 7])
        window = sliding(draw, len(kernel)) | {"kernel_shape": kernel, "ceil_mode": draw(0, 1)}
        window["pads"] = [min(pad, size - 1) for pad, size in zip(window["pads"], kernel * 2, strict=True)]
        stored_last = draw(False, True)

        def layer(network, x):
            if stored_last:
                x = network.conv(x, 8, 8, *[1] * len(kernel), group=1)
            return getattr(network, op)(x, **window)

        check(kernel_device, layer, (2, 8, *(2 * size + draw(0, 1) for size in kernel)))

    run()


@pytest.mark.parametrize("dtype", [np.float32, *HALVES])
@pytest.mark.parametrize(("multiprocessors", "split"), [(1, False), (132, True)])
def test_a_residual_block_is_one_kernel_after_its_input_is_packed(
    kernel_device, dtype, multiprocessors, split
):
    device = limited(kernel_device, multiprocessors=multiprocessors)
    packing, convolution = check(device, residual_block, (2, 56, 9, 8), (2, 120, 9, 8), dtype=dtype)
    assert "convolution" not in packing
    assert "tensor cores" in convolution
    assert ("clusters" in convolution) == split


@pytest.mark.parametrize("multiprocessors", [1, 132])
def test_float32_keeps_all_its_bits(kernel_device, multiprocessors):
    def agree(got, want):
        assert np.linalg.norm(got[0] - want[0]) < 3e-7 * np.linalg.norm(want[0])

    def layer(network, x):
        return network.conv(x, 128, 56, 3, 3)

    device = limited(kernel_device, multiprocessors=multiprocessors, blocks_per_cluster=1)
    check(device, layer, (1, 128, 4, 4), values=rough, agree=agree)


@pytest.mark.parametrize("multiprocessors", [1, 132])
def test_infinities_and_nans_reach_their_windows_only(kernel_device, multiprocessors):
    def layer(network, x):
        return network.Conv(x, np.abs(rough((64, 4, 3), network.dtype, 0)), pads=[1, 1])

    model, x = built(layer, [(1, 4, 20)], np.float32), sample((1, 4, 20))
    x[0, 1, [2, 9, 16]] = np.inf, -np.inf, np.nan
    devices = limited(kernel_device, multiprocessors=multiprocessors), "cpu"
    (got,), (want,) = (compile(model, device)(x0=x).values() for device in devices)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_the_oldest_gpus_multiply_without_tensor_cores(dtype):
    turing = limited(
        imitation_device(),
        capability=(7, 5),
        multiprocessors=1,
        shared_bytes_per_block=65536,
        blocks_per_cluster=1,
    )
    schedules = check(turing, residual_block, (2, 56, 9, 8), (2, 120, 9, 8), dtype=dtype)
    assert "float32 units" in schedules[-1]


def test_joined_sliced_and_repeated_images_are_read_in_place(kernel_device):
    def layers(network, x):
        fine = network.Relu(network.conv(x, 8, 16, 1, 1))
        coarse = network.Relu(network.conv(x, 8, 8, 1, 1, strides=[2, 2]))
        repeated = network.Resize(coarse, None, np.array([1, 1, 2, 2], np.float32))
        half = network.Slice(fine, *(np.array([k]) for k in (8, 16, 1)))
        return network.conv(network.Concat(repeated, half, fine, axis=1), 32, 5, 3, 3)

    schedules = check(kernel_device, layers, (2, 8, 6, 10))
    assert [schedule.startswith("convolution") for schedule in schedules[-3:]] == [True] * 3
    assert "along the pixels" in schedules[-1]


def test_a_network_has_no_transposes_inside(kernel_device):
    def layers(network, x):
        x = network.MaxPool(network.Relu(network.conv(x, 3, 8, 3, 3)), kernel_shape=[3, 3], strides=[2, 2])
        y = network.Clip(network.conv(x, 8, 8, 3, 3, group=8), network.number(0), network.number(6))
        return network.GlobalMaxPool(network.Add(x, network.conv(y, 8, 8, 1, 1)))

    schedules = check(kernel_device, layers, (2, 3, 13, 12))
    assert len(schedules) == 6
    assert not any("transpose" in schedule or "unaligned" in schedule for schedule in schedules[1:])


def test_weights_of_any_size_may_be_inputs(kernel_device):
    def layers(network, x, weight):
        return network.Conv(x, weight, pads=[1, 0, 2, 1]), network.ConvTranspose(x, weight, strides=[2, 1])

    check(kernel_device, layers, (2, 5, 6, 7), (5, 5, 3, 2))


def test_patches_need_no_padding(kernel_device):
    def layer(network, x):
        return channels_last(network, network.conv(x, 3, 16, 4, 4, strides=[4, 4], pads=[0] * 4))

    schedules = check(kernel_device, layer, (2, 3, 9, 12), dtype=np.float16)
    assert not any(schedule.startswith("convolution") for schedule in schedules)


@pytest.mark.parametrize("shape", [(0, 8, 4, 4), (2, 8, 0, 3), (1, 8, 1, 1)])
def test_empty_and_single_pixels(kernel_device, shape):
    check(kernel_device, lambda network, x: network.conv(x, 8, 1, 2, 2), shape)


def test_random_depthwise_convolutions(kernel_device):
    @drawn(0.07)
    def run(draw: Draw):
        kernel, channels = draw([3, 3], [7, 5], [9], [2, 2, 3]), draw(12, 4)
        window = sliding(draw, len(kernel))

        def layer(network, x):
            return network.Relu(network.conv(x, channels, channels, *kernel, group=channels, **window))

        shape = (draw(2, 1), channels, *(2 * size + draw.integer(0, 9) for size in kernel))
        assert "depthwise" in check(kernel_device, layer, shape, dtype=draw(np.float32, *HALVES))[-1]

    run()


@pytest.mark.parametrize("exported", [False, True])
def test_a_group_norm_reads_whole_pixels(kernel_device, exported):
    def layers(network, x):
        x = network.Add(network.conv(x, 4, 12, 1, 1), network.number(100))
        if not exported:
            return channels_last(
                network, network.GroupNormalization(x, network.weight(12), network.weight(12), num_groups=3)
            )
        groups = network.Reshape(x, np.array([0, 3, -1]))
        normal = network.InstanceNormalization(groups, network.weight(3), network.weight(3))
        return channels_last(network, network.Reshape(normal, network.Shape(x)))

    *_, moments, _, normalising = check(kernel_device, layers, (2, 4, 9, 7))
    assert moments.startswith("columns")
    assert normalising.startswith("pointwise")


def test_stores_take_in_norms_branches_and_phases(kernel_device):
    def layers(network, x):
        variance = np.abs(network.weight(8)) + network.number(1)
        y = network.BatchNormalization(
            network.conv(x, 8, 8, 1, 1), *(network.weight(8) for _ in "sbm"), variance
        )
        low, high = (network.Slice(y, *(np.array([k]) for k in (*ends, 1))) for ends in ((0, 4), (4, 8)))
        y = network.Mul(network.Concat(network.Relu(low), high, axis=1), network.number(2))
        y = network.ConvTranspose(y, network.weight(8, 8, 2, 2), network.weight(8), strides=[2, 2])
        return network.conv(network.Relu(y), 8, 8, 1, 1)

    schedules = check(kernel_device, layers, (2, 8, 3, 5))
    assert [schedule.startswith("convolution") for schedule in schedules] == [False, True, True, True]


def test_indices_of_64_bits(kernel_device, monkeypatch):
    def layers(network, x):
        y = network.conv(network.conv(x, 4, 12, 3, 3, strides=[2, 1]), 12, 12, 3, 3, group=12)
        return network.Resize(y, None, np.array([1, 1, 2, 2], np.float32), mode="linear")

    monkeypatch.setattr(variants, "_WIDE", 0)
    assert check(kernel_device, layers, (2, 4, 7, 5))[-1].startswith("resampling")


def test_integers(kernel_device):
    x, weight = sample((2, 4, 5, 6), np.uint8), sample((6, 2, 2, 3), np.uint8)
    model, feeds = one_node("ConvInteger", [x, Fixed(weight)], {"group": 2, "pads": [1] * 4}, 21, 1)
    np.testing.assert_array_equal(
        compile(model, kernel_device)(**feeds)["y0"], session(model).run(None, feeds)[0]
    )


def test_sums_beyond_the_border_are_not_taken_for_indices(kernel_device):
    def layers(network, x):
        ones = np.ones((4, 1, 3), network.dtype)
        counts = network.Conv(x, ones, network.number([-3] * 4), group=4)
        return network.Transpose(
            network.Gather(network.number([7, 8]), network.Cast(counts, to=7)), perm=[0, 2, 1]
        )

    model = compile(built(layers, [(1, 4, 7)], np.float32), kernel_device)
    (got,) = model(x0=np.ones((1, 4, 7), np.float32)).values()
    np.testing.assert_array_equal(got, np.full((1, 5, 4), 7))


def test_a_decoder_that_pads_to_its_skip_is_lowered_once(kernel_device, monkeypatch):
    def layers(network, x):
        pooled = network.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
        y = network.ConvTranspose(pooled, network.weight(4, 4, 2, 2), strides=[2, 2])
        missing = network.Sub(network.Shape(x), network.Shape(y))
        y = network.Pad(y, network.Concat(missing, np.zeros(4, np.int64), axis=0), network.number(2))
        return network.conv(network.Concat(x, y, axis=1), 8, 4, 3, 3)

    cases, lower = [], planner.lower
    monkeypatch.setattr(planner, "lower", lambda *arguments: cases.append(arguments) or lower(*arguments))
    model, reference = (
        compile(built(layers, [(2, 4, 6, 8)], np.float32), on) for on in (kernel_device, "cpu")
    )
    for image in (6, 8), (7, 8), (8, 9), (9, 7):
        x = sample((2, 4, *image))
        assert_agrees(*(list(each(x0=x).values()) for each in (model, reference)))
    assert len(cases) == 1
