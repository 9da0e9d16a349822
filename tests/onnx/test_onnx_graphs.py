"""Models as people have them: partial support, odd names, external data, and damage."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from dimfuse import InputError, ModelError, ShapeError, UnsupportedError, compile, infer
from dimfuse._cli.encoder import encoder, encoder_inputs
from support.onnx_models import parse, session

PARTIAL = """(float[n, 4] x) => (float[] known, float[] lost) {
    [first] odd = custom.Odd(x)
    later = Relu(odd)
    lost = custom.Other(later, x)
    known = Concat<axis = 0>(x, x)
}"""


def shapes(report):
    return {name: tensor["shape"] for name, tensor in report.to_json()["values"].items()}


def conditions(report, kind):
    return [entry["expr"] for entry in report.to_json()[kind]]


def test_an_unsupported_op_costs_only_its_dependants():
    report = infer(parse(PARTIAL))
    assert shapes(report) == {"odd": None, "later": None, "lost": None, "known": ["2*n", 4]}
    (reason,) = set(report.unknown.values())
    assert reason.startswith(
        "Odd 'first': this op of custom is not supported; define it with dimfuse.custom_op"
    )
    assert "3 tensors  Odd 'first'" in report.table()


def test_compile_refuses_an_unsupported_op_unless_no_output_needs_it():
    with pytest.raises(UnsupportedError, match=r"Odd 'first'.*custom.Odd, custom.Other"):
        compile(parse(PARTIAL), "cpu")
    model = compile(parse(PARTIAL.replace(", float[] lost", "")), "cpu")
    assert model(x=np.ones((1, 4), np.float32))["known"].shape == (2, 4)


@pytest.mark.parametrize(
    ("text", "opset", "reason"),
    [
        (
            "(float[n] x, int64[1] a) => (float[] y) { y = Squeeze(x, a) }",
            20,
            "not known before the model runs",
        ),
        ("(float[n, m] x) => (float[] y) { y = Squeeze(x) }", 20, "depends on whether n == 1"),
        ("(float[] x) => (float[] y) { y = Relu(x) }", 20, "no declared rank"),
        ("(float[n] x) => (float[] y) { y = Relu<slope = 2>(x) }", 20, "attribute 'slope'"),
        ("(float[n] x) => (float[] y) { y = Add(x, x) }", 6, "opset 6"),
        ("(float[n] x) => (float[] y) { y = Relu(x) }", 9999, "only up to opset"),
        ("(float[n] x) => (float[] y) { y = Gelu(x) }", 17, "not part of opset 17"),
    ],
)
def test_what_cannot_be_known_is_not_guessed(text, opset, reason):
    report = infer(parse(text, opset))
    assert report["y"].shape is None
    assert reason in report["y"].why_unknown


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z) z = Relu(y)", "cycle"),
        ("y = Relu(z)", "reads 'z', which nothing defines"),
        ("y = Relu(x) y = Relu(x)", "defined already"),
        ("z = Relu(x)", "nothing defines the output 'y'"),
        ("y = Add(x)", "cannot have 1 inputs"),
        ("y = Concat(x, x)", "lacks its attribute 'axis'"),
        ("y = Softmax<axis = 1.5>(x)", "wrong type"),
        ("y = Not(x)", r"cannot take float32\[n\]"),
        ("y = Cast<to = 99>(x)", "unknown element type 99"),
        ("y = other.Op(x)", "does not import"),
    ],
)
def test_a_malformed_graph_is_refused(body, message):
    with pytest.raises(ModelError, match=message):
        infer(parse(f"(float[n] x) => (float[] y) {{ {body} }}"))


def test_an_opset_far_below_zero_has_no_ops():
    model = parse("(float[n] x) => (float[] y) { y = Identity(x) }")
    model.opset_import[0].version = -(2**63)
    assert "not part of opset" in infer(model).unknown["y"]


def test_a_branch_whose_output_has_no_name_is_refused():
    model = parse("""(bool c, float[n] x) => (float[] y) {
        y = If(c) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Abs(x) }> }""")
    model.graph.node[0].attribute[0].g.output[0].name = ""
    with pytest.raises(ModelError, match="an output has no name"):
        infer(model)


def test_a_contradiction_says_what_is_only_assumed():
    text = """(float[n] x) => (float[] y) <int64[1] four = {4}, int64[1] zero = {0}, int64[1] rest = {-1}> {
        size = Shape(x) rows = Div(size, four) shape = Concat<axis = 0>(rows, rest)
        [fold] z = Reshape(x, shape)
        y = Squeeze(x, zero) }"""
    with pytest.raises(ShapeError, match="n >= 4 is assumed by Reshape 'fold'"):
        infer(parse(text))


def test_a_contradiction_names_an_assumption_that_replaced_its_symbol():
    text = """(float[n] x) => (float[] y) <int64[1] one = {1}, int64[1] rest = {-1}> {
        size = Shape(x) rows = Sub(one, size) shape = Concat<axis = 0>(rows, rest)
        [fold] z = Reshape(x, shape)
        y = Squeeze(z, rest) }"""
    with pytest.raises(ShapeError, match="n == 0 is assumed by Reshape 'fold'"):
        infer(parse(text))


def test_a_contradiction_names_both_nodes():
    text = """(float[n, k] x, float[3, 2] a, float[4, 2] b) => (float[] y) {
        [first] z = MatMul(x, a)
        [second] y = MatMul(x, b)
    }"""
    with pytest.raises(ShapeError, match=r"(?s)MatMul 'second'.*k == 3 comes from MatMul 'first'"):
        infer(parse(text))


def test_a_contradiction_says_where_both_dims_came_from():
    text = """(float[n, 4] x) => (float[] y) <int64[2] rows = {-1, 2}> {
        [split] a = Reshape(x, rows)
        b = Relu(a)
        c = Neg(x)
        [sum] y = Add(b, c)
    }"""
    with pytest.raises(ShapeError) as error:
        infer(parse(text))
    assert str(error.value).splitlines() == [
        "Add 'sum': axis 1 must broadcast between 2 and 4",
        "  2 is axis 1 of 'b', and before that an element of 'rows', a constant",
        "  4 is axis 1 of 'c', and before that axis 1 of 'x', an input",
    ]


def test_unsorted_nodes_and_false_value_info_do_no_harm():
    model = parse("(float[n] x) => (float[7] y) <float[1, 2] z> { y = Concat<axis = 0>(z, x) z = Relu(x) }")
    report = infer(model)
    assert shapes(report) == {"z": ["n"], "y": ["2*n"]}
    written = report.to_onnx().graph
    assert [helper.printable_value_info(x) for x in (*written.value_info, *written.output)] == [
        "%z[FLOAT, n]",
        "%y[FLOAT, 2*n]",
    ]


def test_writing_shapes_changes_nothing_else():
    model = encoder()
    written = infer(model).to_onnx()
    assert model == encoder()
    onnx.checker.check_model(written, full_check=True)
    assert session(written).run(None, encoder_inputs(2, 3))[0].shape == (2, 3, 64)
    del written.graph.value_info[:]
    written.graph.output[0].CopyFrom(model.graph.output[0])
    assert written == model


def test_an_initializer_that_is_listed_as_an_input_is_a_constant():
    model = parse("(float[n, 6] x, int64[2] s) => (float[] y) <int64[2] s = {-1, 3}> { y = Reshape(x, s) }")
    report = infer(model)
    assert (list(report.inputs), shapes(report)["y"]) == (["x"], ["2*n", 3])


def test_unnamed_dims_differ_from_each_other_and_from_named_ones():
    model = parse('(float[-1, ?, "?", "?", "3", x_dim0] x) => (float[] y) { y = Relu(x) }')
    assert list(infer(model).dims) == ["x_dim0_", "x_dim1", "x_dim2", "x_dim3", "x_dim4", "x_dim0"]
    assert compile(model, "cpu")(x=np.ones((1, 2, 3, 4, 5, 6), np.float32))["y"].shape == (1, 2, 3, 4, 5, 6)


def test_a_dim_name_is_never_arithmetic():
    model = parse('(float[past] a, float["past + 1"] b) => (float[] y) { y = Concat<axis = 0>(b, b) }')
    assert shapes(infer(model))["y"] == ["2*(past + 1)"]
    assert compile(model, "cpu")(a=np.ones(2, np.float32), b=np.ones(9, np.float32))["y"].shape == (18,)


def test_a_computed_zero_in_reshape_is_an_assumption_and_not_a_constraint():
    text = """(float[a, b] x) => (float[] y) {{
        turned = Transpose(x)
        shape = Shape(turned)
        y = Reshape<allowzero = {}>(x, shape)
    }}"""
    report = infer(parse(text.format(0)))
    assert (conditions(report, "assumptions"), conditions(report, "constraints")) == (
        ["b >= 1", "a >= 1"],
        [],
    )
    with pytest.raises(InputError, match="Reshape 'y' assumes b >= 1, but b = 0"):
        compile(parse(text.format(0)), "cpu")(x=np.ones((2, 0), np.float32))
    assert not infer(parse(text.format(1))).assumptions


def test_only_the_tightest_of_several_limits_is_reported():
    text = """(float[n] x, float[9] long, float[5] short) => (float[] y) <int64 zero = {0}, int64 one = {1}> {
        size = Size(x)
        positions = Range(zero, size, one)
        z = Gather(long, positions)
        y = Gather(short, positions)
    }"""
    assert conditions(infer(parse(text)), "constraints") == ["n <= 5"]


@pytest.fixture
def external(tmp_path):
    """A model whose weight and whose target shape lie in another file."""
    model = parse("(float[n, 10] x) => (float[] y) { z = MatMul(x, w) y = Reshape(z, s) }")
    arrays = {"w": np.eye(10, dtype=np.float32), "s": np.array([-1, 5])}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def test_external_data_is_read_from_beside_the_model(external):
    x = np.arange(10, dtype=np.float32)[None]
    assert shapes(infer(external))["y"] == ["2*n", 5]
    np.testing.assert_array_equal(compile(external, "cpu")(x=x)["y"], x.reshape(2, 5))


def test_a_download_cache_of_links_works(external, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "data"):
        (tmp_path / "snapshot" / name).symlink_to(external.with_name(name))
    assert not infer(tmp_path / "snapshot" / "model.onnx").unknown


@pytest.mark.parametrize("fault", ["missing", "cut short"])
def test_absent_data_costs_only_what_needs_it(external, fault):
    data = external.with_name("data")
    data.unlink() if fault == "missing" else data.write_bytes(b"0" * 8)
    report = infer(external)
    assert shapes(report)["z"] == ["n", 10]
    assert f"tensor 's' is stored in 'data', which is {fault}" in report.unknown["y"]


def test_a_model_without_its_weights_says_so_when_called(external):
    model = onnx.load(external, load_external_data=False)
    model.graph.output[0].name = "z"
    with pytest.raises(ModelError, match=r"without its weights: tensor 'w' .* pass the model's path"):
        compile(model, "cpu")(x=np.ones((1, 10), np.float32))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_data_outside_the_models_folder_is_refused(external, tmp_path, way):
    outside = external.with_name("data").rename(tmp_path / "outside")
    external.with_name("link").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    location = {"relative": "../outside", "absolute": str(outside), "link": "link"}[way]
    model.graph.initializer[0].external_data[0].value = location
    external.write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside the model's folder"):
        infer(external)


def test_a_damaged_tensor_is_named():
    model = parse("(float[n] x) => (float[] y) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[3], raw_data=b"12345")
    with pytest.raises(ModelError, match="tensor 'w' is damaged"):
        infer(model)


def test_calls_that_do_not_fit_are_refused():
    model, inputs = compile(encoder(), "cpu"), encoder_inputs(2, 3)
    ids = inputs["input_ids"]
    for wrong, message in [
        ({"input_ids": ids, "mask": ids}, "'attention_mask' is missing and 'mask' is not one of them"),
        ({**inputs, "input_ids": ids.astype(np.int32)}, r"must be int64\[batch, seq\], got int32\[2, 3\]"),
        (
            {**inputs, "input_ids": ids[:1]},
            "axis 0 of input 'attention_mask' must be batch, got 2; batch = 1",
        ),
        ({**inputs, "input_ids": ids + 1000}, "Gather 'word_embedding': index .* is out of range"),
    ]:
        with pytest.raises(InputError, match=message):
            model(**wrong)
    with pytest.raises(InputError, match="by name"):
        model(ids, ids)


def test_open_dims_get_sizes_that_the_model_accepts():
    text = """(float[a] x, float[b] y, float[c] z) => (float[] sum) <int64[2] rows = {-1, 7}> {
        grid = Reshape(x, rows)
        joined = Concat<axis = 0>(x, y)
        sum = MatMul(joined, z)
    }"""
    model = compile(parse(text), "cpu")
    assert model.sizes() == {"a": 63, "b": 64, "c": 127}
    assert model.sizes(c=10) == {"a": 7, "b": 3, "c": 10}
    with pytest.raises(InputError, match="no dim 'd'"):
        model.sizes(d=1)
