"""Sizes that a model computes in floats, and sizes that depend on data."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dimfuse import ShapeError, compile, infer
from dimfuse.shapes import dims
from dimfuse.shapes.from_onnx import load, translate
from support.onnx_models import parse

_UNARY = {"Floor": np.floor, "Ceil": np.ceil, "Neg": np.negative}
_BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
}
_NUMBERS = [
    0.1,
    0.3,
    1 / 3,
    0.5,
    0.6,
    2 / 3,
    0.7,
    0.9,
    1,
    1.1,
    1.5,
    1.7,
    2,
    3,
    7,
    10,
    32,
    49,
    -1,
    -2.5,
    0.70711,
    1e-5,
]

operands = st.sampled_from([*_NUMBERS, "m", "n"]) | st.fractions(0, 4, max_denominator=100).filter(bool).map(
    float
)
steps = st.tuples(st.sampled_from(sorted(_BINARY)), operands, st.booleans()) | st.tuples(
    st.sampled_from(sorted(_UNARY))
)


def in_floats(program, dtype):
    """A model that applies each step to `n` as a float, and casts the result to the integer `y`."""
    name, code = {np.float32: ("float", 1), np.float64: ("double", 11)}[dtype]
    lines = [f"a = Size(x) b = Size(w) n = Cast<to = {code}>(a) m = Cast<to = {code}>(b) v0 = Identity(n)"]
    for k, (op, *rest) in enumerate(program):
        pair = [f"v{k}"]
        if rest:
            other, swapped = rest
            if not isinstance(other, str):
                lines.append(f"c{k} = Constant<value = {name} {{{float(dtype(other))!r}}}>()")
            pair.insert(not swapped, other if isinstance(other, str) else f"c{k}")
        lines.append(f"v{k + 1} = {op}({', '.join(pair)})")
    return parse(
        f"(float[n] x, float[m] w) => (int64[] y) {{ {' '.join(lines)} y = Cast<to = 7>(v{len(program)}) }}"
    )


def in_numpy(program, dtype, n, m):
    sizes = {"n": n.astype(dtype), "m": m.astype(dtype)}
    x = sizes["n"]
    with np.errstate(all="ignore"):
        for op, *rest in program:
            if rest:
                other = sizes[rest[0]] if isinstance(rest[0], str) else dtype(rest[0])
                x = _BINARY[op](other, x) if rest[1] else _BINARY[op](x, other)
            else:
                x = _UNARY[op](x)
        return x.astype(np.int64)


def formula_of(program, dtype=np.float32):
    translation = translate(load(in_floats(program, dtype)))
    elements = translation.tensors["y"].type.contents
    return None if elements is None else elements.item(), [x.condition for x in translation.assumptions]


@settings(max_examples=250)
@given(st.lists(steps, min_size=1, max_size=4), st.sampled_from([np.float32, np.float32, np.float64]))
@example([("Mul", 0.6, False), ("Ceil",)], np.float32)
@example([("Div", 49, False), ("Mul", 49, False)], np.float32)
@example([("Div", 1.1, False)], np.float32)
def test_a_formula_rounds_as_the_floats_do(program, dtype):
    formula, assumptions = formula_of(program, dtype)
    if formula is None:
        return
    random = np.random.default_rng(0)
    n = np.concatenate([np.arange(700), np.exp2(random.uniform(9, 25, 300)).astype(np.int64) // 10 * 10])
    m = np.exp2(random.uniform(-1, 11, n.size)).astype(np.int64)
    for *point, expected in zip(n, m, in_numpy(program, dtype, n, m), strict=True):
        sizes = dict(zip(map(dims.symbol, "nm"), point, strict=True))
        if all(dims.holds(condition, sizes) for condition in assumptions):
            assert dims.evaluate(formula, sizes) == expected, (formula, sizes)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ([("Mul", 0.7, False), ("Floor",)], "(7*n)//10"),
        ([("Div", 3, False), ("Ceil",)], "(n + 2)//3"),
        ([("Div", 32, False), ("Ceil",), ("Mul", 32, False)], "32*((n + 31)//32)"),
        ([("Sub", 10, False), ("Div", 5, False), ("Add", 1, False), ("Floor",)], "n//5 - 1"),
        ([("Mul", 0.6, False), ("Ceil",)], None),  # 25 * 0.6 is 15.000001.
        ([("Div", 49, False), ("Mul", 49, False)], None),
    ],
)
def test_usual_arithmetic_has_a_formula(program, expected):
    formula, _ = formula_of(program)
    assert (None if formula is None else dims.to_text(formula)) == expected


def test_half_precision_gives_no_formula():
    text = """(float[n] x) => (float[] y) { s = Shape(x) h = Cast<to = 10>(s) back = Cast<to = 7>(h)
        y = ConstantOfShape(back) }"""
    assert str(infer(parse(text))["y"]) == "float32[value_0]"


SIZED_BY_DATA = """(float[n, 3] x, int64[1] k, float[value_0] clash) => (float[] y, float[] z)
    <int64[1] one = {1}, int64[1] two = {2}> {
    s = Shape(x)
    more = Add(k, one)
    twice = Mul(k, two)
    a = Concat<axis = 0>(s, more)
    b = Concat<axis = 0>(twice, two)
    y = ConstantOfShape(a)
    z = ConstantOfShape(b)
}"""


def test_sizes_from_one_element_share_its_symbol_and_known_ones_stay():
    report = infer(parse(SIZED_BY_DATA))
    assert list(map(str, report.outputs.values())) == ["float32[n, 3, value_1 + 1]", "float32[2*value_1, 2]"]
    assert (list(report.data_sizes), report.constraints) == (["value_1"], ())


def test_such_sizes_are_computed_as_the_model_runs():
    results = compile(parse(SIZED_BY_DATA), "cpu")(
        x=np.zeros((5, 3), np.float32), k=np.int64([4]), clash=np.float32([])
    )
    assert [y.shape for y in results.values()] == [(5, 3, 5), (8, 2)]


def test_alike_nodes_on_other_data_get_other_symbols():
    text = """(float[n] x, float[n] w, float[1] p, float[1] q) => (float[] y) {
        a = NonZero(x) b = NonZero(w)
        i = Cast<to = 7>(p) j = Cast<to = 7>(q) c = ConstantOfShape(i) y = ConstantOfShape(j)
    }"""
    report = infer(parse(text))
    assert len({report[name].shape[-1] for name in "abcy"}) == 4


def test_bounds_simplify_and_no_input_dim_is_written_in_terms_of_data():
    text = """(float[n] x, float[m] w) => (float[] y) <int64[1] first = {0}> {
        found = NonZero(x) flat = Squeeze(found, first) count = Shape(flat)
        front = Slice(x, first, count)
        product = MatMul(front, w)
        y = Concat<axis = 0>(w, x)
    }"""
    report = infer(parse(text))
    assert (str(report["front"]), str(report["y"])) == ("float32[m]", "float32[m + n]")
    assert [dims.to_text(x.condition) for x in report.data_constraints] == ["m == nonzero_0"]


def test_a_users_assumption_simplifies_or_is_refused():
    model = load(
        parse("(float[n] x) => (float[] y) <int64[1] a = {0}, int64[1] b = {8}> { y = Slice(x, a, b) }")
    )
    n = dims.symbol("n")
    assert translate(model, {"n <= 8": dims.le(n, 8)}).tensors["y"].shape == (n,)
    with pytest.raises(ShapeError, match="no input sizes meet the assumption 'n > 8' together with"):
        translate(model, {"n <= 8": dims.le(n, 8), "n > 8": dims.gt(n, 8)})
