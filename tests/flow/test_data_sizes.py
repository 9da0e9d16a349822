"""Ops whose sizes come from the values of tensors, against onnxruntime."""

from itertools import product

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dimfuse import InputError, compile
from support.corpus import SHARED, needs_corpus
from support.flow import assert_runs_alike
from support.onnx_models import one_node, parse

few = settings(max_examples=25)
small_numbers = st.integers(-1, 2)


def assert_node_runs_alike(op, *operands, outputs=1, device="cpu", **attributes):
    model, feeds = one_node(op, operands, attributes, 20, outputs)
    assert_runs_alike(model, device, [feeds])


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@few
@given(
    arrays(st.sampled_from(["?", "f4", "i8"]), array_shapes(min_dims=0, min_side=0), elements=st.booleans())
)
def test_nonzero(x):
    assert_node_runs_alike("NonZero", x)


@few
@given(arrays("?", st.integers(0, 14)), st.sampled_from([{}, {"axis": 0}, {"axis": -1}]))
def test_compress(condition, axis):
    assert_node_runs_alike("Compress", floats(3, 4), condition, **axis)


@few
@given(
    arrays("f4", array_shapes(), elements=small_numbers),
    st.sampled_from([{}, {"axis": 0}, {"axis": -1}]),
    st.booleans(),
)
def test_unique(x, axis, is_sorted):
    assert_node_runs_alike("Unique", x, outputs=4, sorted=int(is_sorted), **axis)


@few
@given(
    st.sampled_from([0, 1, 7, 600]),
    st.sampled_from([0, 3, 2**62]),
    st.sampled_from([0, 0.2, 0.7, 1]),
    st.data(),
)
def test_non_maximum_suppression(count, limit, overlap, data):
    """Coarse numbers make ties, boxes without area, and overlaps that are exactly the threshold."""
    chance = np.random.default_rng(data.draw(st.integers(0, 99)))
    boxes, scores = chance.integers(0, 12, (2, count, 4)), chance.integers(0, 30, (2, 3, count))
    numbers = [np.int64([limit]), np.float32([overlap]), np.float32([10])][: data.draw(st.integers(1, 3))]
    centred = int(data.draw(st.booleans()))
    assert_node_runs_alike(
        "NonMaxSuppression", np.float32(boxes), np.float32(scores), *numbers, center_point_box=centred
    )


@pytest.mark.parametrize("op", ["NonZero", "Unique"])
def test_selection_in_kernels(op, kernel_device):
    x = np.float32(np.random.default_rng(0).integers(-9, 9, (7, 50)).clip(0))
    assert_node_runs_alike(op, x, outputs=4 if op == "Unique" else 1, device=kernel_device)


SIZED = {
    "Reshape": "y = Reshape(x, k)",
    "Expand": "c = Unsqueeze(x, second) y = Expand(c, k)",
    "Slice": "y = Slice(x, a, b, second)",
    "Slice with a step": "y = Slice(x, a, second, second, b)",
    "Range": "p = Squeeze(a) q = Squeeze(b) r = Range(p, nine, q) y = Cast<to = 1>(r)",
    "Range of floats": """p = Cast<to = 1>(a) q = Cast<to = 1>(b) s = Squeeze(p) t = Squeeze(q)
        u = Mul(t, part) y = Range(s, part, u)""",
    "TopK": "y, places = TopK(x, a)",
    "Tile": "y = Tile(x, k)",
    "Pad": "y = Pad(x, k, part, second)",
    "Split": "u, v = Split<axis = 1>(x, k) y = Concat<axis = 1>(v, u)",
    "ConstantOfShape": "y = ConstantOfShape(k)",
    "Resize by sizes": 'y = Resize(x, "", "", k)',
    "Resize by scales": 'f = Cast<to = 1>(k) s = Mul(f, part) y = Resize(x, "", s)',
    "a size that a kernel computes": """s = ArgMax<axis = 1, keepdims = 0>(x) t = Add(s, k)
        y = ConstantOfShape(t)""",
}


def sized(name):
    constants = "<int64[1] first = {0}, int64[1] second = {1}, int64 nine = {9}, float part = {0.7}>"
    body = f"a = Gather(k, first) b = Gather(k, second) {SIZED[name]}"
    return parse(f"(float[2, n] x, int64[2] k) => (float[] y) {constants} {{ {body} }}")


@pytest.mark.parametrize("name", SIZED)
def test_sizes_from_an_input(name):
    numbers = (1, 2, 3, 4) if name.startswith("Resize") else (-2, -1, 0, 1, 2, 3, 4)
    calls = [{"x": floats(2, 6), "k": np.int64(k)} for k in product(numbers, repeat=2)]
    assert_runs_alike(sized(name), "cpu", calls)


@pytest.mark.parametrize("name", ["Reshape", "TopK", "a size that a kernel computes"])
def test_sizes_from_an_input_in_kernels(name, kernel_device):
    calls = [{"x": floats(2, 6), "k": np.int64(k)} for k in [(3, 4), (4, -1), (7, 2)]]
    assert_runs_alike(sized(name), kernel_device, calls)


def test_a_size_that_float_rounding_decides():
    model = parse('(float[n] x) => (float[] y) <float[1] scale = {0.6180339}> { y = Resize(x, "", scale) }')
    assert_runs_alike(model, "cpu", [{"x": floats(n)} for n in range(2, 100)])


def test_a_broken_constraint_on_data_is_named_and_the_model_stays_usable(device):
    model = compile(sized("TopK"), device)
    with pytest.raises(InputError, match=r"TopK 'y' requires .*n = 6, value_0 = 7 \(k must not exceed"):
        model(x=floats(2, 6), k=np.int64([7, 0]))
    assert model(x=floats(2, 6), k=np.int64([2, 0]))["y"].shape == (2, 2)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("control_flow", [(2, 3, 16), (1, 20, 16), (3, 1, 16)]),
        ("detection", [(1, 3, 64, 96), (1, 3, 48, 40)]),
    ],
)
def test_corpus(name, shapes, device):
    model = onnx.load(SHARED / "models" / f"{name}-legacy.onnx")
    calls = [{model.graph.input[0].name: floats(*shape, seed=k)} for k, shape in enumerate(shapes)]
    assert_runs_alike(model, device, calls, tolerance=1e-4)
