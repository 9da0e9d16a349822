"""`dimfuse memory`, `Model.memory` and `Model.largest`."""

import json

import numpy as np
import onnx
import pytest

from dimfuse import InputError, compile
from dimfuse._cli.encoder import encoder
from dimfuse.codegen.plan import WORKSPACE_BYTES
from support.onnx_models import parse

NEGATE = "(float[n, m] x) => (float[] y) { y = Neg(x) }"
RANGE = """(int64 k) => (int64[] y) {
    zero = Constant<value = int64 {0}>() one = Constant<value = int64 {1}>() y = Range(zero, k, one) }"""


def compiled(text):
    return compile(parse(text), "cpu")


def test_the_peak_is_the_inputs_the_outputs_the_arena_and_the_workspace():
    model = compiled("""(float[n, 64] x, float[64, 256] u, float[256, 64] v) => (float[] y) {
        a = MatMul(x, u) b = Tanh(a) y = MatMul(b, v) }""")
    report, inputs = model.memory(n=10), 4 * (10 * 64 + 2 * 64 * 256)
    assert (report.input_bytes, report.output_bytes, report.weight_bytes) == (inputs, 4 * 10 * 64, 0)
    assert report.arena_bytes == report.lower_bound_bytes == 4 * 10 * 256  # `b` takes over `a`.
    assert report.peak_bytes == inputs + 4 * 10 * (64 + 256) + WORKSPACE_BYTES
    assert report.formula == f"1536*n + {WORKSPACE_BYTES + 8 * 64 * 256}"
    assert [(x.step, x.op.split()[0], x.live_bytes - inputs) for x in report.timeline] == [
        (1, "MatMul", 10240),
        (2, "Tanh", 10240),
        (3, "MatMul", 12800),
    ]


@pytest.mark.parametrize("sizes", ["batch=8 --dim seq=128", "batch=1 --dim seq=1", "batch=0 --dim seq=5"])
def test_the_formulas_in_the_json_give_its_figures(dimfuse, sizes):
    status, out, err = dimfuse(f"memory model.onnx --json --dim {sizes}")
    assert (status, err) == (0, "")
    report = json.loads(out)
    values = report["sizes"]
    assert eval(report["formula"], dict(values)) == report["peak_bytes"]
    assert eval(report["flops_formula"], dict(values)) == report["flops"]
    assert all(eval(condition, dict(values)) for condition in report["conditions"])
    assert all(moment["live_bytes"] <= report["peak_bytes"] for moment in report["timeline"])
    assert len(report["formula"]) < 200


def test_weights_are_counted_apart_even_if_they_are_absent(dimfuse, tmp_path):
    stored = sum(onnx.numpy_helper.to_array(x).nbytes for x in encoder().graph.initializer)
    onnx.save(encoder(), "light.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    full, light = (json.loads(dimfuse(f"memory {name}.onnx --json")[1]) for name in ("model", "light"))
    assert [full["weight_bytes"], light["weight_bytes"]] == pytest.approx([stored, stored], rel=0.01)
    assert light["input_bytes"] == full["input_bytes"]


def test_half_precision_needs_less(dimfuse):
    full, half = (json.loads(dimfuse(f"memory model.onnx --json {x}")[1]) for x in ("", "--dtype bfloat16"))
    assert half["weight_bytes"] < full["weight_bytes"]
    assert half["arena_bytes"] < 0.7 * full["arena_bytes"]


def test_the_text_has_the_parts_the_formulas_and_a_timeline(dimfuse):
    status, out, _ = dimfuse("memory model.onnx --dim batch=8")
    assert status == 0
    assert out.startswith("model.onnx, at batch=8, seq=64")
    assert all(word in out for word in ("arena", "workspace", "peak  = ", "FLOPs = ", "####"))


def test_names_cannot_command_the_terminal(dimfuse):
    model = parse(NEGATE)
    model.graph.node[0].name = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a\x1b[2J"
    onnx.save(model, "odd.onnx")
    status, out, _ = dimfuse("memory odd.onnx --fit 1MB")
    assert status == 0
    assert "\x1b" not in out


def test_the_largest_batch_fits_and_the_next_does_not(dimfuse):
    report = json.loads(dimfuse("memory model.onnx --json --fit 8GiB --dim seq=100")[1])
    batch = report["sizes"]["batch"]
    assert report["fit"] == {"dim": "batch", "budget_bytes": 8 << 30, "size": batch, "limit": "memory"}
    larger = compile("model.onnx", "cpu").memory(batch=batch + 1, seq=100)
    assert report["peak_bytes"] <= (8 << 30) - report["weight_bytes"] < larger.peak_bytes


def test_a_constraint_may_end_the_search_before_memory_does(dimfuse):
    out = dimfuse("memory model.onnx --fit 8GiB --vary seq")[1]
    assert "is 128. There is room for more, but the model accepts no larger one." in out


@pytest.mark.parametrize(("budget", "size"), [(8000, 100), (7999, 99), ("1.5 kB", 18), ("1KiB", 12), (80, 1)])
def test_a_budget_is_a_number_or_has_a_unit(budget, size):
    assert compiled(NEGATE).largest("n", budget, m=10) == size


def test_only_sizes_that_the_model_accepts_are_answers():
    split = compiled("""(float[n] x) => (float[] y) {
        s = Constant<value = int64[2] {-1, 7}>() r = Reshape(x, s) y = Neg(r) }""")
    assert split.largest("n", 8 * 100) == 98
    broadcast = compiled("(float[n] x, float[m] z) => (float[] y) { y = Add(x, z) }")
    assert [broadcast.largest("n", budget, m=5000) for budget in (50_000, 10**6)] == [1, 5000]


def test_a_dim_that_costs_nothing_has_no_largest_size(dimfuse):
    assert compiled(NEGATE).largest("n", 100, m=0) is None
    onnx.save(parse(NEGATE), "negate.onnx")
    assert "There is no largest n" in dimfuse("memory negate.onnx --fit 1GiB --dim m=0")[1]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--fit 1MiB", 1, "nothing fits in 1.0 MiB: 'batch' is 1 at least"),
        ("--fit 1GiB --dim seq=129", 1, "seq <= 128"),
        ("--dim seq=129", 1, "seq <= 128"),
        ("--dim sequence=1", 1, "no dim 'sequence'"),
        ("--fit 1GiB --dim seq=1 --dim batch=1", 1, "none to vary"),
        ("--fit 1GiB --dim seq=1 --vary seq", 1, "cannot be given a size"),
        ("--fit 1GiB --vary width", 1, "no dim 'width'"),
        ("--fit much", 2, "such as 8GiB"),
        ("--vary seq", 2, "needs --fit"),
        ("--dtype int8", 2, "expected float16"),
    ],
)
def test_bad_requests_get_a_reason(dimfuse, options, status, words):
    found, out, err = dimfuse(f"memory model.onnx {options}")
    assert (found, out) == (status, "")
    assert words in err


def test_a_data_size_is_taken_at_its_upper_bound_unless_it_is_given():
    model = compiled("(float[n, m] x) => (int64[] y) { y = NonZero(x) }")
    report, largest = model.memory(n=30, m=20), model(x=np.ones((30, 20), np.float32))["y"]
    assert report.output_bytes >= largest.nbytes
    assert eval(report.formula, dict(report.sizes)) == report.peak_bytes
    assert "nonzero_0 = 600" in report.notes[0]
    assert model.memory(n=30, m=20, nonzero_0=2).peak_bytes < report.peak_bytes


def test_a_data_size_without_a_bound_must_be_given():
    model = compiled(RANGE)
    with pytest.raises(InputError, match=r"no upper bound: the size '(.*)' of Range") as error:
        model.memory()
    assert model.memory(**{str(error.value).split("'")[1]: 1000}).output_bytes >= 8000
