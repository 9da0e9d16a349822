"""Drawn sizes meet the conditions, reach the places where faults hide, and shrink."""

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

import dimfuse
from dimfuse import InputError, testing
from support.drawing import examples
from support.onnx_models import parse


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


CACHED = parse("""(float[b, past, 4] old, float[b, seq, 4] new, float[b, total, 4] all) => (float[] y) {
    joined = Concat<axis = 1>(old, new) y = Concat<axis = 2>(joined, all) }""")


@pytest.mark.parametrize("form", [lambda m: m, dimfuse.infer, lambda m: dimfuse.compile(m, "cpu")])
def test_a_dim_that_depends_on_others(form):
    drawn = examples(testing.sizes(form(CACHED)))
    assert all(x["total"] == x["past"] + x["seq"] for x in drawn)
    assert {0, 1} <= {x["past"] for x in drawn} & {x["seq"] for x in drawn}
    assert any(min(x["past"], x["seq"]) > 1 for x in drawn)


def test_a_file_and_the_assumptions_of_a_report(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(CACHED.SerializeToString())
    assert all(x["total"] >= x["seq"] for x in examples(testing.sizes(path), 10))
    report = dimfuse.infer(path, assume=["seq % 5003 == 7", "past <= 300", "b == 2"])
    drawn = examples(testing.sizes(report))
    assert all(x["seq"] % 5003 == 7 and x["past"] <= 300 and x["b"] == 2 for x in drawn)
    assert len({x["seq"] for x in drawn}) > 1 and {0, 300} <= {x["past"] for x in drawn}


def test_each_way_to_broadcast():
    drawn = [tuple(x.values()) for x in examples(testing.sizes(np.add, "[m]", "[n]"))]
    assert all(m == n or 1 in (m, n) for m, n in drawn)
    assert {(m == 1, n == 1) for m, n in drawn if max(m, n) > 1} == {
        (True, False),
        (False, True),
        (False, False),
    }


def test_a_product_of_dims():
    drawn = examples(testing.sizes(lambda x, y: x.reshape(y.shape), "[n]", "[a, b]", positive=True))
    assert all(x["n"] == x["a"] * x["b"] > 0 for x in drawn)
    assert any(min(x["a"], x["b"]) > 1 for x in drawn)


def test_examples_give_each_axis_a_dim():
    drawn = examples(testing.sizes(lambda x, w: x @ w, np.ones((2, 3)), np.ones((3, 4))))
    assert all(x["x.shape[1]"] == x["w.shape[0]"] for x in drawn)
    assert len({x["x.shape[1]"] for x in drawn}) > 10


def test_both_sides_of_a_question_about_a_size():
    def function(x, y):
        return np.stack([x, y]) if len(x) > 700 else x

    drawn = examples(testing.sizes(function, "[m]", "[n]"))
    assert all(x["m"] == x["n"] for x in drawn if x["m"] > 700)
    assert {x["m"] > 700 for x in drawn if x["m"] != x["n"]} == {False}
    assert any(x["m"] > 700 for x in drawn)


def test_a_size_that_is_read_as_a_number():
    drawn = examples(testing.sizes(lambda x, y: np.stack([np.arange(int(x.shape[0])), y]), "[m]", "[n]"), 20)
    assert all(x["m"] == x["n"] for x in drawn)


def test_the_budget_counts_every_tensor():
    drawn = examples(testing.sizes(lambda x: (x[:, None] * x).sum(), "[n]", max_elements=10_000))
    assert 60 < max(x["n"] for x in drawn) <= 100


def test_fixed_and_ranged_dims():
    ranges = {"a": 5, "b": range(8, 65, 8), "c": (3, 100_000)}
    drawn = examples(testing.sizes(np.negative, "[a, b, c]", ranges=ranges), 200)
    assert {x["a"] for x in drawn} == {5} and {x["b"] for x in drawn} == set(ranges["b"])
    assert (min(x["c"] for x in drawn), max(x["c"] for x in drawn)) == (3, 100_000)


def test_both_sides_of_the_boundaries_between_schedules():
    """At this width no boundary is a power of two, which would be drawn anyway."""
    compiled = dimfuse.jit(lambda x: softmax(np.tile(x, 3)))

    def source(n):
        return compiled.cuda_source(np.empty((3, n), np.float32))

    drawn = {x["n"] for x in examples(testing.sizes(compiled, "[3, n]", ranges={"n": (600, 20_000)}), 150)}
    pairs = [n for n in drawn if n + 1 in drawn and n & (n - 1) and n & (n + 1)]
    assert sum(source(n) != source(n + 1) for n in pairs) >= 2


@pytest.mark.parametrize(("a", "b"), [(0, 1237), (41, 3)])
def test_sizes_shrink_to_the_least_that_fail(a, b):
    strategy = testing.sizes(np.negative, "[a, b]")
    least = find(strategy, lambda x: x["a"] >= a and x["b"] >= b, settings=settings(max_examples=500))
    assert least == {"a": a, "b": b}


def test_hundreds_of_dims_that_must_be_equal():
    @settings(max_examples=10, phases=[Phase.generate])
    @given(testing.sizes(lambda *xs: np.stack(xs), *(f"[a{k}, b{k}]" for k in range(50))))
    def equal(sizes):
        assert len({(sizes[f"a{k}"], sizes[f"b{k}"]) for k in range(50)}) == 1

    equal()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([CACHED], {"ranges": {"sqe": 3}}, "no dim 'sqe'"),
        ([CACHED], {"ranges": {"seq": (5, 2)}}, "the range of 'seq'"),
        ([CACHED], {"ranges": {"seq": 5, "total": 4}}, "found no sizes"),
        ([CACHED], {"ranges": {"seq": 500}, "max_elements": 100}, "the smallest call has a tensor of"),
        ([CACHED, "[n]"], {}, "only a function takes arguments"),
        ([softmax], {}, "describe the arguments"),
        ([softmax, "flaot32[n]"], {}, "must start with one of the types"),
        ([softmax, "[n, __import__('os')]"], {}, "cannot read the shape"),
        ([softmax, "[n"], {}, "cannot read the shape"),
    ],
)
def test_bad_requests(arguments, options, message):
    with pytest.raises(InputError, match=message):
        testing.sizes(*arguments, **options)


def test_a_dim_is_no_option():
    with pytest.raises(TypeError, match="a dim goes in ranges"):
        testing.sizes(CACHED, seq=3)
