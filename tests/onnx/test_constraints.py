"""Constraints as a person would write them, and true to onnxruntime."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import infer
from dimfuse.shapes import dims
from dimfuse.shapes.graph import Constraint, Source
from dimfuse.shapes.summary import shortened
from support.onnx_models import parse
from support.sweeps import disagreements


def written(report):
    return [dims.to_text(x.condition) for x in report.constraints]


def u_net(levels, down):
    """Each level halves its input, and later joins it with the level below, doubled."""
    lines = [f"d{k + 1} = {down}(d{k})" for k in range(levels)] + [f"u{levels} = Identity(d{levels})"]
    for k in reversed(range(levels)):
        lines.append(f'r{k} = Resize(u{k + 1}, "", twice) u{k} = Concat<axis = 1>(r{k}, d{k})')
    return parse(
        f"(float[1, 1, h] d0) => (float[] u0) <float[3] twice = {{1, 1, 2}}> {{ {' '.join(lines)} }}"
    )


@pytest.mark.parametrize(
    "down",
    [
        "MaxPool<kernel_shape = [2], strides = [2]>",
        "MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>",
    ],
)
def test_a_u_net_needs_a_multiple(down):
    report = infer(u_net(5, down))
    assert [text for text in written(report) if ">=" not in text] == ["h % 32 == 0"]
    assert str(report["u0"]) == "float32[1, 6, h]"
    assert not disagreements(report, [{"h": h} for h in range(1, 100)])[0]


def test_a_window_into_a_table_of_positions():
    text = """(float[seq] x, float[past] cache, float[8] table) => (float[] y) {
        start = Shape(cache) length = Shape(x) stop = Add(start, length)
        positions = Slice(table, start, stop)
        y = Add(x, positions)
    }"""
    report = infer(parse(text))
    assert written(report) == ["past == 7 or seq <= 1 or past + seq <= 8"]
    assert not disagreements(report, [{"seq": s, "past": p} for s, p in product(range(1, 11), range(11))])[0]


def test_a_dim_that_broadcasts_against_a_number():
    assert written(infer(parse("(float[c] x, float[3] w) => (float[] y) { y = Add(x, w) }"))) == [
        "c == 1 or c == 3"
    ]


a, b = dims.symbol("a"), dims.symbol("b")


def test_a_periodic_condition_is_one_on_a_remainder():
    condition = dims.eq(dims.floordiv(a, 8), dims.floordiv(a + 4, 8))
    (short,) = shortened([Constraint(condition, Source("test"))])
    assert dims.to_text(short.condition) == "a % 8 <= 3"


formulas = st.recursive(
    st.sampled_from([a, a, b]) | st.integers(0, 9),
    lambda inner: (
        st.builds(
            lambda f, x, y: f(x, y),
            st.sampled_from([dims.add, dims.sub, dims.minimum, dims.maximum]),
            inner,
            inner,
        )
        | st.builds(
            lambda f, x, y: f(x, y), st.sampled_from([dims.floordiv, dims.mod]), inner, st.integers(2, 4)
        )
    ),
    max_leaves=4,
)
relations = st.builds(
    lambda f, x, y: f(x, y), st.sampled_from([dims.eq, dims.ne, dims.le]), formulas, formulas
)


@settings(max_examples=120)
@given(st.lists(relations | st.builds(dims.any_of, relations, relations), min_size=1, max_size=3))
def test_shortening_keeps_the_meaning(conditions):
    grid = [{a: x, b: y} for x, y in product(range(14), repeat=2)]
    accepted = [all(dims.holds(condition, sizes) for condition in conditions) for sizes in grid]
    if any(accepted):
        short = shortened([Constraint(condition, Source("test")) for condition in conditions])
        assert [all(dims.holds(x.condition, sizes) for x in short) for sizes in grid] == accepted
