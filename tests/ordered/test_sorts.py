"""Sorting and top-k against NumPy's stable sort, through every schedule."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import compile, jit
from dimfuse.shapes.dtypes import BFLOAT16, FLOATS
from support.kernels import Checked, limited, sample
from support.onnx_models import ints, one_node, session


def awkward(shape, dtype=np.float32):
    """Many ties, and the values at which an order of bits goes wrong."""
    x, dtype = sample(shape, dtype), np.dtype(dtype)
    if dtype in FLOATS:
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        special = [] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    rng = np.random.default_rng(1)
    for value in special * 2 if x.size else []:
        x.flat[rng.integers(x.size)] = value
    return x


def order(x, axis=-1):
    return np.argsort(x, axis, kind="stable")


@pytest.fixture(scope="module")
def whole(kernel_device):
    return Checked(order, kernel_device)


@pytest.fixture(scope="module")
def least(kernel_device):
    """The count is the length of a second argument, so that all counts share their kernels."""
    return Checked(lambda x, k: order(x)[:, : k.shape[0]], limited(kernel_device, multiprocessors=8))


@pytest.mark.parametrize("shape", [(300, 2), (70, 9), (3, 257), (1, 4096), (2, 4097), (1, 21000)])
def test_lengths(whole, shape):
    schedules = whole(awkward(shape))
    assert len(schedules) == 1 + (-(-shape[1] // 4096) - 1).bit_length()


@pytest.mark.parametrize(("dtype", "shape"), [(np.int8, (2, 8200)), (np.float16, (1, 17000))])
def test_radix_sort(kernel_device, dtype, shape):
    assert "radix" in Checked(order, kernel_device)(awkward(shape, dtype))[0]


@settings(max_examples=8)
@given(data=st.data(), dtype=st.sampled_from([bool, np.int8, np.uint32, np.int64, BFLOAT16, np.float64]))
def test_any_axis_and_type(device, data, dtype):
    shape = data.draw(st.lists(st.sampled_from([0, 1, 2, 7, 40]), min_size=1, max_size=3))
    axis = data.draw(st.sampled_from([None, *range(-1, len(shape))]))
    Checked(lambda x: (order(x, axis), np.sort(x, axis)), device)(awkward(shape, dtype))


@pytest.mark.parametrize(
    ("shape", "count", "words"),
    [
        ((50, 8), 2, "whole rows"),
        ((21, 60), 8, "in registers"),
        ((3, 1000), 16, "in registers"),
        ((3, 5000), 50, "of a row, streamed"),
        ((1, 25000), 300, "each part"),
        ((1, 9000), 1024, "of a row, streamed"),
        ((1, 13000), 2500, "tiles"),
    ],
)
def test_top_k(least, shape, count, words):
    assert words in least(awkward(shape), np.empty(count))[0]


def test_top_k_of_a_row_that_keeps_improving(least):
    least(-np.arange(11000, dtype=np.float32)[None], np.empty(40))
    least(np.full((1, 5000), np.nan, np.float32), np.empty(3))


ENDS = [np.s_[-5:], np.s_[::-1], np.s_[:-6:-1], np.s_[4::-1]]


@pytest.mark.parametrize("end", ENDS, ids=str)
def test_either_end_of_an_order_is_a_top_k(kernel_device, end):
    (first, *_) = Checked(lambda x: order(x)[:, end][:, :5], kernel_device)(awkward((4, 100)))
    assert "the best" in first


def test_half_precision_is_rounded_before_it_is_compared(device):
    x = np.array([[2, 1, 0]], np.float16) / 4096
    np.testing.assert_array_equal(jit(lambda x: order(x + 1), device=device)(x), [[0, 1, 2]])


@pytest.mark.parametrize(("axis", "largest"), [(1, 1), (0, 0)])
def test_onnx_top_k(device, axis, largest):
    model, feeds = one_node(
        "TopK", [sample((40, 50), np.float64), ints([3])], {"axis": axis, "largest": largest}, 21, 2
    )
    for got, want in zip(
        compile(model, device)(**feeds).values(), session(model).run(None, feeds), strict=True
    ):
        np.testing.assert_array_equal(got, want)
