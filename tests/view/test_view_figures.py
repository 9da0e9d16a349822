"""The figures on a page, at other sizes than its own, against `infer`, `memory` and `explain`."""

import itertools
import re

import numpy as np
import pytest
from onnx import numpy_helper

import dimfuse
from dimfuse._cli.encoder import encoder
from dimfuse.codegen.ranges.expressions import ON_INTEGERS
from support.browser import exact
from support.corpus import SHARED, needs_corpus
from support.onnx_models import parse
from support.paddle_programs import perceptron

REDUCTIONS = """(float[rows, n] x) => (y, z) {
    y = Softmax<axis = -1>(x)
    z = Softmax<axis = 0>(y)
}"""


def assert_shapes(tab, report, sizes):
    shown = {name: value for name, _, value in tab.rows("Tensors")}
    for name, shape in report.evaluate(**sizes).items():
        if shape is not None:
            assert shown[name].partition("]")[0] == "[" + ", ".join(
                "?" if n is None else str(n) for n in shape
            )


def assert_plan(tab, program, *arrays, **sizes):
    memory, kernels = program.memory(*arrays, **sizes), program.explain(*arrays, **sizes).kernels
    assert tab.figures() == {
        "peak": memory.peak_bytes,
        "inputs": memory.input_bytes,
        "outputs": memory.output_bytes,
        "arena": memory.arena_bytes,
        "workspace": memory.workspace_bytes,
        "weights": memory.weight_bytes,
        "FLOPs": memory.flops,
        "in products": memory.product_flops,
        "launches": len(kernels),
        "moved": sum(kernel.bytes_moved for kernel in kernels),
    }
    launches, text = zip(kernels, memory.timeline, strict=True), program.cuda_source(*arrays, **sizes)
    for shown in tab.kernels():
        moved, live, count = map(exact, shown["figures"])
        own, moments = zip(*itertools.islice(launches, count), strict=True)
        assert (moved, {live}) == (sum(x.bytes_moved for x in own), {x.live_bytes for x in moments})
        assert shown["name"] == own[-1].name
        schedules = {re.sub(r"^\w+: |, \d+ times$", "", text) for text in shown["schedules"]}
        assert schedules == {kernel.schedule for kernel in own}
        names = dict.fromkeys(kernel.name for kernel in own if not kernel.is_library)
        for name, source in zip(names, shown["sources"], strict=True):
            assert name in source and source in text


def assert_follows(show, source, trials, **options):
    tab, report = show(source, **options), dimfuse.infer(source)
    model = dimfuse.compile(source, "cpu", **options)
    for trial in trials:
        sizes = dict(zip(report.dims, trial, strict=True))
        tab.enter(*trial)
        assert tab.text("#notices") == ""
        assert_shapes(tab, report, sizes)
        assert_plan(tab, model, **sizes)
    return tab


def test_an_encoder_at_other_sizes_and_in_other_cases(show):
    assert_follows(show, encoder(), [(3, 77), (1, 1), (1, 128), (50_000, 127), (0, 5)])


def test_kernels_keep_their_nodes_under_passes(show):
    passes = [dimfuse.options(fast_math=True), dimfuse.quantize.int8()]
    tab = assert_follows(show, encoder(), [(7, 33)], passes=passes)
    assert tab.page.locator("aside .chip").count() > 0


def test_half_precision(show):
    assert_follows(show, encoder(), [(7, 33)], dtype="bfloat16")


def test_schedules_with_several_launches_and_a_workspace(show):
    assert_follows(show, parse(REDUCTIONS), [(5, 3), (2, 3_000_001), (1_000_003, 8), (70_000, 70_000)])


def test_a_paddle_program(show, tmp_path):
    assert_follows(show, perceptron(tmp_path)[0], [(1, 1), (1000, 7)])


@dimfuse.jit
def rms_norm(x, gain, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gain


def test_a_jitted_function(show):
    def arguments(rows, n, gains):
        return np.empty((rows, n), np.float32), np.empty(gains, np.float32), 1e-5

    tab = show(rms_norm.view(*arguments(8, 64, 64)))
    for trial in [(8, 64, 64), (3, 100_003, 100_003), (1, 7, 1)]:
        tab.enter(*trial)
        assert_plan(tab, rms_norm, *arguments(*trial))
    tab.enter(8, 64, 65)
    assert "multiply '%6'" in tab.text("#notices") and tab.figures()["peak"] is None


def test_a_function_of_a_view_is_shown_only_for_that_view(show):
    arguments = np.empty((64, 512), np.float32).T, np.empty(64, np.float32), 1e-5
    assert_plan(tab := show(rms_norm.view(*arguments)), rms_norm, *arguments)
    tab.enter(513, 64, 64)
    assert "strided" in tab.text("#notices") and tab.figures()["peak"] is None


@pytest.mark.filterwarnings("ignore:.*int")
def test_sizes_that_need_another_trace_get_no_figures(show):
    tab = show(dimfuse.jit(lambda x: x * int(x.shape[0])).view(np.empty(5, np.float32)))
    tab.enter(6)
    assert "assumes (x.shape[0]) == 5" in tab.text("#notices") and set(tab.figures().values()) == {None}


def test_a_model_without_its_weights(show, tmp_path):
    model = parse("(float[n, 256] x) => (y) { h = MatMul(x, w) y = Tanh(h) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((256, 64), np.float32), "w"))
    (weight := model.graph.initializer[0]).ClearField("raw_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value="gone.bin")
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert_follows(show, path, [(9,)])


@needs_corpus
@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("llama_kv-legacy", [(1, 1, 901, 900), (3, 17, 17, 0)]),
        ("resnet-dynamo", [(1, 224, 224), (5, 97, 131), (77, 77, 512)]),
        ("lstm-legacy", [(300, 41)]),
    ],
)
def test_real_models(show, name, trials):
    assert_follows(show, SHARED / "models" / f"{name}.onnx", trials)


@needs_corpus
def test_a_program_on_a_mesh_has_the_figures_of_a_rank(show):
    tab = show(path := SHARED / "paddle/dist_mlp.json")
    model = dimfuse.compile(path, "cpu")
    assert tab.figures()["peak"] == model.memory().peak_bytes and "runs on a mesh" in tab.text("aside")
    assert [x["name"] for x in tab.kernels()] == [x.name for x in model.explain().kernels]


def test_every_operation_is_pythons(show):
    numbers = [-(2**70) - 1, -7, -4, -1, 0, 1, 2, 7, 101, 2**53 + 1]
    rows, want = [["int", str(n)] for n in numbers], list(numbers)
    for op, function in ON_INTEGERS.items():
        arity = 1 if op in ("bit_length", "two_to_the") else 2
        for operands in itertools.product(range(len(numbers)), repeat=arity):
            rows.append([op, *operands])
            want.append(function(*(numbers[k] for k in operands)))
    page = show(parse("(float[2] x) => (y) { y = Relu(x) }")).page
    assert page.evaluate("(rows) => evaluate(rows, []).map(String)", rows) == list(map(str, want))


def test_shapes_beyond_the_digits_of_a_float(show):
    model = parse("""(float[a, b] x) => (y) <int64[1] start = {5}, int64[1] end = {-2}, int64[1] axis = {1},
        int64[1] step = {3}> { f = Flatten<axis = 0>(x) y = Slice(f, start, end, axis, step) }""")
    tab, report = show(model), dimfuse.infer(model)
    for a, b in [(3_000_000_019, 3_000_000_037), (1, 3), (0, 0)]:
        tab.enter(a, b)
        assert_shapes(tab, report, {"a": a, "b": b})


def test_a_broken_constraint_withholds_every_figure_and_offers_a_repair(show):
    tab, (limit,) = show(encoder()), [x for x in dimfuse.infer(encoder()).constraints if "128" in str(x)]
    tab.enter(2, 600)
    assert f"{limit.source} requires seq <= 128" in tab.text("#notices")
    assert ["seq <= 128", "✗ broken"] in [row[:2] for row in tab.rows("Constraints")]
    assert set(tab.figures().values()) == {None} and tab.rows("Kernels") == []
    assert {value for _, _, value in tab.rows("Tensors")} == {"\N{EN DASH}"}
    tab.page.click("text=Set seq to 128")
    assert tab.figures()["peak"] == dimfuse.compile(encoder(), "cpu").memory(batch=2, seq=128).peak_bytes
    for text in ("", "-1", "1.5", "1e3", "0x10", "9" * 19):
        tab.enter(2, text)
        assert "whole number" in tab.text("#notices") and set(tab.figures().values()) == {None}


def test_sizes_outside_its_cases_are_owned_up_to(show, monkeypatch):
    monkeypatch.setattr("dimfuse._view.cases._MOST_CASES", 1)
    model = parse("(float[a] x, float[b] y) => (z) { z = Add(x, y) }")
    tab = show(model, {"a": 5, "b": 5})
    tab.enter(1, 9)
    assert "other kernels" in tab.text("#notices") and "--dim a=1 --dim b=9" in tab.text("#notices")
    assert set(tab.figures().values()) == {None}
    assert_shapes(tab, dimfuse.infer(model), {"a": 1, "b": 9})


def test_a_plan_with_data_sizes_is_shown_only_at_its_own_sizes(show):
    source = parse("(float[n, 3] x) => (y) { at = NonZero(x) y = Cast<to = 1>(at) }")
    tab, model = show(source, {"n": 10}), dimfuse.compile(source, "cpu")
    assert "its upper bound" in tab.text("aside") and "one set of sizes only" in tab.text("aside")
    assert_plan(tab, model, n=10)
    tab.enter(11)
    assert "made at n=10" in tab.text("#notices") and set(tab.figures().values()) == {None}
    assert_shapes(tab, dimfuse.infer(source), {"n": 11})


def test_a_size_without_a_bound_can_be_given(show):
    source = parse("(int64[1] count) => (y) { ones = ConstantOfShape(count) y = Exp(ones) }")
    tab, (name,) = show(source), dimfuse.infer(source).data_sizes
    assert "no upper bound" in tab.text("#notices") and tab.figures()["peak"] is None
    peak = dimfuse.compile(source, "cpu").memory(**{name: 500}).peak_bytes
    assert show(source, {name: 500}).figures()["peak"] == peak
