"""How a graph is cut into segments, and what the runtime promises about them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from dimfuse import InputError, compile
from dimfuse.lowering.flow import cut, visits
from dimfuse.lowering.flow.program import ReadBack, Segment, every_step
from dimfuse.runtime import recent
from dimfuse.runtime.numpy_executor import NumpyExecutor
from dimfuse.shapes.dtypes import FLOAT32
from dimfuse.shapes.from_onnx import load, translate
from dimfuse.shapes.signature import Argument
from support.flow import assert_runs_alike
from support.onnx_models import parse, session

CONSTANTS = "<int64 zero = {0}, int64[1] first = {0}, bool yes = {1}, float half = {0.5}>"


def model(body, outputs="float[] y"):
    return parse(f"(float[n, 4] x) => ({outputs}) {CONSTANTS} {{ n = Shape<end = 1>(x) {body} }}")


def program(proto):
    return cut(translate(load(proto)).graph)


def steps_of(block, kind):
    return [step for step in every_step(block) if isinstance(step, kind)]


def rows(count, seed=0):
    return {"x": np.random.default_rng(seed).standard_normal((count, 4)).astype(np.float32)}


class Counting(NumpyExecutor):
    """Counts the signatures that are prepared for each segment."""

    def __init__(self):
        self.prepared = Counter()

    def prepare(self, call):
        self.prepared[call.program] += 1
        return super().prepare(call)


EXPERTS = model(
    "best = ArgMax<axis = 1, keepdims = 0>(x) "
    + " ".join(
        f"""e{k} = Constant<value_int = {k}>() m{k} = Equal(best, e{k}) r{k} = Compress<axis = 0>(x, m{k})
        y{k} = {op}(r{k})"""
        for k, op in enumerate(["Exp", "Neg", "Tanh", "Abs"])
    )
    + " y = Concat<axis = 0>(y0, y1, y2, y3)"
)
SUMMED = model(
    """start = ReduceSum<keepdims = 0>(x, first)
    y = Loop(n, yes, start) <body = turn (int64 i, bool on, float[] s) => (bool more, float[] r)
    { row = Gather(x, i) t = Mul(s, half) r = Add(t, row) more = Identity(on) }>"""
)
# Rows are appended while their running sum stays below 3, and an inner branch picks what is appended.
SEARCH = model(
    """none = Slice(x, first, first) three = Constant<value_float = 3.0>()
    y, sums = Loop(n, yes, none) <body = turn (int64 i, bool on, float[] s)
        => (bool more, float[] r, float[] total)
    { row = Gather(x, i) peak = ReduceMax<keepdims = 0>(row) c = Greater(peak, half)
      new = If(c) <then_branch = a () => (float[] p) { p = Unsqueeze(row, first) },
          else_branch = b () => (float[] q) { q = Identity(x) }>
      r = Concat<axis = 0>(s, new) total = ReduceSum<keepdims = 0>(r) more = Less(total, three) }>""",
    "float[] y, float[] sums",
)


def test_the_counts_of_all_experts_come_back_together_and_each_expert_has_a_segment():
    block = program(EXPERTS)
    assert [len(step.nodes) for step in steps_of(block, ReadBack)] == [4]
    counts = [
        {dim for x in s.graph.outputs for dim in x.shape if "compress" in str(dim)}
        for s in steps_of(block, Segment)
    ]
    assert list(map(len, counts)) == [0, 1, 1, 1, 1]


def test_experts(device):
    assert_runs_alike(EXPERTS, device, [rows(40), rows(2), rows(0)])


def test_a_known_count_needs_no_read_back_and_no_plan_for_each_turn():
    assert not steps_of(program(SUMMED), ReadBack)
    device = Counting()
    assert_runs_alike(SUMMED, device, [rows(300)])
    assert max(device.prepared.values()) == 1


def test_a_branch_on_sizes_needs_no_read_back():
    proto = model(
        """c = Greater(n, zero) y = If(c) <then_branch = a () => (float[] p) { p = Neg(x) },
        else_branch = b () => (float[] q) { q = Concat<axis = 1>(x, x) }>"""
    )
    assert not steps_of(program(proto), ReadBack)
    assert_runs_alike(proto, "cpu", [rows(0), rows(2)])


@settings(max_examples=20)
@given(st.integers(1, 12), st.integers(0, 1000))
def test_a_branch_on_data_in_a_loop_that_data_ends(count, seed):
    assert_runs_alike(SEARCH, "cpu", [rows(count, seed)])


def test_nested_flow_in_kernels(kernel_device):
    assert_runs_alike(SEARCH, kernel_device, [rows(12, seed=4)])


def test_parts_whose_sizes_and_number_are_data():
    """It is how torch exports `repeat_interleave`."""
    text = f"""(float[n] x, int64[k] sizes) => (float[] y) {CONSTANTS} {{ parts = SplitToSequence(x, sizes)
        k = SequenceLength(parts) none = SequenceEmpty()
        all = Loop(k, yes, none) <body = turn (int64 i, bool on, seq(float[]) s)
            => (bool more, seq(float[]) r)
        {{ part = SequenceAt(parts, i) twice = Concat<axis = 0>(part, part) r = SequenceInsert(s, twice, zero)
           more = Identity(on) }}>
        y = ConcatFromSequence<axis = 0>(all) }}"""
    splits = [[2, 0, 9], [1] * 11, [11], [5, 5], [12, -1]]
    calls = [{"x": np.arange(11, dtype=np.float32), "sizes": np.int64(sizes)} for sizes in splits]
    assert_runs_alike(parse(text), "cpu", calls)


@pytest.mark.parametrize(("inward", "outward"), [(0, 1), (1, 0)])
def test_scan_directions_and_axes(inward, outward):
    proto = model(
        f"""start = ReduceSum<keepdims = 0>(x, first) t = Transpose(x)
        last, y = Scan(start, t) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
        scan_input_directions = [{inward}], scan_output_directions = [{outward}],
        body = turn (float[] s, float[] e) => (float[] r, float[] out)
        {{ h = Mul(s, half) r = Add(h, e) out = Neg(r) }}>""",
        "float[] last, float[] y",
    )
    assert_runs_alike(proto, "cpu", [rows(1), rows(19)])


def test_results_are_fresh_even_if_they_only_pass_through(device):
    proto = model(
        """c = Greater(n, zero) y, z = If(c) <then_branch = a () => (float[] p, float[] q)
        { p = Identity(x) q = Identity(x) },
        else_branch = b () => (float[] p, float[] q) { p = Neg(x) q = Abs(x) }>""",
        "float[] y, float[] z",
    )
    feeds = rows(3)
    y, z = compile(proto, device)(**feeds).values()
    assert (y.tolist(), z.tolist()) == (feeds["x"].tolist(),) * 2
    assert not (np.shares_memory(y, z) or np.shares_memory(y, feeds["x"]) or np.shares_memory(z, feeds["x"]))


def test_an_index_out_of_range_in_a_loop_is_named_and_the_model_stays_usable(device):
    proto = parse(
        f"""(float[n] x, int64[k] places) => (float[] y) {CONSTANTS} {{ k = Size(places)
        y = Loop(k, yes) <body = turn (int64 i, bool on) => (bool more, float[] r)
        {{ place = Gather(places, i) [pick] r = Gather(x, place) more = Identity(on) }}> }}"""
    )
    compiled, x = compile(proto, device), np.float32([4, 5, 6])
    with pytest.raises(InputError, match="Gather 'pick'"):
        compiled(x=x, places=np.int64([0, 3]))
    assert compiled(x=x, places=np.int64([2, 0]))["y"].tolist() == [6, 4]


def test_the_runners_of_a_segment_are_bounded(monkeypatch):
    monkeypatch.setattr(recent, "MOST_SIGNATURES", 4)
    device = Counting()
    compiled = compile(model("m = Greater(x, half) k = NonZero(m) y = Cast<to = 1>(k)"), device)
    for count in [*range(6), 5, 0]:
        compiled(x=np.float32(np.arange(8).reshape(2, 4) < count))
    assert sorted(device.prepared.values()) == [1, 7]


def test_calls_from_several_threads(device):
    compiled, oracle = compile(EXPERTS, device), session(EXPERTS)
    calls = [rows(40, seed) for seed in range(8)]
    with ThreadPoolExecutor(4 if isinstance(device, str) else 1) as pool:
        for feeds, results in zip(calls, pool.map(lambda feeds: compiled(**feeds), calls), strict=True):
            np.testing.assert_allclose(results["y"], oracle.run(None, feeds)[0], rtol=1e-5, atol=1e-6)


@pytest.mark.gpu
def test_results_stay_on_the_gpu_if_the_inputs_are_there_or_if_asked():
    torch, feeds = pytest.importorskip("torch"), rows(40)
    (expected,) = session(EXPERTS).run(None, feeds)
    y = compile(EXPERTS, "cuda")(x=torch.from_numpy(feeds["x"]).cuda())["y"]
    assert y.is_cuda
    np.testing.assert_allclose(y.cpu(), expected, rtol=1e-5, atol=1e-6)
    kept = compile(EXPERTS, "cuda", keep_on_device=["y"])(**feeds)["y"]
    np.testing.assert_allclose(kept.numpy(), expected, rtol=1e-5, atol=1e-6)


def test_map(device):
    calls, oracle = [rows(40, seed) for seed in range(3)], session(EXPERTS)
    for feeds, results in zip(calls, compile(EXPERTS, device).map(calls), strict=True):
        np.testing.assert_allclose(results["y"], oracle.run(None, feeds)[0], rtol=1e-5, atol=1e-6)


def test_visits_take_data_sizes_at_their_bounds_or_as_given():
    block, arguments = program(EXPERTS), [Argument.contiguous(FLOAT32, (10, 4))]

    def counts(given):
        return [x.arguments[-1].integer for x in visits(block, arguments, given)[1:5]]

    assert counts({}) == [10] * 4
    assert counts({"compress_1": 3}) == [10, 3, 10, 10]
    assert [x.turns for x in visits(program(SUMMED), arguments, {})] == [1, 10]


@pytest.mark.parametrize("proto", [EXPERTS, SEARCH], ids=["experts", "search"])
def test_the_kernels_of_all_segments_can_be_shown(proto):
    assert compile(proto, "cpu").cuda_source(n=10).count('extern "C"') >= 4


def test_half_precision_reaches_into_loops():
    proto = parse(
        f"""(float[n, 80] x) => (float[] y) {CONSTANTS} {{ n = Shape<end = 1>(x)
        y = Loop(n, yes, x) <body = turn (int64 i, bool on, float[] s) => (bool more, float[] r)
        {{ p = MatMul(s, weight) r = Tanh(p) more = Identity(on) }}> }}"""
    )
    chance = np.random.default_rng(0)
    proto.graph.initializer.append(
        numpy_helper.from_array(np.float32(chance.normal(size=(80, 80)) / 9), "weight")
    )
    feeds = {"x": np.float32(chance.normal(size=(3, 80)))}
    error = np.abs(
        compile(proto, "cpu", dtype="float16")(**feeds)["y"] - session(proto).run(None, feeds)[0]
    ).max()
    assert 1e-5 < error < 1e-2
