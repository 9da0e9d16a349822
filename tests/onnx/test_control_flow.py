"""Functions, If, Loop, Scan, sequences and optionals: their formulas, and onnxruntime at every small size."""

from itertools import product

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper

from dimfuse import ModelError, ShapeError, UnsupportedError, compile, infer
from dimfuse.shapes import dims
from support.flow import assert_runs_alike
from support.onnx_models import parse, session
from support.sweeps import disagreements

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] end = {9223372036854775807}, bool yes = {1},
    float[3] triple = {1, 2, 3}, float limit = {0}>"""


def model(body):
    """A model from ``x: [n]`` and ``w: [m]`` to `y`, in which `n` and `m` are tensors too."""
    text = f"(float[n] x, float[m] w) => (float[] y) {CONSTANTS} {{ n = Size(x) m = Size(w) {body} }}"
    return parse(text, 18)


def branches(test, then, otherwise):
    return f"""{test} y = If(c) <then_branch = a () => (float[] r) {{ {then} }},
        else_branch = b () => (float[] r) {{ {otherwise} }}>"""


def loop(turn, *, call="n, yes, w", goes_on="Identity(on)", state="float[]", result="y"):
    """`turn` makes `r` out of the state `s` and the index `i`."""
    return f"""{result} = Loop({call}) <body = turn (int64 i, bool on, {state} s) => (bool more, {state} r)
        {{ {turn} more = {goes_on} }}>"""


def summary(report):
    conditions = [dims.to_text(x.condition) for x in (*report.constraints, *report.assumptions)]
    return "; ".join(
        [str(report["y"]).removeprefix("float32"), *conditions, *map(str, report.data_sizes.values())]
    )


LONG = "c = Greater(n, three)"
POSITIVE = "total = ReduceSum<keepdims = 0>(x) c = Greater(total, limit)"
JOIN = "r = Concat<axis = 0>(s, {})"
AS_VECTOR = "k = Unsqueeze(i, first)"
LISTED = "none = SequenceEmpty() " + loop(
    "r = SequenceInsert(s, w)", call="n, yes, none", state="seq(float[])", result="all"
)

FORMULAS = {
    "if on a size": (branches(LONG, "r = Identity(x)", "r = Identity(w)"), "[n if n >= 4 else m]"),
    "if whose branches agree": (branches("c = Equal(n, m)", "r = Neg(x)", "r = Neg(w)"), "[m]"),
    "if with a demand in one branch": (
        branches(LONG, "r = MatMul(w, triple)", "r = ReduceSum<keepdims = 0>(x)"),
        "[]; m == 3 or n <= 3",
    ),
    "if with a demand in both": (
        branches(POSITIVE, "r = MatMul(w, triple)", "r = MatMul(triple, w)"),
        "[]; m == 3",
    ),
    "if with a branch that cannot run": (
        branches(LONG, "r = MatMul(x, triple)", "r = ReduceSum<keepdims = 0>(x)"),
        "[]; n <= 3",
    ),
    "if that broadcasts in one branch": (
        branches(LONG, "r = Identity(x)", "r = Add(x, w)"),
        "[n if n >= 4 else (m if m != 1 else n)]; m == 1 or n == 1 or n >= 4 or m == n",
    ),
    "if on data": (
        branches(POSITIVE, "r = Identity(x)", "r = Concat<axis = 0>(x, w)"),
        "[if_0]; n <= if_0 <= m + n",
    ),
    "if that gives a size": (
        """c = Less(n, m) k = If(c) <then_branch = a () => (int64[1] r) { r = Shape(x) },
        else_branch = b () => (int64[1] r) { r = Shape(w) }> y = ConstantOfShape(k)""",
        "[min(m, n)]",
    ),
    "if with a count inside": (
        branches(LONG, "k = NonZero(x) r = Cast<to = 1>(k)", "r = Unsqueeze(w, first)"),
        "[1, if_0]; 0 <= if_0 <= max(m, n)",
    ),
    "loop that grows": (loop(JOIN.format("triple")), "[m + 3*n]"),
    "loop that grows by a size": (loop(JOIN.format("w")), "[m*n + m]"),
    "loop that grows ever faster": (
        loop(f"{AS_VECTOR} part = Slice(x, first, k) " + JOIN.format("part")),
        "[m + (n*n - n)//2]",
    ),
    "loop that shrinks": (loop("r = Slice(s, second, end)", call="n, yes, triple"), "[max(3 - n, 0)]"),
    "loop that shrinks a size": (loop("r = Slice(s, second, end)"), "[max(m - n, 0)]"),
    "loop that replaces": (loop("r = Identity(triple)"), "[m if n == 0 else 3]"),
    "loop that follows its index": (loop(f"{AS_VECTOR} r = ConstantOfShape(k)"), "[m if n == 0 else n - 1]"),
    "loop that doubles": (loop(JOIN.format("s")), "[loop_0]; 0 <= loop_0"),
    "loop that doubles three times": (loop(JOIN.format("s"), call="three, yes, w"), "[8*m]"),
    "loop that indexes": (loop("e = Gather(triple, i) r = Add(s, e)"), "[m]; n <= 3"),
    "loop that may not start": (
        f"{LONG} " + loop(JOIN.format("triple"), call="two, c, w"),
        "[m + 3*(2 if n >= 4 else 0)]",
    ),
    "loop whose demand needs a turn": (loop("e = MatMul(s, triple) r = Add(s, e)"), "[m]; n == 0 or m == 3"),
    "while loop on a counter": (
        loop("j = Add(i, one) " + JOIN.format("triple"), call='"", yes, w', goes_on="Less(j, n)"),
        "[m + 3*max(n, 1)]",
    ),
    "while loop on data": (
        loop(f"{POSITIVE} " + JOIN.format("triple"), goes_on="Identity(c)"),
        "[m + 3*turns_0]; min(n, 1) <= turns_0 <= n",
    ),
    "while loop on data with a demand": (
        loop(f"{POSITIVE} e = MatMul(s, triple) r = Add(s, e)", goes_on="Identity(c)"),
        "[m]; n == 0 or m == 3",
    ),
    "loop that broadcasts": (
        loop("r = Add(w, s)", call="m, yes, x"),
        "[n if m == 0 else (m if m != 1 else n)]; n == 1 or m == n or m <= 1",
    ),
    "loop that counts": (
        loop("r = Add(s, m)", call="n, yes, one", state="int64", result="count")
        + " k = Unsqueeze(count, first) y = ConstantOfShape(k)",
        "[m*n + 1]",
    ),
    "nested loops": (
        loop("""r = Loop(m, yes, s) <body = inner (int64 j, bool go, float[] t) => (bool again, float[] u)
            { u = Concat<axis = 0>(t, triple) again = Identity(go) }>"""),
        "[3*m*n + m]",
    ),
    "loop with a scan output": (
        """y = Loop(n, yes) <body = turn (int64 i, bool on) => (bool more, float[] r)
        { r = Neg(w) more = Identity(on) }>""",
        "[n, m]; n >= 1",
    ),
    "scan": (
        """last, y = Scan(w, x) <num_scan_inputs = 1, scan_output_axes = [1],
        body = turn (float[] s, float[] e) => (float[] r, float[] out) { r = Add(s, e) out = Neg(r) }>""",
        "[m, n]; n >= 1",
    ),
    "scan of two": (
        """y = Scan(x, w) <num_scan_inputs = 2,
        body = turn (float[] a, float[] b) => (float[] r) { r = Add(a, b) }>""",
        "[n]; m == n; n >= 1",
    ),
    "sequence from a loop": (LISTED + " y = ConcatFromSequence<axis = 0>(all)", "[m*n]; n >= 1"),
    "sequence stacked": (
        LISTED + " y = ConcatFromSequence<axis = 1, new_axis = 1>(all)",
        "[m, n]; n >= 1",
    ),
    "sequence edited": (
        """a = SequenceConstruct(x, w) b = SequenceInsert(a, triple, zero) c = SequenceErase(b, one)
        y = ConcatFromSequence<axis = 0>(c)""",
        "[m + 3]",
    ),
    "sequence indexed by a size": (
        "a = SequenceConstruct(w, triple) y = SequenceAt(a, n)",
        "[m if n == 0 else 3]; n <= 1",
    ),
    "sequence of parts": (
        """a = SplitToSequence(x, two) count = SequenceLength(a) k = Unsqueeze(count, first)
        y = ConstantOfShape(k)""",
        "[(n + 1)//2]",
    ),
    "sequence of listed parts": (
        """j = Concat<axis = 0>(x, w) p = Shape(x) q = Shape(w) sizes = Concat<axis = 0>(q, p)
        a = SplitToSequence(j, sizes) y = SequenceAt(a, zero)""",
        "[m]",
    ),
    "sequence mapped": (
        """a = SequenceConstruct(x, triple) b = SequenceMap(a, w)
        <body = f (float[] e, float[] v) => (float[] r)
        { r = Concat<axis = 0>(e, v) }> y = ConcatFromSequence<axis = 0>(b)""",
        "[2*m + n + 3]",
    ),
    "sequence of any length mapped": (
        """a = SplitToSequence(x) b = SequenceMap(a, w) <body = f (float[] e, float[] v) => (float[] r)
        { r = Concat<axis = 0>(e, v) }> y = ConcatFromSequence<axis = 0>(b)""",
        "[m*n + n]; n >= 1",
    ),
    "optional that is there": (
        branches("o = Optional(x) c = OptionalHasElement(o)", "r = OptionalGetElement(o)", "r = Identity(w)"),
        "[n]",
    ),
    "optional that may be empty": (
        f"""{LONG} o = If(c) <then_branch = a () => (optional(float[]) r) {{ r = Optional(w) }},
        else_branch = b () => (optional(float[]) r) {{ r = Optional<type = float[]>() }}>
        y = OptionalGetElement(o)""",
        "[m]; n >= 4",
    ),
}


@pytest.mark.parametrize(("body", "expected"), FORMULAS.values(), ids=FORMULAS)
def test_formulas_and_constraints(body, expected):
    report = infer(model(body))
    assert summary(report) == expected
    found, ran, _ = disagreements(report, [{"n": n, "m": m} for n, m in product(range(7), range(1, 5))])
    assert not found
    assert ran


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (branches(LONG, "r = Identity(x)", "r = Unsqueeze(x, first)"), "If 'y': the rank"),
        (branches(LONG, "r = Identity(x)", "r = custom.Odd(x)"), "Odd 'r'"),
        (loop("r = Unsqueeze(s, first)"), "Loop 'y': the rank"),
        (loop("r = custom.Odd(s)"), "Odd 'r'"),
    ],
)
def test_what_a_body_leaves_unknown_stays_unknown(body, reason):
    assert reason in infer(model(body)).unknown["y"]


@pytest.mark.parametrize(
    ("index", "is_partial"), [("Mod(i, three)", True), ("Mul(i, i)", True), ("Mul(i, two)", False)]
)
def test_a_demand_that_is_not_linear_in_the_turn_says_that_it_is_partial(index, is_partial):
    report = infer(model(loop(f"k = {index} e = Gather(w, k) r = Add(s, e)")))
    assert {"only the first and the last turn" in x.reason for x in report.constraints} == {is_partial}


def test_an_unknown_condition_costs_no_shape():
    report = infer(model(branches("c = custom.Odd(x)", "r = Neg(w)", "r = Abs(w)")))
    assert (summary(report), list(report.unknown)) == ("[m]", ["c"])


def test_a_demand_of_a_branch_on_data_is_no_constraint_on_the_sizes():
    report = infer(model(branches(POSITIVE, "r = MatMul(w, triple)", "r = ReduceSum<keepdims = 0>(w)")))
    assert not report.constraints
    assert [str(x) for x in report.data_constraints] == ["branch_0 == 0 or m == 3, from MatMul 'r'"]


def test_a_body_may_read_what_a_later_node_defines():
    report = infer(model(branches(LONG, "r = Neg(late)", "r = Abs(late)") + " late = Concat<axis = 0>(x, w)"))
    assert summary(report) == "[m + n]"


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (branches(LONG, "r = Neg(nothing)", "r = Neg(x)"), ModelError, "reads 'nothing'"),
        (branches(LONG, "r = Neg(y)", "r = Neg(x)"), ModelError, "cycle"),
        (branches(LONG, "r = Neg(n)", "r = Neg(x)"), ShapeError, "one type, got int64 and float32"),
        (loop("r = Neg(s)", call="n, yes"), ModelError, "a subgraph with 2 inputs"),
        ("a = SequenceConstruct(x) y = Relu(a)", ModelError, r"cannot take sequence\(1, float32\[n\]\)"),
        ("a = SequenceConstruct(x) y = SequenceAt(a, two)", ShapeError, "position 2 must lie in"),
        ("a = SequenceConstruct(x) y = SequenceInsert(a, n)", ShapeError, "cannot hold int64"),
        ("o = Optional<type = float[]>() y = OptionalGetElement(o)", ShapeError, "must not be empty"),
    ],
)
def test_faults_are_named(body, error, message):
    with pytest.raises(error, match=message):
        infer(model(body))


def test_containers_as_inputs_have_bounded_symbols():
    report = infer(
        parse("""(seq(float[k, 4]) a, optional(float[3]) o) => (float[] y, float[] z, bool has)
        <int64 i = {0}> { y = SequenceAt(a, i) z = OptionalGetElement(o) has = OptionalHasElement(o) }""")
    )
    assert [str(report[name]) for name in "aoyz"] == [
        "sequence(length_0, float32[?, 4])",
        "optional(float32[3])",
        "float32[item_0, 4]",
        "float32[3]",
    ]
    assert not report.constraints


def test_maps():
    nodes = [
        helper.make_node("DictVectorizer", ["d"], ["v"], domain="ai.onnx.ml", int64_vocabulary=[4, 5, 6]),
        helper.make_node("CastMap", ["d"], ["c"], domain="ai.onnx.ml", map_form="SPARSE", max_map=7),
        helper.make_node("ZipMap", ["x"], ["z"], domain="ai.onnx.ml", classlabels_strings=["a", "b"]),
    ]
    table = helper.make_map_type_proto(
        TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    )
    inputs = [
        helper.make_value_info("d", table),
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", "k"]),
    ]
    graph = helper.make_graph(nodes, "maps", inputs, list(map(helper.make_empty_tensor_value_info, "vcz")))
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)], ir_version=10)
    report = infer(proto)
    assert list(map(str, report.outputs.values())) == [
        "float32[1, 3]",
        "float32[1, 7]",
        "sequence(n, map(string, float32))",
    ]
    assert [dims.to_text(x.condition) for x in report.constraints] == ["k == 2"]
    v, c, z = session(proto).run(None, {"d": {4: 1.0}, "x": np.ones((5, 2), np.float32)})
    assert (v.shape, c.shape, len(z)) == ((1, 3), (1, 7), 5)


def with_functions(body, *functions):
    header = '<domain: "custom", opset_import: ["": 20, "custom": 1]>'
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20, "custom": 1]>'
        + f"model (float[n, 3] x) => (float[] y) {{ {body} }}"
        + "".join(header + function for function in functions)
    )


JOINED = "Join <axis: int = 1> (a, b) => (r) { r = Concat<axis: int = @axis>(a, b) }"
TWICE = "Twice <along> (a) => (r) { r = custom.Join<axis: int = @along>(a, a) }"


def test_functions_get_their_attributes_and_compile():
    proto = with_functions(
        "a = custom.Twice<along = 0>(x) b = custom.Twice<along = 1>(x) y = custom.Join(a, a)", JOINED, TWICE
    )
    report, x = infer(proto), np.arange(6, dtype=np.float32).reshape(2, 3)
    assert [str(report[name]) for name in "aby"] == ["float32[2*n, 3]", "float32[n, 6]", "float32[2*n, 6]"]
    np.testing.assert_array_equal(compile(proto, "cpu")(x=x)["y"], np.tile(x, (2, 2)))


def test_a_constraint_inside_a_function_names_the_call():
    report = infer(with_functions("t = Transpose(x) [call] y = custom.Join(x, t)", JOINED))
    assert list(map(str, report.constraints)) == ["n == 3, from Concat 'r' (in Join 'call')"]


def test_what_is_settled_before_the_model_runs_compiles():
    body = "c = Less(n, zero) " + branches(
        "", "r = Neg(x)", "a = SequenceConstruct(x, w) r = ConcatFromSequence<axis = 0>(a)"
    )
    x, w = np.ones(2, np.float32), np.zeros(1, np.float32)
    assert compile(model(body), "cpu")(x=x, w=w)["y"].tolist() == [1, 1, 0]


def feeds_at(n, m, sign=1):
    return {"x": sign * np.arange(1, n + 1, dtype=np.float32), "w": np.arange(2, m + 2, dtype=np.float32)}


@pytest.mark.parametrize("name", [name for name in FORMULAS if name != "optional that may be empty"])
def test_results_and_refusals_are_those_of_onnxruntime(name):
    least = int("scan" in name)  # onnxruntime crashes on an empty scan.
    calls = [feeds_at(*sizes) for sizes in product(range(least, 6), range(least, 4), (1, -1))]
    assert_runs_alike(model(FORMULAS[name][0]), "cpu", calls)


@pytest.mark.parametrize("name", ["if on data", "while loop on data", "scan", "sequence stacked"])
def test_flow_in_kernels(name, kernel_device):
    assert_runs_alike(model(FORMULAS[name][0]), kernel_device, [feeds_at(11, 3), feeds_at(11, 3, -1)])


@pytest.mark.parametrize(("name", "shape"), [("loop with a scan output", (0, 3)), ("scan", (3, 0))])
def test_a_scan_output_of_no_turns_keeps_its_other_dims(name, shape, device):
    assert compile(model(FORMULAS[name][0]), device)(**feeds_at(0, 3))["y"].shape == shape


def test_an_optional_cannot_pass_through_a_branch_that_is_settled_as_it_runs():
    with pytest.raises(UnsupportedError, match="If 'o': only tensors and sequences"):
        compile(model(FORMULAS["optional that may be empty"][0]), "cpu")
