"""Quotients of sizes, a -1 beside an empty axis, and indices that are computed from sizes."""

from itertools import product

import numpy as np
import pytest
from onnx import numpy_helper

from dimfuse import ShapeError, infer
from dimfuse.shapes import dims
from support.onnx_models import Computed, ints, parse, session, shape_at
from support.onnx_verdicts import assert_same_verdict


def written(conditions):
    return [dims.to_text(x.condition) for x in conditions]


def assert_exact(model, grid):
    """Within the assumptions, the constraints fail just where onnxruntime does, and the shapes agree."""
    report, runner, verdicts = infer(model), session(model), set()
    assert not report.data_sizes
    for named in grid:
        sizes = {dims.symbol(name): size for name, size in named.items()}
        if not all(dims.holds(x.condition, sizes) for x in report.assumptions):
            continue
        feeds = {
            info.name: np.zeros(
                [named.get(d.dim_param, d.dim_value) for d in info.type.tensor_type.shape.dim], "f"
            )
            for info in model.graph.input
        }
        try:
            expected = runner.run(None, feeds)[0].shape
        except Exception:  # onnxruntime's errors have no common base.
            expected = None
        accepted = all(dims.holds(x.condition, sizes) for x in report.constraints)
        assert (shape_at(report["y"], sizes) if accepted else None) == expected, named
        verdicts.add(accepted)
    assert verdicts == {True, False}
    return report


def pairs(most_n, most_m):
    return [{"n": n, "m": m} for n, m in product(range(most_n + 1), range(most_m + 1))]


def test_a_size_divided_by_one_of_its_factors():
    text = """(float[n, m, 4] x) => (float[] y) {
        rows = Shape<end = 1>(x) size = Size(x) rest = Div(size, rows) shape = Concat<axis = 0>(rows, rest)
        y = Reshape<allowzero = 1>(x, shape)
    }"""
    report = assert_exact(parse(text), pairs(3, 3))
    assert (str(report["y"]), written(report.constraints)) == ("float32[n, 4*m]", ["n >= 1"])


@pytest.mark.parametrize("op", ["Div", "Mod", "Mod<fmod = 1>"])
@pytest.mark.parametrize("offset", [0, 3])
def test_one_size_divided_by_another(op, offset):
    text = f"""(float[n] x, float[m] w) => (float[] y) <int64 offset = {{{offset}}}, int64 more = {{4}}> {{
        n = Shape(x) m = Shape(w) a = Sub(n, offset) b = Sub(m, offset)
        result = {op}(a, b) size = Add(result, more) y = ConstantOfShape(size)
    }}"""
    assert_exact(parse(text), pairs(9, 6))


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("form", [ints, Computed])
def test_a_divisor_must_not_hold_a_zero(op, form):
    for rows, divisor in product([0, 2], [[0], [2], [1, 0], [1, 2]]):
        assert_same_verdict(op, np.ones((rows, 2), np.int64), form(divisor))


def test_the_rest_beside_a_size_that_may_be_zero():
    text = """(float[n, 6] x) => (float[] y) <int64[2] rest = {-1, 2}> {
        rows = Shape<end = 1>(x) shape = Concat<axis = 0>(rows, rest) y = Reshape<allowzero = ZERO>(x, shape)
    }"""
    allowing, copying = (parse(text.replace("ZERO", flag)) for flag in "10")
    assert session(allowing).run(None, {"x": np.zeros((0, 6), "f")})[0].shape == (0, 3, 2)
    report = infer(allowing)
    assert (written(report.constraints), written(report.assumptions)) == ([], ["n >= 1"])
    assert written(assert_exact(copying, [{"n": n} for n in range(3)]).constraints) == ["n >= 1"]


@pytest.mark.parametrize("target", [[0, -1, 2], [3, -1, 0], [0, 0, -1]])
def test_the_rest_beside_a_zero(target):
    for shape in [(0, 6), (0, 5), (6, 0), (0, 0), (2, 6), (3, 0, 4)]:
        assert_same_verdict("Reshape", np.zeros(shape, "f"), ints(target), allowzero=1)
    text = f"""(float[n, m] x) => (float[] y) <int64[3] given = {{{str(target)[1:-1]}}}> {{
        size = Size(x) nothing = Sub(size, size) shape = Add(given, nothing)
        y = Reshape<allowzero = 1>(x, shape)
    }}"""
    assert_exact(parse(text), pairs(6, 6))


def lookup(lines, buffer=None):
    """A model that reads a table of `m` rows at the indices `i`, made from `n` and `r = Range(n)`."""
    model = parse(f"""(float[n] x, float[m] table) => (float[] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 three = {{3}}, int64 minus = {{-2}},
         int64[1] at0 = {{0}}, int64[1] at1 = {{1}}, int64[1] at2 = {{2}},
         int64[1] last = {{-1}}, int64[1] back = {{-2}},
         int64[1] end = {{9223372036854775807}}>
        {{ n = Size(x) stop = Shape(x) r = Range(zero, n, one) {lines} y = Gather(table, i) }}""")
    if buffer is not None:
        model.graph.initializer.append(numpy_helper.from_array(buffer, "buffer"))
    return model


@pytest.mark.parametrize(
    "lines",
    [
        "i = Slice(r, at1, end)",
        "i = Slice(r, at0, last)",
        "i = Slice(r, at1, last, at0, at2)",
        "i = Slice(r, back, at0, at0, back)",
        "a = Mul(r, minus) b = Add(a, three) i = Slice(b, at1, last)",
        "a = Range(n, zero, minus) i = Slice(a, at1, end)",
        "a = Unsqueeze(r, at1) b = Sub(a, r) c = Transpose(b) i = Slice(c, at2, end, at0)",
        "a = Unsqueeze(r, at1) b = Add(a, r) i = Slice(b, at0, at2, at1)",
        "i = Div(r, three)",
        "i = Div(r, minus)",
        "a = Sub(three, r) i = Div(a, three)",
        "i = Mod(r, three)",
        "a = Add(r, one) i = Mod<fmod = 1>(a, three)",
        "a = Add(r, n) i = Mod(a, three)",
        "a = Sub(r, three) i = Abs(a)",
        "a = Mul(r, minus) i = Abs(a)",
    ],
)
def test_indices_made_from_a_range(lines):
    assert_exact(lookup(lines), pairs(10, 11))


@pytest.mark.parametrize("buffer", [np.arange(8), np.arange(512), np.arange(600, dtype=np.int32) * -2 + 1])
def test_a_slice_of_a_buffer_of_positions(buffer):
    assert_exact(lookup("i = Slice(buffer, at0, stop, at1)", buffer[None]), pairs(10, 11))


def test_the_constraint_is_short():
    model = lookup("i = Slice(buffer, at0, stop)", np.arange(512))
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 128
    assert written(assert_exact(model, [{"n": n} for n in (0, 128, 129, 600)]).constraints) == ["n <= 128"]


@pytest.mark.parametrize(
    "lines",
    [
        "i = Slice(buffer, at0, stop)",
        "a = Mul(r, three) i = Mod(a, three)",
        "a = Mul(r, r) i = Slice(a, at0, at1)",
        "a = Div(r, three) i = Slice(a, at0, at2)",
    ],
)
def test_uneven_indices_give_no_false_constraint(lines):
    model = lookup(lines, np.array([0, 1, 1, 3, 4]))
    assert not infer(model).constraints
    session(model).run(None, {"x": np.zeros(3, "f"), "table": np.zeros(2, "f")})


def test_a_constant_divisor_of_zero_is_a_contradiction():
    with pytest.raises(ShapeError, match="the divisor must not be 0"):
        infer(lookup("i = Div(r, zero)"))
