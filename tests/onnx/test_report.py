"""What a user can ask of a report: assumptions, other dims, sizes, reasons, and data-dependent parts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimfuse import InputError, ShapeError, infer
from dimfuse._cli.encoder import encoder
from dimfuse._report.conditions import parse_condition
from dimfuse.shapes import dims
from support.onnx_models import parse

HALVED = """(float[n, 1, h] x, float[1, 1, 2] w) => (float[] y) <int64[1] flat = {-1}, int64[1] zero = {0}> {
    [down] a = Conv<strides = [2]>(x, w)
    b = Relu(a)
    [double] c = Concat<axis = 2>(b, b)
    [flatten] y = Reshape(c, flat)
}"""
FOUND = """(float[n] x) => (int64[] twice, seq(float[]) parts) {
    [find] places = NonZero(x)
    twice = Concat<axis = 1>(places, places)
    parts = SplitToSequence(x)
}"""
SYMBOLS = {name: dims.symbol(name) for name in ("a", "b", "a + 1")}


def test_an_assumption_shortens_formulas_and_is_reported():
    report = infer(parse(HALVED), assume=["h % 2 == 0", "2 <= h <= 64"])
    assert str(report["y"]) == "float32[h*n]"
    assert {x["source"] for x in report.to_json()["assumptions"]} == {"the user"}
    assert str(infer(parse(HALVED), assume="h == 4*n")["a"]) == "float32[n, 1, 2*n]"
    with pytest.raises(ShapeError, match="no input sizes meet"):
        infer(parse(HALVED), assume=["h < 3", "h > 5"])


def test_dims_are_fixed_renamed_and_merged_without_touching_the_model():
    model = parse("(float[n, ?] x, float[m, k] z) => (float[] y) { y = Add(x, z) }")
    before = model.SerializeToString()
    report = infer(model, dims={"n": "rows", "m": "rows", "x_dim1": 5, "k": "n"}, assume="n > 1")
    assert (str(report["y"]), list(report.dims)) == ("float32[rows, 5]", ["rows", "n"])
    assert [
        dim.dim_param or dim.dim_value for dim in report.to_onnx().graph.input[0].type.tensor_type.shape.dim
    ] == ["rows", 5]
    assert model.SerializeToString() == before


def test_a_fixed_dim_settles_what_a_symbol_leaves_open():
    model = parse("(float[n, 3] x) => (float[] y) { y = Squeeze(x) }")
    assert infer(model)["y"].shape is None
    assert [infer(model, dims={"n": n})["y"].shape for n in (1, 2)] == [(3,), (2, 3)]


@pytest.mark.parametrize("changes", [{"length": 3}, {"seq": -1}, {"seq": 1.5}, {"seq": "7"}, {"seq": ""}])
def test_bad_dims_are_refused(changes):
    with pytest.raises(InputError):
        infer(encoder(), dims=changes)


def test_evaluating_gives_every_shape_or_names_the_broken_constraint():
    report = infer(encoder())
    shapes = report.evaluate(batch=2, seq=7)
    fixed = infer(encoder(), dims={"batch": 2, "seq": 7})
    assert shapes == {name: x.shape for name, x in fixed.items()}
    assert (shapes["scores"], type(shapes["scores"][0])) == ((2, 4, 7, 7), int)
    with pytest.raises(InputError, match="Gather 'position_embedding' requires seq <= 128, but seq = 129"):
        report.evaluate(batch=2, seq=129)
    with pytest.raises(InputError, match=r"\['seq'\]"):
        report.evaluate(batch=2)


def test_sizes_that_depend_on_data_and_containers_are_in_every_form_of_the_report():
    report = infer(parse(FOUND))
    data, table = report.to_json(), report.table()
    assert data["values"]["twice"]["shape"] == [1, "2*nonzero_0"]
    assert data["data_sizes"] == {"nonzero_0": {"low": 0, "high": "n", "source": "NonZero 'find'"}}
    assert data["values"]["parts"] == {"dtype": None, "shape": None, "container": "sequence(n, float32[1])"}
    assert not report.unknown
    assert all(x in table for x in ("0 <= nonzero_0 <= n  NonZero 'find'", "sequence(n, float32[1])"))
    twice, parts = (x.type for x in report.to_onnx().graph.output)
    assert twice.tensor_type.shape.dim[1].dim_param == "2*nonzero_0"
    assert parts.sequence_type.elem_type.tensor_type.shape.dim[0].dim_value == 1
    assert [report.evaluate(n=5, **more)["twice"] for more in ({}, {"nonzero_0": 4})] == [(1, None), (1, 8)]
    with pytest.raises(InputError, match="NonZero 'find' requires"):
        report.evaluate(n=5, nonzero_0=6)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line]


def test_why_follows_a_dim_through_the_nodes_that_change_it():
    assert lines(infer(parse(HALVED)).why("y")) == [
        "y float32[2*n*(h//2)]",
        "Axis 0",
        "2*n*(h//2) Reshape 'flatten' makes it from n and 2*(h//2), as axis 0 of 'y'",
        "n axis 0 of the input 'x'",
        "2*(h//2) Concat 'double' makes it from h//2, as axis 2 of 'c'",
        "h//2 Conv 'down' makes it from h, as axis 2 of 'a'",
        "h axis 2 of the input 'x'",
    ]


def test_why_follows_shape_tensors_floats_and_data():
    text = """(float[n] x) => (float[] y) <float half = {0.5}> {
        size = Shape(x) [square] area = Mul(size, size) y = ConstantOfShape(area)
        real = Cast<to = 1>(size) scaled = Mul(real, half) [round] less = Cast<to = 7>(scaled)
        z = ConstantOfShape(less) [odd] lost = custom.Odd(x)
    }"""
    report = infer(parse(text))
    assert "Mul 'square' makes it from n, as element 0 of 'area'" in report.why("y")
    assert lines(report.why("z"))[-1] == "n axis 0 of the input 'x'"
    assert "because of Odd 'odd'" in report.why("lost")
    assert "NonZero 'find' takes it from data: 0 <= nonzero_0 <= n" in infer(parse(FOUND)).why("twice")


def combined(parts):
    forms = [
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} // 3 - -{})",
        "({} % 4 + {})",
        "min({}, {})",
        "max({}, {})",
    ]
    return st.builds(str.format, st.sampled_from([*forms, "({0} if {1} < a else b)"]), parts, parts)


FORMULAS = st.recursive(st.sampled_from(["a", "b", "0", "2", "7"]), combined, max_leaves=4)
CONDITIONS = st.builds(
    str.format,
    st.sampled_from(["{} <= {} < {}", "{} == {} or not {} > 3", "{} != {} and {} >= b"]),
    *[FORMULAS] * 3,
)


@given(CONDITIONS, st.integers(0, 9), st.integers(0, 9))
def test_an_assumption_means_what_it_does_in_python(text, a, b):
    sizes = {SYMBOLS["a"]: a, SYMBOLS["b"]: b}
    assert dims.holds(parse_condition(text, SYMBOLS), sizes) == eval(text, {"a": a, "b": b})


def test_an_odd_name_goes_in_quotes():
    assert parse_condition("'a + 1' == a + b", SYMBOLS) == dims.eq(
        SYMBOLS["a + 1"], SYMBOLS["a"] + SYMBOLS["b"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", "not a Python condition"),
        ("a + 1", "not a comparison"),
        ("c > 1", "no dim 'c'.*in quotes"),
        ("a / 2 == 1", "a / 2 is not made of"),
        ("a ** 99 > 1.5", "is not made of"),
        ("a % 0 == 1", "divides by 0"),
        ("print(a) > 1", "is not made of"),
        ("a > " + "-" * 9999 + "1", "up to 500 characters"),
        ("a\0", "cannot read"),
    ],
)
def test_what_is_no_condition_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_condition(text, SYMBOLS)
