"""Updates through indices against NumPy, through every schedule."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import InputError, compile, jit, ops
from dimfuse.shapes.dtypes import BFLOAT16
from support.kernels import Checked, assert_agrees, sample
from support.onnx_models import ints, one_node, session


def indices(bound, *shape):
    return np.random.default_rng(2).integers(-bound, bound, shape)


def assigning(key):
    def assign(x, values, *arrays):
        x = x.copy()
        x[key(*arrays)] = values
        return x

    return assign


def combining(ufunc, key=lambda index: index):
    def combine(x, values, *arrays):
        x = x.copy()
        ufunc.at(x, key(*arrays), values)
        return x

    return combine


def scatters(schedules):
    return [schedule.split(",")[0].split(";")[0] for schedule in schedules if "update" in schedule]


@pytest.mark.parametrize(
    ("rows", "count", "width", "words"),
    [
        (30, 40, 520, "that won"),
        (30, 1500, 3, "fetches"),
        (1100, 1500, 3, "fetches"),
        (7000, 1500, 3, "that won"),
    ],
)
def test_the_last_update_of_a_row_wins(kernel_device, rows, count, width, words):
    assign = Checked(assigning(lambda index: index), kernel_device)
    assert words in assign(sample((rows, width)), sample((count, width), seed=1), indices(rows, count))[-1]


@pytest.mark.parametrize(("rows", "count", "width", "levels"), [(30, 40, 520, 0), (3, 9000, 4, 2)])
def test_crowded_rows_are_added_up_as_a_tree(kernel_device, rows, count, width, levels):
    add = Checked(combining(np.add), kernel_device)
    schedules = add(sample((rows, width)), sample((count, width), seed=1), indices(rows, count))
    assert sum("groups" in schedule for schedule in schedules) == levels


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [(np.multiply, np.int32), (np.maximum, BFLOAT16), (np.minimum, np.uint8), (np.add, bool)],
)
def test_combinations_along_an_inner_axis(device, ufunc, dtype):
    combine = combining(ufunc, lambda index: (ops.arange(index.shape[0])[:, None], index))
    Checked(combine, device)(sample((5, 9), dtype), sample((5, 20), dtype, seed=1), indices(9, 5, 20))


_ENTRIES = [slice(None), slice(1, None), slice(None, None, -2), 1, -1, None, "vector", "matrix"]


@settings(max_examples=60)
@given(
    entries=st.lists(st.sampled_from(_ENTRIES), min_size=1, max_size=4),
    ellipsis=st.integers(0, 7),
    adds=st.booleans(),
)
def test_any_key(entries, ellipsis, adds):
    def key(vector, matrix):
        found = [{"vector": vector, "matrix": matrix}[e] if isinstance(e, str) else e for e in entries]
        return (*found[:ellipsis], *[...] * (ellipsis <= len(found)), *found[ellipsis:])

    x, arrays = sample((3, 4, 5, 6)), (indices(3, 7), indices(3, 2, 7))
    function, values = (
        combining(np.add, key) if adds else assigning(key),
        sample(x[key(*arrays)].shape, seed=1),
    )
    assert_agrees(jit(function, device="cpu")(x, values, *arrays), function(x, values, *arrays))


def test_a_run_of_places_in_each_sample_takes_one_launch(kernel_device):
    def key(starts):
        return ops.arange(starts.shape[0])[:, None], starts[:, None] + ops.arange(3)

    schedules = Checked(assigning(key), kernel_device)(
        sample((4, 9, 8)), sample((4, 3, 8), seed=1), indices(6, 4)
    )
    assert scatters(schedules) == ["scatter of updates that cannot collide"]


def test_places_from_a_sort_do_not_collide_within_their_row(kernel_device):
    def rows(x):
        return ops.arange(x.shape[0])[:, None], np.argsort(x, kind="stable")

    x = sample((4, 9))
    assert "cannot collide" in Checked(assigning(rows), kernel_device)(x, sample((4, 9), seed=1), x)[-1]
    across = assigning(lambda x: np.argsort(x, kind="stable")[:, 0])
    for function in across, assigning(lambda x: np.argsort(x, kind="stable").ravel()[7:11]):
        assert "that won" in Checked(function, kernel_device)(sample(9), sample(4, seed=1), x)[-1]


def test_equal_updates_may_collide_freely(kernel_device):
    mark = Checked(lambda x, index: assigning(lambda: index)(x, 7), kernel_device)
    assert "cannot collide" in mark(sample(9), indices(9, 20))[-1]


def test_a_run_that_wraps_around_onto_itself_may_collide(device):
    assign = assigning(lambda like: ops.arange(like.shape[0]) - 4)
    Checked(assign, device)(sample(4), sample(7, seed=1), np.empty(7))


def test_an_index_for_each_column_moves_whole_rows(kernel_device):
    def put(x, values, index):
        x = x.copy()
        np.put_along_axis(x, np.broadcast_to(index[:, None], values.shape), values, 0)
        return x

    assert (
        "vectors of 4"
        in Checked(put, kernel_device)(sample((6, 8)), sample((9, 8), seed=1), indices(6, 9))[-1]
    )


def test_updates_leave_their_operands_and_other_readers_alone(device):
    def twice(x, values, index):
        y = x @ x
        first = assigning(lambda: index)(y, values)
        return combining(np.add)(first, y[index], index), y + 1, first.sum(0)

    x = sample((8, 8))
    Checked(twice, device)(x, sample((5, 8), seed=1), indices(8, 5))
    np.testing.assert_array_equal(x, sample((8, 8)))


@pytest.mark.parametrize("function", [assigning(lambda index: index), combining(np.add)])
def test_an_index_out_of_range_is_an_error(device, function):
    compiled, x, values = jit(function, device=device), sample((30, 4)), sample((2, 4))
    with pytest.raises(InputError, match="out of range"):
        compiled(x, values, np.array([3, 30]))
    assert_agrees(compiled(x, values, np.array([3, 29])), function(x, values, np.array([3, 29])))


@pytest.mark.parametrize("wrap", [False, True])
def test_dropped_updates(device, wrap):
    index, x, values = np.array([4, -1, 9, 0, -6, 2], np.int32), sample(5), sample(6, seed=1)
    got = jit(
        lambda x, *rest: x.apply("scatter", *rest, distinct=not wrap, drop=True, wrap=wrap), device=device
    )
    want = x.copy()
    want[[4, 0, 2]] = values[[int(wrap), 3, 5]]
    assert_agrees(got(x, values, index), want)


ONNX = {
    "ScatterND": (
        [sample((4, 5, 6)), ints(indices(4, 9, 2)), sample((9, 6), seed=1)],
        {"reduction": "add"},
        21,
    ),
    "ScatterElements": ([sample((4, 5, 6)), indices(5, 3, 8, 6), sample((3, 8, 6), seed=1)], {"axis": 1}, 21),
    "TensorScatter": (
        [sample((2, 3, 7, 8)), sample((2, 3, 4, 8), seed=1), np.array([5, 1])],
        {"mode": "circular"},
        24,
    ),
}


@pytest.mark.parametrize("op", ONNX)
def test_onnx_ops(device, op):
    model, feeds = one_node(op, *ONNX[op], 1)
    assert_agrees(list(compile(model, device)(**feeds).values()), session(model).run(None, feeds))


def test_the_copy_stays_ahead_of_the_update_when_a_later_loop_joins_it(kernel_device):
    def function(x, values, index, other):
        return assigning(lambda: index)(x, values), other + 1

    Checked(function, kernel_device)(sample(8), sample(3, seed=1), indices(8, 3), sample(5))
