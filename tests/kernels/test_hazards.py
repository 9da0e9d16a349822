"""Kinds of fault that other GPU compilers have had."""

import math
import time

import numpy as np
import pytest

from dimfuse import InputError, ShapeError, jit, ops
from dimfuse.lowering.limits import H100
from dimfuse.shapes.dtypes import BFLOAT16
from support.kernels import Checked, Planned, assert_agrees, dense, limited, sample

NAN, INF = np.nan, np.inf


def floats(*values):
    return np.array(values, np.float32)


def assert_legal(plan):
    for step in plan.steps:
        assert all(1 <= size <= most for size, most in zip(step.grid, H100.grid, strict=True))
        assert math.prod(step.block) <= H100.threads_per_block
        bits = 8 * step.scalar_bytes
        assert all(-(2 ** (bits - 1)) <= scalar < 2**bits for scalar in step.scalars)


def index_bytes(plan):
    assert_legal(plan)
    return {step.scalar_bytes for step in plan.steps}


@pytest.fixture
def cupy():
    """Huge tensors are made and checked on the GPU."""
    module = pytest.importorskip("cupy")
    if module.cuda.Device().mem_info[0] < 12 * 2**30:
        pytest.skip("needs 12 GiB of free GPU memory")
    yield module
    module.get_default_memory_pool().free_all_blocks()


# Index width


def increment(x):
    return x + 1


def increment_and_sum(x):
    return x + 1, (x + 1).sum(1)


def first_columns(x):
    return x[:, :4] + 1


def rows_at(x, ids):
    return x[ids]


@pytest.mark.parametrize("function", [increment, increment_and_sum])
def test_indices_widen_beyond_two_billion_elements(function):
    small, huge = dense(4, 8, dtype="int8"), dense(65540, 32768, dtype="int8")
    planned = Planned(function, small)
    assert index_bytes(planned.plan(small)) == {4}
    assert index_bytes(planned.plan(huge)) == {8}


@pytest.mark.gpu
def test_huge_tensor_after_a_small_one(cupy):
    plain, summed = jit(increment, device="cuda"), jit(increment_and_sum, device="cuda")
    for shape in (4, 8), (65540, 32768):
        x = cupy.zeros(shape, np.int8)
        ones, sums = summed(x)
        assert all(result.min() == result.max() == 1 for result in (plain(x), ones))
        assert sums.min() == sums.max() == shape[1]


def test_indices_widen_for_few_elements_far_apart():
    table, ids = dense(17000, 131072, dtype="int8"), dense(1, dtype="int32")
    view = table._replace(shape=(17000, 4))
    backwards = view._replace(strides=(-131072, 1))
    assert index_bytes(Planned(first_columns, table).plan(table)) == {8}
    assert index_bytes(Planned(rows_at, table, ids).plan(table, ids)) == {8}
    assert index_bytes(Planned(increment, view).plan(view)) == {8}
    assert index_bytes(Planned(increment, backwards).plan(backwards)) == {8}


@pytest.mark.gpu
def test_few_elements_far_apart(cupy):
    x = cupy.empty((17000, 131072), np.int8)
    x[...] = (cupy.arange(17000) % 100).astype(np.int8)[:, None]
    want = np.broadcast_to(np.arange(17000)[:, None] % 100 + 1, (17000, 4))
    assert_agrees(jit(first_columns, device="cuda")(x).get(), want)
    assert_agrees(jit(increment, device="cuda")(x[:, :4]).get(), want)
    row = jit(rows_at, device="cuda")(x, cupy.array([16999], np.int32))
    assert row.min() == row.max() == 99


def test_indices_widen_before_a_size_fills_int32():
    x = dense(2**31 - 3, dtype="int8")
    assert index_bytes(Planned(increment, x).plan(x)) == {8}
    assert index_bytes(Planned(np.max, x).plan(x)) == {8}


@pytest.mark.gpu
@pytest.mark.parametrize("size", [2**31 - 3, 2**31 - 2**27 - 3])
def test_size_just_below_two_billion(cupy, size):
    x = cupy.zeros(size, np.int8)
    ones = jit(increment, device="cuda")(x)
    assert ones.min() == ones.max() == 1
    x[-1] = 1
    assert jit(np.argmax, device="cuda")(x) == size - 1


# Grids


def transposed_copy(x):
    return x.T.reshape(-1)


MANY_BLOCKS = [
    pytest.param(lambda x: x.sum(1), (70000, 3, 5), id="middle sum"),
    pytest.param(ops.softmax, (70000, 2), id="softmax"),
    pytest.param(transposed_copy, (3000000, 2), id="tall transpose"),
    pytest.param(transposed_copy, (2, 3000000), id="wide transpose"),
]


@pytest.mark.parametrize(("function", "shape"), MANY_BLOCKS)
def test_grid_is_legal_however_long_one_axis_is(function, shape):
    planned = Planned(function, dense(*shape))
    for factor in 1, 100, 5000:
        assert_legal(planned.plan(dense(*(size * factor if size > 5 else size for size in shape))))


@pytest.mark.gpu
@pytest.mark.parametrize(("function", "shape"), MANY_BLOCKS)
def test_one_very_long_axis(function, shape):
    Checked(function, "cuda")(sample(shape))


# Empty tensors and broadcasts


def test_empty_result_launches_nothing(kernel_device):
    assert Checked(lambda x: np.maximum(x, 0), kernel_device)(sample((3, 0))) == []
    assert Checked(lambda x: x.sum(0), kernel_device)(sample((3, 0))) == []
    assert Checked(np.add, kernel_device)(sample((1, 4)), sample((0, 4))) == []


def test_reduction_of_an_empty_axis(device):
    total, mean = jit(lambda x: (x.sum(1), x.mean(1)), device=device)(sample((3, 0)))
    assert_agrees((total, mean), ([0, 0, 0], [NAN, NAN, NAN]))
    peak = jit(lambda x: x.max(1), device=device)
    assert_agrees(peak(floats([1, 2])), [2])
    with pytest.raises((InputError, ShapeError), match="max"):
        peak(sample((3, 0)))


def test_concat_with_an_empty_part(device):
    Checked(lambda a, b: np.concatenate([a, b], 1), device)(sample((3, 0)), sample((3, 2)))


def test_size_that_turns_out_to_be_one(device):
    add = Checked(np.add, device)
    for n, m in (5, 5), (1, 5), (5, 1), (1, 1), (6, 6):
        add(sample((n, 4)), sample((m, 4), seed=1))
    with pytest.raises(InputError, match=r"= 2.*= 3"):
        add(sample((2, 4)), sample((3, 4)))


# Addresses


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_misaligned_views(kernel_device, dtype):
    double, base = Checked(lambda x: 2 * x, kernel_device), sample(1025, dtype)
    for x in base[:1024], base[1:], sample((8, 1023), dtype), sample((8, 1025), dtype)[:, 1:]:
        double(x)


def test_one_function_on_any_strides(kernel_device):
    row_sum, x = Checked(lambda x: x.sum(1), kernel_device), sample((64, 64))
    for view in x, x.T, x[:, ::2], np.broadcast_to(x[:1], (64, 64)):
        row_sum(view)


# Special values


def test_nan_wins(device):
    extremes = jit(lambda x: (x.max(), x.argmax(), x.argmin(), np.maximum(x, 0)), device=device)
    assert_agrees(extremes(floats(1, NAN, 7, NAN)), (NAN, 1, 1, [1, NAN, 7, NAN]))
    long = sample(100003)
    long[-1] = NAN
    assert_agrees(extremes(long), (NAN, 100002, 100002, np.maximum(long, 0)))


def test_ties_go_to_the_first_and_padding_never_wins(device):
    extremes = jit(lambda x: (x.argmax(), x.max()), device=device)
    for size, value in (100003, 0), (37, -INF), (37, -5):
        assert_agrees(extremes(np.full(size, value, np.float32)), (0, value))


@pytest.mark.parametrize(
    ("function", "dtype", "size", "value", "want"),
    [
        (np.sum, np.float16, 5000, 1, 5000),
        (np.sum, BFLOAT16, 4096, 1, 4096),
        (np.mean, np.float16, 4096, 100, 100),
        (ops.logsumexp, np.float16, 70000, 0, math.log(70000)),
    ],
)
def test_half_precision_accumulates_in_float32(device, function, dtype, size, value, want):
    result = jit(function, device=device)(np.full(size, value, dtype))
    assert result.dtype == dtype
    assert_agrees(result, want)


def test_variance_does_not_cancel(device):
    moments = jit(lambda x: (x.var(), ops.layer_norm(x)), device=device)
    centred = np.arange(4) - 1.5
    assert_agrees(moments(floats(50000, 50001, 50002, 50003)), (1.25, centred / math.sqrt(1.25 + 1e-5)))


def test_variance_of_a_long_row_does_not_cancel(kernel_device):
    variance = jit(np.var, device=limited(kernel_device, blocks_per_cluster=1))
    assert variance(np.tile(floats(50000, 50001, 50002, 50003), 20000)) == pytest.approx(1.25, rel=1e-5)


@pytest.mark.parametrize("size", [3, 4096, 70001])
def test_softmax_of_minus_infinity(kernel_device, size):
    both = jit(
        lambda x: (ops.softmax(x), ops.logsumexp(x)), device=limited(kernel_device, blocks_per_cluster=1)
    )
    x = np.full((2, size), -INF, np.float32)
    x[0, -1] = 0
    assert_agrees(both(x), ([np.exp(x[0]), np.full(size, NAN)], [0, -INF]))


def test_softmax_shorter_than_a_warp(device):
    weights = np.exp([1.0, 2, 3])
    assert_agrees(jit(ops.softmax, device=device)(floats(1, 2, 3)), weights / weights.sum())


def test_scale_fused_into_softmax(device):
    assert_agrees(jit(lambda x: ops.softmax(x * 0.3), device=device)(floats(3e13, -2e13, 7e13)), [0, 0, 1])


def test_integer_division_rounds_down(device):
    both = jit(lambda a, b: (a // b, a % b), device=device)
    assert_agrees(both(np.int32([-9, 9, -1]), np.int32([4, -4, 4])), ([-3, -3, -1], [3, -3, 3]))


# Compilation


def joined(*parts):
    return np.concatenate(parts).reshape(-1, 2).sum(1)


def broadcast(*parts):
    return sum(parts[1:], parts[0]).reshape(-1, 2).sum(1)


@pytest.mark.parametrize("function", [joined, broadcast])
def test_many_symbols_do_not_blow_up(function):
    def seconds(count):
        arguments, start = [dense(6, 2)] * count, time.process_time()
        assert Planned(function, *arguments).plan(*arguments).steps
        return time.process_time() - start

    seconds(3)
    # Formula k names k symbols, so the text of all of them is 16 times as long. Cubic time is 64 times.
    assert seconds(100) < max(32 * seconds(25), 2)


@pytest.mark.parametrize("function", [joined, broadcast])
def test_many_symbols(kernel_device, function):
    sizes = [1 + k % 5 if function is joined else (6, 1, 6)[k % 3] for k in range(100)]
    Checked(function, kernel_device)(*(sample((size, 2), seed=k) for k, size in enumerate(sizes)))


def test_many_sizes_need_few_kernels_and_none_twice():
    planned = Planned(ops.softmax, dense(1, 1))

    def sources():
        shapes = ((rows, length) for rows in range(1, 9) for length in range(1, 301))
        return [step.source for shape in shapes for step in planned.plan(dense(*shape)).steps]

    first = sources()
    assert len(set(first)) <= 32
    assert all(old is new for old, new in zip(first, sources(), strict=True))


@pytest.mark.parametrize("axis", [0, 1])
def test_schedule_does_not_depend_on_the_first_call(axis):
    def total(x):
        return x.sum(axis)

    planned = Planned(total, dense(4096, 64))
    planned.plan(dense(4096, 64))
    for x in dense(2, 2**24), dense(2**22, 3), dense(2**24, 2), dense(3, 2**22):
        plan = planned.plan(x)
        assert plan.steps == Planned(total, x).plan(x).steps
        assert math.prod(plan.steps[0].grid) >= H100.multiprocessors


@pytest.mark.parametrize("axis", [0, 1])
def test_sum_at_shapes_unlike_the_first(kernel_device, axis):
    total, long = Checked(lambda x: x.sum(axis), kernel_device), 2**22 if kernel_device == "cuda" else 2**13
    for shape in (256, 64), (2, 4 * long), (long, 3):
        total(sample(shape))
