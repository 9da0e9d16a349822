"""Models that are past the limits are refused quickly, and long ones take linear time."""

import time

import onnx.parser
import pytest
from onnx import TensorProto, helper

from dimfuse import ModelError, infer
from dimfuse.shapes.from_onnx.blocks import MAX_NESTING
from support.onnx_models import parse

QUICKLY = 10  # Seconds of CPU. Without the limits, each of these takes hours.


@pytest.fixture(autouse=True)
def _within_seconds():
    start = time.process_time()
    yield
    assert time.process_time() - start < QUICKLY


def calling(*bodies):
    """Function `k` has body `k`, and the model calls the first."""
    header = '<domain: "custom", opset_import: ["": 20, "custom": 1]>'
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20, "custom": 1]>'
        + "m (float[n] x) => (float[] y) { y = custom.F0(x) }"
        + "".join(f"{header} F{k} (a) => (r) {{ {body} }}" for k, body in enumerate(bodies))
    )


def test_functions_that_expand_without_end():
    with pytest.raises(ModelError, match="calls a function that calls itself"):
        infer(calling("r = custom.F1(a)", "r = custom.F0(a)"))
    doubling = [f"b = custom.F{k + 1}(a) r = custom.F{k + 1}(b)" for k in range(40)]
    with pytest.raises(ModelError, match="more than 2000000 nodes"):
        infer(calling(*doubling, "r = Neg(a)"))


def test_functions_nest_up_to_the_limit():
    def nested(depth):
        return calling(*(f"r = custom.F{k + 1}(a)" for k in range(depth - 1)), "r = Neg(a)")

    assert str(infer(nested(MAX_NESTING))["y"]) == "float32[n]"
    with pytest.raises(ModelError, match=f"more than {MAX_NESTING} levels"):
        infer(nested(2000))


def test_loops_whose_translations_multiply_stay_unknown():
    text = "r0 = Concat<axis = 0>(s0, s0)"
    for k in range(14):
        text = f"""r{k + 1} = Loop(n, yes, s{k + 1}) <body = turn (int64 i{k}, bool on{k}, float[] s{k})
            => (bool more{k}, float[] r{k}) {{ {text} more{k} = Identity(on{k}) }}>"""
    report = infer(parse(f"(float[k] s14) => (float[] r14) <bool yes = {{1}}> {{ n = Size(s14) {text} }}"))
    assert "nested too deeply" in report.unknown["r14"]


def chain(step, count, inputs="float[n] x0, float[m] w"):
    """`step` makes ``x{b}`` of ``x{a}``, and may have names of its own that end in ``{a}``."""
    constants = "<int64[1] first = {0}, int64[1] second = {1}, int64[1] flat = {-1}, int64[1] three = {3}>"
    body = " ".join(step.format(a=k, b=k + 1) for k in range(count))
    return parse(f"({inputs}) => (float[] x{count}) {constants} {{ {body} }}")


@pytest.mark.parametrize(
    "step",
    [
        "j{a} = Concat<axis = 0>(x{a}, w) s{a} = Shape(j{a}) x{b} = Tile(j{a}, s{a})",
        "s{a} = Shape(x{a}) x{b} = Tile(x{a}, s{a})",
        """s{a} = Shape(x{a}) t{a} = Shape(w) d{a} = Add(t{a}, second) p{a} = Mul(s{a}, three)
        q{a} = Div(p{a}, d{a})
        r{a} = Add(q{a}, s{a}) x{b} = ConstantOfShape(r{a})""",
    ],
    ids=["terms", "degree", "nesting"],
)
def test_a_formula_that_grows_without_end_stays_unknown(step):
    assert "the formula for a size is too large" in infer(chain(step, 100)).unknown["x100"]


def test_a_long_chain_in_reverse_order():
    nodes = [helper.make_node("Neg", [str(k)], [str(k + 1)]) for k in reversed(range(20_000))]
    x = helper.make_tensor_value_info("0", TensorProto.FLOAT, ["n"])
    graph = helper.make_graph(nodes, "chain", [x], [helper.make_empty_tensor_value_info("20000")])
    assert str(infer(helper.make_model(graph))["20000"]) == "float32[n]"


def test_many_sizes_that_depend_on_data():
    report = infer(chain("k{a} = NonZero(x{a}) x{b} = Neg(x{a})", 2000))
    assert len(report.data_sizes) == 2000
