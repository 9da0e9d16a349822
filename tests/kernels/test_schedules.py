"""Every schedule against NumPy in float64. Sizes are searched for, so no test knows a threshold."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import InputError, jit, ops
from dimfuse.codegen import variants
from dimfuse.lowering import op_formulas
from dimfuse.shapes.dtypes import BFLOAT16
from support.kernels import Checked, Planned, dense, limited, sample

HELD, STREAMED = "held in registers", "streamed"
BLOCK, CLUSTER, SPLIT = "within a block", "across a cluster", "split across blocks"


def family(schedules):
    """Of the only launch."""
    (schedule,) = schedules
    return schedule.replace(",", " ").split()[0]


# Pointwise


def affine(x, y):
    return x * 2 + y


@pytest.mark.parametrize("dtype", ["float32", BFLOAT16, "int8", "float64"], ids=str)
def test_pointwise_at_any_length_and_alignment(kernel_device, dtype):
    run = Checked(lambda x, y: np.maximum(x, y), kernel_device)
    for size, skip in (4096, 0), (4099, 0), (5, 0), (4099, 1), (4099, 3), (2, 1):
        assert family(run(sample(size, dtype), sample(size, dtype, seed=1, skip=skip))) == "pointwise"


def test_pointwise_with_broadcasts(kernel_device):
    run = Checked(lambda x, row, column, scale: x * row + column * scale, kernel_device)
    for rows, length in (9, 64), (9, 67), (300, 3), (5, 1):
        arrays = sample((rows, length)), sample(length, seed=1), sample((rows, 1), seed=2)
        assert family(run(*arrays, 0.5)) == "pointwise"


def test_pointwise_with_a_repeated_operand_that_the_cache_would_lose(kernel_device):
    small_cache = limited(kernel_device, cache_bytes=4096)
    run = Checked(affine, small_cache)
    for rows, length in (3, 8192), (5, 9001):
        (step,) = (
            Planned(affine, dense(1, 1), dense(1), limits=small_cache.limits)
            .plan(dense(rows, length), dense(length))
            .steps
        )
        assert step.grid[1] > 1
        run(sample((rows, length)), sample(length, seed=1))


def test_pointwise_on_views(kernel_device):
    run, x = Checked(affine, kernel_device), sample((12, 70), np.float16)
    for left, right in (x[:, 1:34], x[:, 35:68]), (x[:, ::2], x[::-1, :35]), (x[:, ::-1], x):
        assert family(run(left, right)) == "pointwise"


def test_pointwise_on_types_of_different_widths(kernel_device):
    run = Checked(lambda m, a, b: (np.where(m, a, b), a > b), kernel_device)
    for size, skip in (512, 0), (515, 1):
        arrays = (sample(size, dtype, k, skip) for k, dtype in enumerate(["bool", "float16", "float64"]))
        assert family(run(*arrays)) == "pointwise"


def test_pointwise_loops_side_by_side(kernel_device):
    run = Checked(lambda a, b, c: (a + 1, b * 2, -c), kernel_device)
    for sizes in (3001, 7, 1500), (3, 5001, 9):
        (schedule,) = run(*map(sample, sizes, ["float32", "int32", "float16"]))
        assert "3 loops side by side" in schedule


# Tiles


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "float64"])
def test_transpose_in_tiles(kernel_device, dtype):
    run = Checked(lambda x: x.mT.reshape(-1), kernel_device)
    for shape in (2, 128, 192), (3, 131, 67):
        assert family(run(sample(shape, dtype))) == "transpose"


def test_transpose_of_thin_matrices(kernel_device):
    run = Checked(lambda x: x.T.reshape(-1), kernel_device)
    for shape in (2001, 3), (3, 2001), (700, 9), (9, 700), (5, 5):
        run(sample(shape))


def test_transpose_fused_with_its_neighbours(kernel_device):
    run = Checked(lambda x, y, z, bias: (x + y.T * z.T[::-1] + bias).reshape(-1), kernel_device)
    arrays = sample((70, 133)), sample((133, 70), seed=1, skip=1), sample((133, 70), np.float16), sample(133)
    assert family(run(*arrays)) == "transpose"


def test_channels_last(kernel_device):
    run = Checked(lambda x: x.transpose(0, 2, 3, 1).reshape(-1), kernel_device)
    assert family(run(sample((2, 72, 9, 11)))) == "transpose"


# Rows and columns


def totals(x, axis):
    return x.sum(axis), x.min(axis), x.argmax(axis)


def normalized(x, axis):
    return ops.layer_norm(x, axis), x.var(axis)


def three_passes(x, axis):
    distance = np.abs(x - x.max(axis, keepdims=True))
    return distance / distance.sum(axis, keepdims=True)


def run_as(function, device, shape_at, *words, dtype=np.float32):
    """At the first size that is scheduled as `words`, and at a larger odd one from an odd address."""
    run = Checked(function, device)
    size = run.first_size(lambda size: [np.empty(shape_at(size), dtype)], *words)
    run(sample(shape_at(size), dtype))
    run(sample(shape_at(size + 3), dtype, seed=1, skip=1))


@pytest.mark.parametrize("dtype", ["float32", BFLOAT16], ids=str)
def test_rows_in_registers_from_a_few_lanes_to_many_warps(kernel_device, dtype):
    run = Checked(ops.softmax, kernel_device)
    for shape in (301, 3), (70, 64), (9, 129), (3, 1001), (2, 2048):
        (schedule,) = run(sample(shape, dtype))
        assert schedule.startswith(f"rows {HELD}")


ROWS = [
    (totals, HELD, BLOCK, 1, 1),
    (totals, STREAMED, BLOCK, 1, 1),
    (totals, STREAMED, SPLIT, 32, 1),
    (normalized, HELD, BLOCK, 1, 1),
    (normalized, STREAMED, CLUSTER, 1, 8),
    (normalized, STREAMED, BLOCK, 1, 1),
    (normalized, STREAMED, SPLIT, 32, 1),
    (ops.softmax, STREAMED, CLUSTER, 1, 8),
    (ops.softmax, STREAMED, BLOCK, 1, 1),
    (ops.softmax, STREAMED, CLUSTER, 1, 2),
    (ops.softmax, STREAMED, SPLIT, 32, 1),
    (three_passes, STREAMED, SPLIT, 32, 1),
]


@pytest.mark.parametrize(("function", "holding", "sharing", "multiprocessors", "cluster"), ROWS)
def test_rows(kernel_device, function, holding, sharing, multiprocessors, cluster):
    device = limited(kernel_device, multiprocessors=multiprocessors, blocks_per_cluster=cluster)
    rows = 2 if multiprocessors > 1 else 5
    run_as(lambda x: function(x, 1), device, lambda size: (rows, size), "rows", holding, sharing)


COLUMNS = [
    (totals, HELD, BLOCK, 1),
    (totals, STREAMED, BLOCK, 1),
    (totals, STREAMED, SPLIT, 16),
    (normalized, HELD, BLOCK, 1),
    (normalized, STREAMED, SPLIT, 16),
    (ops.softmax, HELD, BLOCK, 1),
    (ops.softmax, STREAMED, SPLIT, 16),
    (three_passes, STREAMED, SPLIT, 16),
]


@pytest.mark.parametrize(("function", "holding", "sharing", "multiprocessors"), COLUMNS)
def test_columns(kernel_device, function, holding, sharing, multiprocessors):
    device = limited(kernel_device, multiprocessors=multiprocessors)

    def shape_at(size):
        return size // 4, (36 if sharing == SPLIT or holding == HELD else 600) + size % 8

    run_as(lambda x: function(x, 0), device, shape_at, "columns", holding, sharing)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_reductions_in_other_types(kernel_device, axis):
    def function(a, b, c):
        return ops.logsumexp(a, axis), b.sum(axis), b.argmin(axis), c.any(axis), c.all(axis)

    shape = (3, 20001) if axis else (2001, 21)
    Checked(function, kernel_device)(*(sample(shape, dtype) for dtype in ("float64", "int8", "bool")))


@pytest.mark.parametrize(("sharing", "cluster"), [(BLOCK, 1), (CLUSTER, 4)])
def test_rows_of_two_types_kept_in_shared_memory(kernel_device, sharing, cluster):
    device = limited(kernel_device, multiprocessors=1, blocks_per_cluster=cluster)
    run = Checked(lambda x, y, mask: ops.softmax(np.where(mask, x + y, 0)), device)

    def arrays(size, skip=0):
        return [
            sample((3, size), dtype, k, k * skip) for k, dtype in enumerate(["float16", "float32", "bool"])
        ]

    size = run.first_size(arrays, "kept in shared memory", sharing)
    run(*arrays(size))
    run(*arrays(size + 3, skip=1))


@settings(max_examples=12)
@given(
    rows=st.integers(2, 9),
    length=st.sampled_from([13, 197, 1024, 9001, 40_000]),
    skip=st.integers(0, 3),
    cache_bytes=st.integers(0, 2**14),
)
def test_prefetches_stay_within_their_operands(kernel_device, rows, length, skip, cache_bytes):
    """The imitation checks both ends of each."""
    device = limited(kernel_device, multiprocessors=1, cache_bytes=cache_bytes)
    run = Checked(lambda x, y: ops.softmax(x + y), device)
    arrays = sample((rows, length), skip=skip), sample((rows, length), np.float16, seed=1, skip=1)
    run(*arrays)
    assert run.compiled.cuda_source(*arrays).count("prefetch<Index>(") == 2


@pytest.mark.parametrize("function", [lambda x: x.sum(1), lambda x: ops.softmax(x[:, 1:])])
def test_only_dense_rows_that_are_also_stored_are_prefetched(function):
    (step,) = Planned(function, dense(8, 64)).plan(dense(5000, 1000)).steps
    assert "prefetch" not in step.source.text


@pytest.mark.parametrize("cluster", [1, 2])
def test_rows_too_long_for_shared_memory(kernel_device, cluster):
    device = limited(
        kernel_device, multiprocessors=1, blocks_per_cluster=cluster, shared_bytes_per_block=4096
    )
    run = Checked(ops.softmax, device)
    size = run.first_size(lambda size: [np.empty((3, size), np.float32)], STREAMED)
    (schedule,) = run(sample((3, 2 * size + 1)))
    assert STREAMED in schedule
    assert "shared memory" not in schedule


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_short_ragged_rows_stored_through_shared_memory(kernel_device, dtype):
    run = Checked(lambda x: (ops.softmax(x), x - x.min(1, keepdims=True), x.max(1)), kernel_device)
    examples = (sample((301, length), dtype) for length in range(3, 64, 2))
    staged = [x for x in examples if "through shared memory" in run.schedules(x)[0]]
    for x in staged[0], staged[-1], staged[-1][:-2]:
        run(x)


@pytest.mark.parametrize("axes", [0, (0, 2)], ids=["columns", "rows"])
def test_vectors_narrow_where_they_cannot_be_stored_whole(kernel_device, axes):
    run = Checked(lambda x: x - x.max(axes, keepdims=True), kernel_device)
    schedules = [run(sample((3, 7, length), np.float16))[0] for length in (264, 268, 266, 267)]
    assert len({re.search(r"vectors of (\d+)", schedule)[1] for schedule in schedules}) > 1


@pytest.mark.parametrize("function", [totals, ops.logsumexp])
def test_columns_in_segments(kernel_device, function):
    run = Checked(lambda x: function(x, 1), limited(kernel_device, multiprocessors=8))
    schedules = [run(sample(shape))[0] for shape in [(3, 9, 67), (5, 300, 49), (2, 3001, 37)]]
    assert any("in segments" in schedule for schedule in schedules)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("sharing", "multiprocessors"), [(BLOCK, 1), (SPLIT, 16)])
def test_stores_in_early_passes(kernel_device, axis, sharing, multiprocessors):
    def program(x):
        distance = np.abs(x * 2 - (x * 2).max(axis, keepdims=True))
        return x * 2, distance, distance.sum(axis)

    def shape_at(size):
        return (2, size) if axis else (size // 4, 36 if sharing == SPLIT else 600)

    device = limited(kernel_device, multiprocessors=multiprocessors, blocks_per_cluster=1)
    run_as(program, device, shape_at, STREAMED, sharing)


def test_device_without_clusters_gets_none(kernel_device):
    run = Checked(ops.softmax, limited(kernel_device, blocks_per_cluster=1))
    for rows in 1, 3, 1000:
        for size in 2 ** np.arange(8, 17):
            assert "cluster" not in "".join(run.schedules(np.empty((rows, size), np.float32)))


@pytest.mark.parametrize("axes", [(0, 2), (1, 3), (0, 1), (2, 3), (0, 2, 3), None])
def test_several_reduced_axes(kernel_device, axes):
    run = Checked(lambda x: x - x.mean(axes, keepdims=True), kernel_device)
    assert family(run(sample((3, 5, 6, 7)))) in ("rows", "columns")


def test_group_norm(kernel_device):
    def group_norm(x, scale):
        return ops.layer_norm(x.reshape(x.shape[0], 4, -1)).reshape(x.shape) * scale[:, None]

    run = Checked(group_norm, kernel_device)
    for shape in (3, 8, 16), (2, 12, 7):
        assert family(run(sample(shape), sample(shape[1], seed=1))) == "rows"


def norm_gradient(x, dy):
    normal = ops.rms_norm(x)
    return dy - normal * (dy * normal).mean(1, keepdims=True), (dy * normal).sum(0), dy.sum(0)


def test_rows_and_columns_in_one_pass(kernel_device):
    run = Checked(norm_gradient, limited(kernel_device, multiprocessors=1))
    for length in 24, 203:
        rows = run.first_size(lambda rows, n=length: [np.empty((rows, n), np.float32)] * 2, "column sums") + 3
        assert "column sums" in run(sample((rows, length)), sample((rows, length), seed=1))[0]
    assert "column sums" not in "".join(run(sample((2, 24)), sample((2, 24), seed=1)))


def test_rows_and_columns_in_one_pass_across_a_cluster(kernel_device):
    run = Checked(lambda x: (x.max(1), x.sum(0)), limited(kernel_device, multiprocessors=8))
    size = run.first_size(lambda size: [np.empty((41, size), np.float32)], "column sums", CLUSTER)
    run(sample((41, size + 3)))


# Gathers


def test_gather_of_rows_fused_with_a_norm(kernel_device):
    run = Checked(lambda table, ids: ops.rms_norm(table[ids]), kernel_device)
    for length in 64, 67:
        assert family(run(sample((50, length)), sample((3, 7), np.int32))) == "rows"


def test_gather_of_elements(kernel_device):
    run = Checked(lambda x, i, j: (x[i, j], x[:, j] + 1), kernel_device)
    run(sample((100, 50)), sample((5, 1), np.uint8), sample(33, np.int64))


@pytest.mark.parametrize("axis", [0, 1])
def test_gather_by_a_reduction(kernel_device, axis):
    run = Checked(lambda x, y: np.take_along_axis(y, x.argmax(axis, keepdims=True), axis), kernel_device)
    run(sample((13, 37)), sample((13, 37), seed=1))


@pytest.mark.parametrize("bad", [50, -51, 2**32 + 1, -(2**63)])
def test_index_out_of_range_is_reported(kernel_device, bad):
    gather, table, ids = Checked(lambda x, i: x[i] + 1, kernel_device), sample((50, 9)), sample(21, np.int64)
    with pytest.raises(InputError, match="out of range"):
        gather.compiled(table, np.append(ids[1:], bad))
    gather(table, ids)


def test_error_names_the_gather_at_fault(kernel_device):
    gather, x = jit(lambda x, i, j: x[i, j], device=kernel_device), sample((4, 5))
    for axis, (i, j) in enumerate([(4, 0), (0, 5)]):
        with pytest.raises(InputError, match=f"test_schedules.py.*axis {axis}"):
            gather(x, np.array([0, i]), np.array([0, j]))


# Copies


@pytest.mark.parametrize("axis", [0, 1])
def test_concat_of_computed_and_plain_parts(kernel_device, axis):
    run = Checked(lambda a, b, c: np.concatenate([a, -b, c, a * 2], axis), kernel_device)
    for sizes in (8, 16, 4), (5, 2, 11):
        shapes = [(7, size) if axis else (size, 7) for size in sizes]
        assert family(run(*(sample(shape, seed=k) for k, shape in enumerate(shapes)))) == "pointwise"


def test_concat_and_pad_inside_a_reduction(kernel_device):
    run = Checked(
        lambda a, b: ops.softmax(np.pad(np.concatenate([a, b], 1), ((1, 0), (2, 3)))), kernel_device
    )
    assert family(run(sample((5, 37)), sample((5, 6), seed=1))) == "rows"


def test_concat_of_many_parts(kernel_device):
    run = Checked(lambda *parts: np.concatenate(parts, 1), kernel_device)
    assert len(run(*(sample((3, 2 + k % 7), seed=k) for k in range(300)))) == 1


def test_split_into_many_parts(kernel_device):
    assert len(Checked(lambda x: np.split(x, 300, 1), kernel_device)(sample((3, 1500)))) == 1


def test_concat_of_more_parts_than_one_kernel_can_take(kernel_device, monkeypatch):
    monkeypatch.setattr(op_formulas, "MOST_PARAMETERS", 40)
    run = Checked(lambda *parts: np.concatenate(parts, 1), kernel_device)
    assert len(run(*(sample((3, 2 + k % 7), seed=k) for k in range(17)))) > 1


def test_many_loops_of_a_few_kinds_side_by_side(kernel_device):
    run = Checked(lambda scale, *arrays: [x[::-1] * scale for x in arrays] + [arrays[0] > 0], kernel_device)
    arrays = (sample((2 + k, 5 + 37 * k), ["float32", "float16"][k % 2], k, skip=1) for k in range(18))
    assert len(run(0.5, *arrays)) == 1


def test_strided_copy_of_high_rank(kernel_device):
    run = Checked(lambda x: x.reshape(-1), kernel_device)
    x = sample((2, 3, 2, 3, 2, 2, 3, 2, 4, 3), np.int16)
    repeated = np.broadcast_to(x[:, :1, :, :, :, :1], x.shape)
    for view in x.transpose(7, 2, 9, 0, 4, 1, 8, 5, 3, 6), repeated[::-1, :, :, ::2, ::-1, ..., 1:, ::-1]:
        assert len(run(view)) == 1


# 64-bit indices

WIDE = {
    "pointwise": (lambda x: np.concatenate([x[::-1, 1:], x[:, :3] * 2], 1), (9, 37)),
    "gather": (lambda x: x[x.argmin(1) % 9], (9, 37)),
    "transpose": (lambda x: x.T.reshape(-1), (131, 67)),
    "rows": (ops.softmax, (9, 37)),
    "long rows": (ops.softmax, (2, 70001)),
    "columns": (lambda x: totals(x, 0), (3001, 13)),
    "rows and columns": (lambda x: (x.max(1), x.sum(0)), (2001, 67)),
}


@pytest.mark.parametrize(("function", "shape"), WIDE.values(), ids=WIDE)
def test_64_bit_indices(kernel_device, monkeypatch, function, shape):
    monkeypatch.setattr(variants, "_WIDE", 0)
    run = Checked(function, limited(kernel_device, multiprocessors=2, blocks_per_cluster=1))
    assert all("64-bit" in schedule for schedule in run(sample(shape, skip=1)))
