"""Products and convolutions of bytes are exact at every size, and run on tensor cores."""

import itertools

import numpy as np
import pytest

from dimfuse import compile, jit
from dimfuse.codegen import variants
from dimfuse.codegen.planner import Planner
from dimfuse.lowering.limits import H100
from dimfuse.shapes.ops.numerics import matrix_product
from support.kernels import dense, limited
from support.mock_cuda import MockedLibrary, needs_compiler
from support.onnx_models import Fixed, one_node, session
from support.onnx_verdicts import drawn
from support.quantized import levels, schedules

SIGNS = [np.uint8, np.int8]


def centred(x, zero):
    return x.astype(np.int64) - (0 if zero is None else zero.astype(np.int64))


def check_product(device, a, b, a_zero=None, b_zero=None):
    """Against NumPy in int64. Returns the schedule of the product."""
    model, feeds = one_node("MatMulInteger", [a, b, a_zero, b_zero], {}, 21, 1)
    a, b, a_zero, b_zero = (x.array if isinstance(x, Fixed) else x for x in (a, b, a_zero, b_zero))
    a_zero = a_zero[:, None] if np.ndim(a_zero) == 1 else a_zero
    want = centred(a, a_zero) @ centred(b, b_zero)
    np.testing.assert_array_equal(compile(model, device)(**feeds)["y0"], want.astype(np.int32), strict=True)
    return next((x for x in schedules(model, device, feeds) if "8-bit product" in x), None)


def test_random_products(kernel_device):
    @drawn(0.1)
    def run(draw):
        m, k, n = draw(5, 1, 70), draw(40, 16, 129, 3), draw(24, 1, 67)
        left, right = draw(([], []), ([2], []), ([2, 1], [3]), ([], [2]))
        a, b = levels([*left, m, k], draw(*SIGNS)), levels([*right, k, n], draw(*SIGNS), 1)
        a_zero = draw(levels([], a.dtype, 2), None, levels([m], a.dtype, 2))
        b_zero = draw(None, levels([], b.dtype, 3), levels([n], b.dtype, 3))
        if draw(True, False):
            b, b_zero = Fixed(b), None if b_zero is None else Fixed(b_zero)
        assert check_product(kernel_device, a, b, a_zero, b_zero)

    run()


@pytest.mark.parametrize("in_groups", [True, False])
@pytest.mark.parametrize(("left", "right"), [*itertools.product(SIGNS, SIGNS)])
def test_large_tiles_for_each_pair_of_signs(kernel_device, in_groups, left, right):
    device = limited(kernel_device, multiprocessors=1)
    if not in_groups:
        device = limited(device, capability=(8, 0))
    schedule = check_product(device, levels([70, 272], left), Fixed(levels([272, 100], right, 1)))
    assert "128 rows x 128 columns" in schedule


def test_a_deep_product_is_split_and_wraps_around(kernel_device):
    a, b = np.full([2, 33100], 255, np.uint8), np.full([33100, 3], 255, np.uint8)
    has_clusters = limited(kernel_device).limits.blocks_per_cluster > 1
    assert ("clusters" in check_product(kernel_device, a, Fixed(b))) == has_clusters


@pytest.mark.parametrize(("a", "b"), [([20], [20, 5]), ([3, 20], [20]), ([0, 20], [20, 5]), ([3, 0], [0, 5])])
def test_vectors_and_empty_operands(device, a, b):
    check_product(device, levels(a, np.uint8), levels(b, np.int8), np.uint8(7), np.int8(-3))


def test_constant_weights_are_packed_once_and_stay_bytes():
    weights, zero = Fixed(levels([1001, 1203], np.uint8)), Fixed(levels([1203], np.uint8))
    model, _ = one_node("MatMulInteger", [levels([2, 1001], np.uint8), weights, None, zero], {}, 21, 1)
    compiled = compile(model, "cpu")
    report = compiled.memory(x0_0=2)
    assert report.weight_bytes < 1.03 * weights.array.nbytes
    assert report.peak_bytes < 0.03 * weights.array.nbytes
    assert report.product_flops == 2 * 2 * 1001 * 1203


@pytest.mark.parametrize(
    ("op", "shapes", "last"),
    [
        ("MatMulInteger", ([9, 48], [48, 64]), "8-bit"),
        ("ConvInteger", ([1, 16, 9], [64, 16, 3]), "convolution"),
    ],
)
def test_the_zero_point_of_the_weights_is_subtracted_in_the_stores(op, shapes, last):
    x, weights = (levels(shape, np.uint8) for shape in shapes)
    model, feeds = one_node(op, [x, Fixed(weights), None, Fixed(np.uint8(3))], {}, 21, 1)
    kernels = compile(model, "cpu").explain(**feeds).kernels
    assert kernels[-1].schedule.startswith(last)


def test_64_bit_indices(kernel_device, monkeypatch):
    monkeypatch.setattr(variants, "_WIDE", 0)
    a, b = levels([2, 5, 40], np.int8), levels([2, 40, 7], np.uint8)
    assert "64-bit" in check_product(kernel_device, a, b, np.int8(3), np.uint8(100))


@needs_compiler
def test_a_standalone_library_queues_the_same_launches(tmp_path):
    operands = [levels([1, 1], np.uint8), levels([1, 1], np.int8), Fixed(np.uint8(3))]
    model = compile(one_node("MatMulInteger", operands, {}, 21, 1)[0], "cpu")
    model.write_library(tmp_path, dict.fromkeys(model.sizes(), (2, 5000)), gpu="h100")
    planner, library = Planner(model._graph), MockedLibrary(tmp_path, H100)
    for m, k, n in [(2, 16, 3), (70, 4999, 64), (4096, 1024, 4096), (5000, 33, 1001)]:
        plan = planner.plan([dense(m, k, dtype=np.uint8), dense(k, n, dtype=np.int8)], H100)
        assert library.differences(plan, [m, k, k, n]) is None


def test_traced_products_of_widened_bytes_use_tensor_cores(kernel_device):
    def layer(x, w):
        return np.maximum((x.astype(np.int32) - 9) @ w.astype(np.int32).T, 0)

    x, w = levels([9, 48], np.int8), levels([20, 48], np.int8, 1)
    compiled = jit(layer, device=kernel_device)
    np.testing.assert_array_equal(compiled(x, w), layer(x, w))
    assert "8-bit product" in compiled.explain(x, w).kernels[-1].schedule


def test_random_convolutions(kernel_device):
    @drawn(0.1)
    def run(draw):
        kernel, groups = draw.integers(draw(2, 1), 1, 3), draw(1, 2, 1, 8)
        channels, filters = draw(16, 3, 1, 20), draw(8, 1, 35)
        x = levels([draw(2, 1), groups * channels, *draw.integers(len(kernel), 5, 7)], np.uint8)
        weight = levels([groups * filters, channels, *kernel], np.uint8, 1)
        zeros = [draw(Fixed(np.uint8(9)), None, np.uint8(200)), draw(None, Fixed(np.uint8(100)))]
        window = {
            "strides": draw.integers(len(kernel), 1, 2),
            "dilations": draw.integers(len(kernel), 1, 2),
            "pads": draw.integers(2 * len(kernel), 0, 2),
        }
        model, feeds = one_node("ConvInteger", [x, Fixed(weight), *zeros], {"group": groups, **window}, 21, 1)
        np.testing.assert_array_equal(
            compile(model, kernel_device)(**feeds)["y0"], session(model).run(None, feeds)[0], strict=True
        )
        on_tensor_cores = any("tensor cores" in x for x in schedules(model, kernel_device, feeds))
        assert on_tensor_cores == (groups == 1 or channels > 1)

    run()


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("bits", [3, 11, 12, 25, 26, 40])
def test_numpy_uses_floats_only_where_they_are_exact(dtype, bits):
    a, b = ((levels([5, 5], np.int64, seed) >> (63 - bits) | 1).astype(dtype) for seed in range(2))
    np.testing.assert_array_equal(matrix_product(a, b), a @ b, strict=True)
