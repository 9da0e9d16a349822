"""Programs at which a rewrite, or a bound on the size of a kernel, could go wrong."""

import numpy as np
import pytest

from dimfuse import InputError, jit, ops
from dimfuse.shapes.dtypes import BFLOAT16
from support.kernels import Checked, assert_agrees, limited, sample


def repeated(step, times):
    def program(x):
        y = x
        for _ in range(times):
            y = step(y, x)
        return y

    return program


DEEP = {
    "shuffles": repeated(lambda y, x: y.T.reshape(y.shape), 24),
    "rolls": repeated(lambda y, x: np.roll(y, 1, 1), 20),
    "rolls of a broadcast": repeated(lambda y, x: np.broadcast_to(np.roll(y[0], 1) + y[0] / 4, x.shape), 16),
    "halves": repeated(lambda y, x: np.concatenate([(y + x)[:, :4], -y[:, 4:]], 1).reshape(6, 10), 20),
    "gathers": repeated(lambda y, x: x.reshape(-1)[y.astype(np.int32)], 200),
    "arithmetic": repeated(lambda y, x: np.maximum(-y, x) + 1, 200),
}


@pytest.mark.parametrize("program", DEEP.values(), ids=DEEP)
def test_long_chain_makes_kernels_of_bounded_size(kernel_device, program):
    run, x = Checked(program, kernel_device), sample((6, 10))
    assert len(run.compiled.cuda_source(x)) < 300_000
    run(x)


def test_products_with_a_common_factor_cancel(device):
    x = np.float32([3e13, -2e13, 7e13])
    weights = jit(
        lambda x, c: (np.exp(x * c - x.max() * c), np.exp(-(0.7 * x.max()) + x * 0.7)), device=device
    )
    assert_agrees(weights(x, 0.3), ([0, 0, 1], [0, 0, 1]))


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=str)
def test_half_precision_is_rounded_before_an_op_that_can_tell(kernel_device, dtype):
    def program(x, y):
        z = x * y
        return z == z.max(1, keepdims=True), z.argmax(1), np.floor(z), z.astype(np.int32), z // y

    rng = np.random.default_rng(0)
    x, y = rng.uniform(20, 21, (2, 40, 300)).astype(dtype)
    assert_agrees(jit(program, device=kernel_device)(x, y), program(x, y))


def test_long_row_of_a_wide_type_that_is_read_lane_by_lane(kernel_device):
    run = Checked(lambda x: ops.softmax(x.astype(np.float16)), kernel_device)
    run(sample((3, 35001), np.float32)[:, ::-1])


@pytest.mark.parametrize("step", [2**31, 2**62, -(2**63) + 1])
def test_slice_with_a_huge_step(kernel_device, step):
    Checked(lambda x: x[::step] + 1, kernel_device)(sample((6, 10)))


def test_size_beyond_int32_as_a_value(kernel_device):
    Checked(lambda x: x + x.shape[0] ** 5, kernel_device)(sample(100, np.int64))


def test_one_function_on_sizes_that_change_its_structure(kernel_device):
    run = Checked(lambda x, y: np.concatenate([x[:3], x[-2:] * y]).sum(0), kernel_device)
    for rows, others in (5, 2), (2, 1), (1, 2), (0, 1), (3, 2):
        run(sample((rows, 4)), sample((others, 4), seed=1))


@pytest.mark.parametrize("axis", [0, 1])
def test_long_reductions_keep_infinities_and_nans(kernel_device, axis):
    def program(x):
        distance = x - x.max(axis, keepdims=True)
        return ops.logsumexp(x, axis), x.var(axis), (distance * distance).sum(axis), ops.log_softmax(x, axis)

    x = sample((6, 40_001))
    x[0, 7], x[1, -1], x[2, 20_000], x[3, :-1], x[4] = np.inf, -np.inf, np.nan, -np.inf, -np.inf
    Checked(program, limited(kernel_device, blocks_per_cluster=1))(x if axis else x.T.copy())


@pytest.mark.parametrize(
    "program",
    [
        lambda x, ids: x[:1, :2].reshape(1, 2)[ids],
        lambda x, ids: np.broadcast_to(x[0], x.shape)[ids],
    ],
    ids=["one row", "equal rows"],
)
def test_index_out_of_range_that_changes_no_result(device, program):
    with pytest.raises(InputError, match="out of range"):
        jit(program, device=device)(sample((3, 4)), np.array([0, 3]))
