"""Kernels whose accesses disagree: in the width of their types, or in the axis along which they lie."""

import numpy as np
import pytest

from dimfuse import ops
from dimfuse.shapes.dtypes import BFLOAT16
from support.kernels import Checked, limited, sample


@pytest.mark.parametrize(("dtype", "wide"), [(BFLOAT16, np.float32), (np.float32, np.float64)])
def test_column_sums_in_a_wider_type_than_the_rows(kernel_device, dtype, wide):
    run = Checked(lambda x: (x.max(1), x.astype(wide).sum(0)), limited(kernel_device, multiprocessors=1))
    for length in 264, 203:
        rows = run.first_size(lambda rows, n=length: [np.empty((rows, n), dtype)], "column sums") + 3
        assert "column sums" in run(sample((rows, length), dtype))[0]


def test_a_wide_result_does_not_narrow_the_loads_of_columns(kernel_device):
    run = Checked(lambda x, start: (x.sum(0) + start, x.argmax(0)), kernel_device)
    for length in 64, 61:
        schedule, *_ = run(sample((300, length), np.int8), sample(length, np.int64))
        assert "vectors of 2 " not in schedule


def test_rows_chosen_by_an_earlier_reduction(kernel_device):
    run = Checked(lambda x, c, table: (table[np.abs(x[:, None] - c).argmin(1)] * c).sum(1), kernel_device)
    run(sample(9), sample(101, seed=1), sample((101, 101), seed=2))


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_rows_with_transposed_operands(kernel_device, dtype):
    def function(x, y, mask):
        return ops.softmax(np.where(mask.swapaxes(1, 2), x + y.swapaxes(1, 2), x)), x.max(-1)

    run = Checked(function, kernel_device)
    for rows, length in (21, 40), (9, 333), (16, 1000):
        crossing = (2, length, rows)
        (schedule,) = run(
            sample((2, rows, length), dtype), sample(crossing, dtype, 1), sample(crossing, bool)
        )
        assert "transposed in shared memory" in schedule


@pytest.mark.parametrize(("shape", "axis"), [((2**18, 704), 0), ((9, 2**22), 1), ((20, 2**22), 1)])
def test_a_large_reduction_has_a_block_for_every_multiprocessor(shape, axis):
    run = Checked(lambda x: ops.softmax(x, axis), "cpu")
    first, *_ = run.schedules(np.empty(shape, np.float32))
    assert int(first.split("; ")[1].split()[0]) >= 132
