"""Drawn arrays have the layouts that they claim, and drawn inputs suit what the graph does with them."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import InputError, ops, testing
from support.drawing import examples
from support.onnx_models import parse, session


def drawn(function, *arguments, **options):
    return examples(testing.inputs(function, *arguments, max_elements=2000, positive=True, **options), 40)


def extremes(arrays):
    return min(x.min() for x in arrays), max(x.max() for x in arrays)


@given(st.data(), st.lists(st.integers(0, 4), max_size=3), st.sampled_from(["bfloat16", "int8", "complex64"]))
def test_a_view_has_the_same_elements(data, shape, dtype):
    array = testing.sample(shape, dtype)
    np.testing.assert_array_equal(data.draw(testing.views(array)), array, strict=True)


def test_arrays_come_in_every_layout():
    arrays = examples(testing.arrays((3, 5), "int16", low=-2, high=7))
    assert extremes(arrays) == (-2, 7) and {(x.shape, x.dtype.name) for x in arrays} == {((3, 5), "int16")}
    assert arrays[0].flags.c_contiguous and arrays[0].ctypes.data % 16 == 0
    assert any(x.flags.f_contiguous for x in arrays) and any(x.ctypes.data % 16 for x in arrays)
    assert {-2, 0, 2, 4} <= {x.strides[1] for x in arrays}
    plain = examples(testing.arrays(st.tuples(st.integers(0, 9)), views=False), 20)
    assert all(x.flags.c_contiguous and x.ctypes.data % 16 == 0 for x in plain)


def test_an_array_is_placed_as_asked():
    x = testing.placed(np.arange(6.0).reshape(2, 3), 1, (-7, 2))
    assert (x.tolist(), x.strides, x.ctypes.data % 16) == ([[0, 1, 2], [3, 4, 5]], (-56, 16), 8)


TABLE = np.ones((23, 2), np.float32)


@pytest.mark.parametrize(
    ("index", "wanted"),
    [
        (lambda ids: ids, (0, 22)),
        (lambda ids: ids.T.astype(np.int32).reshape(-1), (0, 22)),
        (lambda ids: ids + 2, (0, 20)),
        (lambda ids: 3 * ids - 4, (2, 8)),
        (lambda ids: np.where(ids > 3, ids, 0), (0, 22)),
        (lambda ids: ids[:, :1] + ops.arange(5), (0, 18)),
        (lambda ids: ids % 23, (-50, 49)),
        (lambda ids: ids * ids, (1, 1)),
    ],
)
def test_indices_fill_their_table(index, wanted):
    assert (
        extremes([ids for (ids,) in drawn(lambda ids: ops.take(TABLE, index(ids), 0), "int64[b, s]")])
        == wanted
    )


def test_indices_into_an_input_and_into_two_tables():
    calls = drawn(lambda x, ids: x[ids].sum() + ops.take(TABLE, ids, 0), "[n]", "uint8[k]")
    assert all(ids.max() < min(len(x), 23) for x, ids in calls)
    assert any(ids.max() == len(x) - 1 > 1 for x, ids in calls)


def test_lengths_and_labels():
    def function(x, lengths, labels):
        positions = ops.arange(x.shape[1])
        return x * (positions < lengths[:, None]) * (positions == labels[:, None])

    calls = drawn(function, "[b, 6]", "int32[b]", "int64[b]")
    assert (extremes([x[1] for x in calls]), extremes([x[2] for x in calls])) == ((1, 6), (0, 5))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, m: x + (1.0 - m) * -1e4,
        lambda x, m: np.where(m == 0, 0, x),
        lambda x, m: x[..., None] * m[..., None] * TABLE[0],
    ],
)
def test_a_mask_is_padded_on_the_right(use):
    masks = [mask for _, mask in drawn(use, "[b, s]", "int64[b, s]")]
    assert extremes(masks) == (0, 1) and any(mask.all() and mask.size > 4 for mask in masks)
    assert all(mask[:, 0].all() and (np.diff(mask) <= 0).all() for mask in masks)


def test_divisors_and_logarithms_are_positive():
    calls = drawn(lambda x, a, b: np.log(x) + a // b, "[n]", "int32[n]", "int32[n]")
    assert [extremes(arrays)[0] > 0 for arrays in zip(*calls, strict=True)] == [True, False, True]


@pytest.mark.parametrize(
    "text",
    [
        "(float[n] x, int64[1] k) => (float[] y, int64[] at) { y, at = TopK(x, k) }",
        "(float[n, 1] x, int64[2] shape) => (float[] y) { y = Expand(x, shape) }",
        "(float[n, 3] x, int64[k, 1] at, float[k, 3] rows) => (float[] y) { y = ScatterND(x, at, rows) }",
        "(float[m, n] x, int64[k, 2] at) => (float[] y) { y = GatherND(x, at) }",
        """(float[s, b, 1] x, float[1, 1, 1] w, int32[b] lengths) => (float[] y) {
            y = RNN<hidden_size = 1>(x, w, w, "", lengths) }""",
    ],
)
def test_onnxruntime_takes_the_values(text):
    model, calls = session(parse(text)), drawn(parse(text))
    assert len({np.size(model.run(None, inputs)[0]) for inputs in calls}) > 3


def test_a_sequence_is_a_list_of_arrays():
    model = parse("(seq(float[n, 2]) items) => (float[] y) { y = ConcatFromSequence<axis = 0>(items) }")
    for inputs in drawn(model):
        np.testing.assert_array_equal(session(model).run(None, inputs)[0], np.concatenate(inputs["items"]))


def test_values_overrule_the_graph():
    values = {"a": (10, 11), "b": 3, "c['k']": lambda shape: np.arange(shape[0])}
    for a, b, c, static in drawn(
        lambda a, b, c, n: a + b + c["k"] * n, "[n]", "[n]", {"k": "[n]"}, 2, values=values
    ):
        assert 10 <= a.min() <= a.max() <= 11 and (b == 3).all() and static == 2
        np.testing.assert_array_equal(c["k"], np.arange(len(a), dtype=np.float32), strict=True)
    with pytest.raises(InputError, match="values names 'y'"):
        testing.inputs(np.negative, "[n]", values={"y": 1})


@settings(max_examples=20)
@given(testing.inputs(np.add, "[n]", "[n]", ranges={"n": (4, 9)}, views=False))
def test_inputs_of_one_shape_differ(pair):
    assert not np.array_equal(*pair)


def test_without_hypothesis_the_error_names_the_extra():
    code = "import sys; sys.modules['hypothesis'] = None; import dimfuse; dimfuse.testing.sizes"
    assert (
        "pip install 'dimfuse[testing]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
