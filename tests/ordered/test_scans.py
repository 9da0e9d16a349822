"""Running totals against NumPy, through every schedule."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import InputError, jit
from dimfuse.shapes.dtypes import BFLOAT16
from support.kernels import Checked, assert_agrees, limited, sample

SHAPES = {
    "short rows": ((37, 12), 1, "along rows, whole"),
    "odd rows": ((5, 1023), 1, "along rows, whole"),
    "rows of several tiles": ((2, 40001), 1, "along rows, whole"),
    "split row": ((1, 70003), 1, "along rows, the totals"),
    "columns": ((3, 70, 24), 1, "down columns, whole"),
    "odd columns": ((2, 9, 301), 1, "down columns, whole"),
    "split columns": ((9001, 4), 0, "down columns, the totals"),
}


@pytest.mark.parametrize(("shape", "axis", "words"), SHAPES.values(), ids=SHAPES)
def test_each_schedule(kernel_device, shape, axis, words):
    total = Checked(lambda x: np.cumsum(x, axis), limited(kernel_device, multiprocessors=4))
    assert words in total(sample(shape, skip=shape[-1] % 2))[0]


@settings(max_examples=8)
@given(data=st.data(), dtype=st.sampled_from([bool, np.int8, np.uint64, np.float16, BFLOAT16, np.float64]))
def test_any_axis_and_type(device, data, dtype):
    shape = data.draw(st.lists(st.sampled_from([0, 1, 2, 7, 40]), min_size=1, max_size=3))
    axis = data.draw(st.sampled_from([None, *range(-1, len(shape))]))
    Checked(lambda x: x.cumsum(axis), device)(sample(shape, dtype))


def test_half_precision_accumulates_in_float32(device):
    assert jit(np.cumsum, device=device)(np.ones(4096, BFLOAT16))[-1] == 4096


def test_products_wrap_around(device):
    Checked(lambda x: np.cumprod(x, 1, np.int32), device)(sample((3, 200), np.int32) | 1)


def test_logarithms_of_sums_take_infinities_and_nan(device):
    x = sample((4, 300)) * 30
    x[0, :170], x[1, 40], x[1, 90], x[2, 250] = -np.inf, np.inf, np.inf, np.nan
    Checked(lambda x: np.logaddexp.accumulate(x, 1), device)(x)


def test_elementwise_ops_fuse_on_both_sides(kernel_device):
    def positions(ids, scale):
        return np.cumsum(ids != 0, 1) * (ids != 0) * scale[:, None]

    assert len(Checked(positions, kernel_device)(sample((6, 77), np.int64), sample(6, np.int64))) == 1


def test_a_total_may_be_an_index(kernel_device):
    lookup = jit(lambda table, steps: table[np.cumsum(steps, 1) - 1], device=kernel_device)
    table, steps = sample(9), np.ones((5, 9), np.int64)
    assert_agrees(lookup(table, steps), np.tile(table, (5, 1)))
    with pytest.raises(InputError, match="out of range"):
        lookup(table, 2 * steps)
