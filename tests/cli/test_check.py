"""`dimfuse check` agrees with true reports, and catches each kind of false one."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import DimfuseError, infer
from dimfuse._check import run_check
from dimfuse._check.probing import probed
from dimfuse._check.runner import RefusalError, Runner
from dimfuse._check.verdicts import judged
from dimfuse._cli.encoder import encoder, encoder_inputs
from dimfuse._report.conditions import parse_condition
from dimfuse.shapes import dims, search
from dimfuse.shapes.from_onnx import load
from dimfuse.shapes.search import find_sizes
from support.onnx_models import parse

ort = pytest.importorskip("onnxruntime")

FOUND = """(float[n] x) => (int64[] twice) <float zero = {0}> {
    positive = Greater(x, zero)
    places = NonZero(positive)
    twice = Concat<axis = 1>(places, places)
}"""


def test_it_finds_sizes_on_both_sides_of_a_constraint(dimfuse):
    status, out, err = dimfuse("check model.onnx")
    assert (status, err) == (0, "")
    assert re.search(r"seq=128 +all \d+ shapes agree", out)
    assert re.search(r"seq=129 +both refuse: seq <= 128", out)
    assert "No difference" in out


def test_sizes_that_both_refuse_are_no_difference(dimfuse):
    status, out, _ = dimfuse("check model.onnx --dim seq=200")
    assert (status, "both refuse" in out, "agree" in out) == (0, True, False)
    assert out.splitlines()[-1].startswith("No shapes were compared, only refusals")


def test_missing_weights_are_made_up(dimfuse):
    onnx.save(encoder(), "split.onnx", save_as_external_data=True, location="data")
    assert "random" not in dimfuse("check split.onnx --dim seq=3 --dim batch=2")[1]
    Path("data").unlink()
    status, out, _ = dimfuse("check split.onnx --dim seq=3 --dim batch=2")
    assert (status, "Using random values" in out, "shapes compared in 1 run" in out) == (0, True, True)


def test_values_that_cannot_be_made_up_can_be_given(dimfuse):
    onnx.save(
        parse("(float[2, 6] x, int64[2] s) => (float[] y) { y = Reshape<allowzero = 1>(x, s) }"), "free.onnx"
    )
    status, out, err = dimfuse("check free.onnx")
    assert (status, "no verdict" in out, "--inputs" in err) == (1, True, True)
    np.savez("shape.npz", s=np.array([3, 4]))
    assert dimfuse("check free.onnx --inputs shape.npz")[0] == 0


@pytest.mark.parametrize(
    "text",
    [
        FOUND,
        "(bfloat16[n] x, string[n] s) => (float[] y) { y = Cast<to = 1>(x) t = Identity(s) }",
        "(float[n] x) => (float[7] y) <float[1, 2] z> { y = Concat<axis = 0>(z, x) z = Relu(x) }",
        """(float[n, 3] x, seq(float[k, 3]) given) => (float[] y) {
            rows = SplitToSequence(x) held = Optional(x) more = SequenceInsert(given, x)
            y = ConcatFromSequence<axis = 0>(more)
        }""",
    ],
    ids=["data", "types", "untidy", "containers"],
)
def test_true_reports_pass(text, capsys):
    report = infer(parse(text))
    run_check(report, {}, {})
    assert not report.unknown
    assert "No difference" in capsys.readouterr().out


def with_shape(name, change):
    def falsify(report):
        report._tensors[name] = replace(report[name], shape=change(*report[name].shape))

    return falsify


def with_limit(limit):
    def falsify(report):
        limited = replace(report.constraints[0], condition=dims.le(report.dims["seq"], limit))
        report.constraints = (limited,)

    return falsify


def with_bound(report):
    report.data_sizes = {name: replace(x, high=dims.ONE) for name, x in report.data_sizes.items()}


@pytest.mark.parametrize(
    ("model", "falsify", "message"),
    [
        (encoder(), with_shape("hidden", lambda b, s, d: (s, b, d)), "'hidden' is inferred as"),
        (
            encoder(),
            with_shape("hidden", lambda b, s, d: (b, dims.minimum(s, 127), d)),
            "128 in the place of",
        ),
        (encoder(), with_shape("hidden", lambda b, s, d: (b, s)), "but onnxruntime has [2, 3, 64]"),
        (encoder(), with_limit(127), "onnxruntime accepts these sizes, which break seq <= 127"),
        (encoder(), with_limit(129), "the constraints hold, but onnxruntime refuses"),
        (parse(FOUND), with_shape("twice", lambda one, n: (one, dims.add(n, 2))), "'twice' is inferred as"),
        (parse(FOUND), with_bound, "the run breaks 0 <= nonzero_0 <= 1"),
    ],
    ids=["symbols", "edge", "rank", "too strict", "too lax", "data", "bound"],
)
def test_false_reports_fail(model, falsify, message, capsys):
    report = infer(model)
    falsify(report)
    with pytest.raises(DimfuseError, match="onnxruntime differs"):
        run_check(report, {}, {})
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("z = Relu(x) y = custom.Odd(z)", "onnxruntime cannot load"),
        ("y = custom.Odd(x)", "no shape to compare"),
    ],
)
def test_a_model_that_cannot_be_compared_gets_one_line(dimfuse, nodes, message):
    onnx.save(parse(f"(float[n] x) => (float[] y) {{ {nodes} }}"), "odd.onnx")
    status, out, err = dimfuse("check odd.onnx")
    assert (status, out, err.count("\n"), message in err) == (1, "", 1, True)


def test_a_branch_that_joins_an_empty_tensor_is_no_difference(capsys):
    """onnxruntime does not compare the other dims of an empty operand."""
    model = parse("""(float[n, 1] x) => (float[] y) <int64[1] zero = {0}, int64[1] four = {4}> {
        none = Slice(x, zero, zero) rows = Shape<end = 1>(x) many = Greater(rows, four)
        y = If(many) <
            then_branch = a () => (float[] joined) { joined = Concat<axis = 1>(none, x) },
            else_branch = b () => (float[] same) { same = Identity(x) }>
    }""")
    run_check(infer(model), {}, {})
    assert "accepts an empty tensor that breaks n <= 4" in capsys.readouterr().out


@pytest.mark.parametrize(("version", "is_excused"), [("1.31.1", True), ("1.32.0", False)])
def test_only_an_old_onnxruntime_may_differ_on_empty_tensors(version, is_excused, tmp_path, monkeypatch):
    model = parse("(float[n, 4] x) => (float[] y) <int64[1] last = {-1}> { y = ReduceMean(x, last) }")
    report = infer(model)
    with closing(Runner(probed(load(model), ["y"], [], tmp_path))) as runner:
        runner.version, real = version, runner.shapes
        monkeypatch.setattr(runner, "shapes", lambda feeds: real(feeds) | {"y": feeds["x"].shape})
        empty, filled = (judged(runner, report, {report.dims["n"]: n}, {}) for n in (0, 2))
    assert filled.differences
    assert empty.summary.startswith(f"no verdict: onnxruntime {version}" if is_excused else "DIFFERS")


def test_the_death_of_onnxruntime_costs_one_run(tmp_path):
    runner = Runner(probed(load(encoder()), ["hidden"], [], tmp_path))
    runner._process.kill()
    with pytest.raises(RefusalError, match="died"):
        runner.shapes(encoder_inputs(2, 3))
    assert runner.shapes(encoder_inputs(2, 3)) == {"hidden": (2, 3, 64)}
    runner.close()


def test_what_onnxruntime_optimises_and_quantises_passes(dimfuse):
    """At its highest level it may store channels in blocks, with ops of a domain of their own."""
    quantization = pytest.importorskip("onnxruntime.quantization")
    model = parse("""(float[n, 3, h, w] x) => (float[?, ?] y) <float[4] scales = {1, 1, 2, 2}> {
        a = Conv<strides = [2, 2]>(x, first) b = Relu(a) c = MaxPool<kernel_shape = [2, 2]>(b)
        d = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(c, "", scales)
        e = Conv(d, second) f = AveragePool<kernel_shape = [2, 2]>(e) g = GlobalAveragePool(f) y = Flatten(g)
    }""")
    for name, shape in {"first": (32, 3, 3, 3), "second": (20, 32, 1, 1)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    onnx.save(model, "conv.onnx")
    quantization.quantize_dynamic("model.onnx", "int8.onnx", extra_options={"DefaultTensorType": 1})
    for name in ("conv.onnx", "int8.onnx"):
        options = ort.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = "optimised.onnx", 4
        ort.InferenceSession(name, options)
        assert any(node.domain.startswith("com.microsoft") for node in onnx.load("optimised.onnx").graph.node)
        status, out, _ = dimfuse("check optimised.onnx")
        assert (status, "unknown" in out) == (0, False), out


@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(0, 600), st.integers(0, 50))
def test_the_search_for_sizes_meets_every_condition(divisor, least, wanted):
    symbols = {name: dims.symbol(name) for name in "abc"}
    texts = [f"a % {divisor} == 0", f"a >= {least}", "c == a + 2*b", "b != a"]
    sizes = find_sizes(
        [parse_condition(x, symbols) for x in texts], {}, dict.fromkeys(symbols.values(), wanted)
    )
    a, b, c = sizes.values()
    assert (a % divisor, a >= least, c, b != a) == (0, True, a + 2 * b, True)
    assert abs(a - max(least, wanted)) < divisor


@pytest.mark.parametrize(
    "texts",
    [
        ["c == 0 or a*b == 4*min(b, c) + 12", "c >= 1", "a >= 17", "b >= 2"],
        ["(b*b*b) % 4 == 0", "b <= 2 or b == (b + 1)//2", "b >= 1", "(c*a*(b//2)) % (3*c) == 1", "c >= 2"],
    ],
)
def test_a_hopeless_search_stops_after_a_fixed_amount_of_work(texts, monkeypatch):
    symbols, efforts, choices = {name: dims.symbol(name) for name in "abc"}, [], search._choices
    monkeypatch.setattr(search, "_choices", lambda *given: efforts.append(given[-1]) or choices(*given))
    conditions = [parse_condition(x, symbols) for x in texts]
    assert find_sizes(conditions, {}, dict.fromkeys(symbols.values(), 64), patience=40) is None
    assert efforts[-1].work <= 2 * 40 * search._WORK_PER_DEAD_END


def test_a_search_does_not_vary_a_dim_that_cannot_help(monkeypatch):
    batch, side = dims.symbol("batch"), dims.symbol("side")
    tried, choices = [], search._choices
    monkeypatch.setattr(search, "_choices", lambda *given: tried.append(given[1]) or choices(*given))
    assert find_sizes([dims.ge(side, 1), dims.eq(side, 0)], {}, {batch: 2, side: 3}) is None
    assert tried == [batch, side]
