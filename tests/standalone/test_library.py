"""A standalone library queues what the planner plans, and reports what goes wrong."""

import ctypes
import math
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dimfuse import InputError, UnsupportedError, compile
from dimfuse._cli.encoder import encoder, encoder_inputs
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.ranges.region import Region
from dimfuse.codegen.ranges.space import dense_arguments, input_dims
from dimfuse.lowering.gpus import gpu_named
from dimfuse.lowering.limits import H100
from dimfuse.lowering.schedules import RowScheduler
from support.mock_cuda import LibraryError, MockedLibrary, needs_compiler, words
from support.onnx_models import parse, session

ARGUMENT, SIZES, INDEX, WEIGHTS, DEVICE, _, CUDA, UNSUPPORTED = range(1, 9)
SOFTMAX = "(float[M, N] x) => (y) { y = Softmax<axis = 1>(x) }"
MODELS = {
    "reductions": """(float[M, N] x, float[N, M] t) => (a, b, c) {
        a = Softmax<axis = 1>(x)  b = Softmax<axis = 0>(x)  u = Transpose(t)  c = Add(u, x) }""",
    "rows with columns": """(float16[M, 1024] x) => (a, b) <int64[1] zero = {0}, int64[1] one = {1}> {
        a = ReduceSum(x, one)  b = ReduceSum(x, zero) }""",
    "broadcast and scan": """(float[M] x, float[N] y) => (z) <int64 zero = {0}> {
        s = Add(x, y)  z = CumSum(s, zero) }""",
}
sizes = st.builds(
    lambda exponent, factor, nudge: max(int(2**exponent) * factor + nudge, 0),
    st.floats(0, 7) | st.floats(0, 19),
    st.sampled_from([1, 1, 8]),
    st.integers(-1, 1),
)


def built(source, folder, ranges=None, gpu="h100"):
    model = compile(parse(source) if isinstance(source, str) else source, "cpu")
    model.write_library(folder, ranges, gpu=gpu)
    return Planner(model._graph), MockedLibrary(folder, gpu_named(gpu))


def plan_at(planner, given, limits=H100):
    sizes = dict(zip(input_dims(planner.graph), given, strict=True))
    return planner.plan(dense_arguments(planner.graph, sizes), limits)


def refusal(function, *arguments, **named):
    with pytest.raises(LibraryError) as error:
        function(*arguments, **named)
    return error.value.args


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return built(encoder(), tmp_path_factory.mktemp("encoder"))


@needs_compiler
@given(sizes, st.integers(1, 140))
def test_an_encoder_queues_its_plan(bert, batch, seq):
    planner, library = bert
    try:
        plan = plan_at(planner, [batch, seq])
    except InputError:
        assert refusal(library.run, [batch, seq])[0] == SIZES
        return
    assume(batch * seq < 2**27)
    assert library.differences(plan, [batch, seq]) is None


@needs_compiler
@pytest.mark.parametrize(("name", "gpu"), list(zip(MODELS, ["h100", "h100", "t4"], strict=True)))
def test_every_case_and_schedule_is_the_planners(name, gpu, tmp_path):
    planner, library = built(MODELS[name], tmp_path, gpu=gpu)
    count, kernels = len(input_dims(planner.graph)), set()

    @settings(max_examples=250)
    @given(st.lists(sizes, min_size=count, max_size=count) | sizes.map(lambda n: [n] * count))
    def check(given):
        assume(math.prod(given) < 2**35)
        try:
            plan = plan_at(planner, given, gpu_named(gpu))
        except InputError:
            assert refusal(library.run, given)[0] == SIZES
        else:
            assert library.differences(plan, given) is None
            kernels.update(step.name for step in library.steps)

    check()
    assert len(kernels) > 5


@needs_compiler
def test_sizes_that_no_search_reached_get_the_general_schedule(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Region, "_grown", lambda region, *_, **__: region)
        planner, library = built(SOFTMAX, tmp_path)
    assert library.differences(plan_at(planner, [64, 64]), [64, 64]) is None
    monkeypatch.setattr(RowScheduler, "launches", RowScheduler.general)
    for rare in ([3, 100001], [5000, 7], [2**20, 2**12 + 1]):
        assert library.differences(plan_at(Planner(planner.graph), rare), rare) is None


@needs_compiler
def test_ranges_prune_kernels_and_are_enforced(tmp_path):
    everything = compile(parse(SOFTMAX), "cpu").write_library(tmp_path)
    planner, library = built(SOFTMAX, tmp_path / "few", {"M": (2, 100), "N": range(64, 257, 64)})
    assert 1 < len(library._parameters) < everything / 4
    for n in range(64, 257, 64):
        assert library.differences(plan_at(planner, [77, n]), [77, n]) is None
    message = "the library was made for N from 64 to 256 in steps of 64 (got M = 2, N = 100)"
    assert refusal(library.run, [2, 100]) == (SIZES, message)


@needs_compiler
def test_launches_whose_number_grows_with_a_size(tmp_path):
    source = """(float[T, B, 4] x, float[1, 2048, 4] w, float[1, 2048, 2048] r) => (y) {
        y = RNN<hidden_size = 2048>(x, w, r) }"""
    planner, library = built(source, tmp_path, {"B": (2, 9)})
    for steps in (1, 2, 77, 1001):
        assert library.differences(plan_at(planner, [steps, 3]), [steps, 3]) is None
        assert len(library.steps) > steps


@needs_compiler
@pytest.mark.parametrize(
    "source",
    [
        "(bfloat16[2, 3] x, bfloat16 s) => (y, z) { y = Mul(x, s)  z = Identity(x) }",
        "(float[0] x) => (y) { y = Neg(x) }",
    ],
)
def test_a_model_without_dims(tmp_path, source):
    planner, library = built(source, tmp_path)
    assert library.differences(plan_at(planner, []), []) is None


@needs_compiler
def test_a_case_that_always_fails_is_refused_with_its_reason(tmp_path):
    planner, library = built("(float[M] x, int64[N] i) => (y) { y = Gather(x, i) }", tmp_path)
    for sizes in ([0, 0], [5, 0], [1, 3], [9, 9]):
        assert library.differences(plan_at(planner, sizes), sizes) is None
    with pytest.raises(InputError) as error:
        plan_at(planner, [0, 3])
    status, message = refusal(library.run, [0, 3])
    assert (status, message.partition(":")[0][:6]) == (SIZES, str(error.value)[:6])


@needs_compiler
def test_shapes_follow_from_the_inputs(bert):
    (planner, library), inputs = bert, encoder_inputs(3, 5)
    shapes, found = [words(x.shape) for x in inputs.values()], words([0, 0])
    library.call("sizes_of", words(map(ctypes.addressof, shapes)), found)
    assert {library.c.model_dim_name(k).decode(): n for k, n in enumerate(found)} == {"batch": 3, "seq": 5}
    for position, result in enumerate(compile(encoder(), "cpu")(**inputs).values()):
        library.call("output_shape", found, position, shape := words([0] * result.ndim))
        assert tuple(shape) == result.shape
    shapes[1][0] = 4
    status, message = refusal(library.call, "sizes_of", words(map(ctypes.addressof, shapes)), found)
    assert (status, message) == (SIZES, f"axis 0 of input {[*inputs][1]!r} must be 3, got 4")
    assert refusal(library.call, "output_shape", found, len(planner.graph.outputs), shape)[0] == ARGUMENT


@needs_compiler
@pytest.mark.parametrize(
    ("given", "changed", "status", "words_of_message"),
    [
        ([2, 513], {}, SIZES, "requires seq <= 128 (got batch = 2, seq = 513)"),
        ([-1, 5], {}, SIZES, "from 0 to 2^40"),
        ([2**40, 128], {}, UNSUPPORTED, "more"),
        ([2, 5], {"nbytes": 100}, ARGUMENT, "the workspace must have"),
        ([2, 5], {"workspace": None}, ARGUMENT, "got 0"),
        ([2, 5], {"workspace": 16}, ARGUMENT, "aligned to 256"),
        ([2, 5], {"inputs": words([8, 8, 8])}, ARGUMENT, "'input_ids' is not aligned"),
        ([2, 5], {"outputs": words([0, 0])}, ARGUMENT, "is NULL"),
    ],
)
def test_a_refused_call_queues_nothing(bert, given, changed, status, words_of_message):
    found, message = refusal(bert[1].run, given, **changed)
    assert (found, bert[1].steps) == (status, [])
    assert words_of_message in message


@needs_compiler
def test_a_bad_index_is_reported_once_and_by_name(bert):
    planner, library = bert
    fault = next(
        x for step in library.run([2, 5]) for x in step.addresses if 0 <= x - library.workspace < 256
    )
    ctypes.c_int32.from_address(fault).value = 1
    messages = next(slot.messages for slot in plan_at(planner, [2, 5]).slots if hasattr(slot, "messages"))
    assert refusal(library.call, "wait", library.handle, library.workspace, None) == (INDEX, messages[0])
    library.run([1, 5])
    library.call("wait", library.handle, library.workspace, None)


@needs_compiler
def test_a_failed_launch_names_its_kernel_and_leaves_the_current_gpu(bert, monkeypatch):
    library = bert[1]
    monkeypatch.setattr(library.mock, "launch_status", 1)
    monkeypatch.setattr(library.mock, "current_device", 3)
    status, message = refusal(library.run, [2, 5])
    assert (status, library.mock.current_device) == (CUDA, 3)
    assert library.steps[0].name in message


@needs_compiler
def test_each_thread_has_its_own_message(bert):
    def messages(seq):
        return {refusal(bert[1].workspace_bytes, [1, seq])[1].rpartition(" ")[2] for _ in range(300)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(messages, range(600, 604))) == [{f"{seq})"} for seq in range(600, 604)]


@needs_compiler
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (None, "No such file"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged"),
        (lambda data: b"", "not written with this library"),
    ],
)
def test_other_weights_are_refused(bert, tmp_path, damage, reason):
    library, held = bert[1], bert[1].mock.allocations
    if damage:
        (tmp_path / "other").write_bytes(damage((library.folder / "model.weights").read_bytes()))
    status, message = refusal(library.create, tmp_path / "other")
    assert (status, library.mock.allocations) == (WEIGHTS, held)
    assert reason in message


@needs_compiler
def test_another_gpu_is_refused(bert, monkeypatch):
    library = bert[1]
    library.mock.attributes[0] = 8
    try:
        status, message = refusal(library.create, library.folder / "model.weights")
    finally:
        library.mock.attributes[0] = 9
    assert status == DEVICE
    assert "needs compute capability 9.0" in message


def test_what_a_library_cannot_do_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="sizes that depend on data"):
        compile(parse("(float[N] x) => (y) { y = NonZero(x) }"), "cpu").write_library(tmp_path)
    with pytest.raises(InputError, match="C identifier"):
        compile(parse(SOFTMAX), "cpu").write_library(tmp_path, name="../x")
    with pytest.raises(InputError, match="seq <= 128"):
        compile(encoder(), "cpu").write_library(tmp_path, {"seq": (600, 700)})
    assert not list(tmp_path.iterdir())


def make(folder):
    if not (shutil.which("nvcc") and shutil.which("make")):
        pytest.skip("nvcc or make is not installed")
    subprocess.run(["make", "-s", "-j2"], cwd=folder, check=True)


def test_nvcc_builds_a_library_whatever_its_names_are(tmp_path):
    model = parse("(float[N] a, float[N] b) => (c) { c = Add(a, b) }")
    names = ['*/ "x\\', "x??/\n#error é /*"]
    for position, (value, name) in enumerate(zip(model.graph.input, names, strict=True)):
        value.name = model.graph.node[0].input[position] = name
        value.type.tensor_type.shape.dim[0].dim_param = "*/ n"
    compile(model, "cpu").write_library(tmp_path, {"*/ n": (2, 3)}, name="odd_2")
    make(tmp_path)
    subprocess.run(
        ["gcc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "odd_2.h"], cwd=tmp_path, check=True
    )
    usage = subprocess.run([tmp_path / "example"], capture_output=True, encoding="utf-8")
    assert usage.returncode == 2
    assert all(name in usage.stderr for name in names)
    assert ctypes.CDLL(tmp_path / "libodd_2.so").odd_2_run


@pytest.mark.gpu
def test_the_example_agrees_with_onnxruntime(tmp_path):
    oracle = session(encoder())
    compile(encoder(), "cuda").write_library(tmp_path, {"batch": (2, 32), "seq": (2, 128)})
    make(tmp_path)
    for batch, seq in [(2, 16), (8, 77), (32, 128)]:
        inputs = encoder_inputs(batch, seq)
        wanted = oracle.run(None, inputs)
        paths = [tmp_path / f"{k}.npy" for k in range(len(inputs) + len(wanted))]
        for path, array in zip(paths, inputs.values(), strict=False):
            np.save(path, array)
        subprocess.run(["./example", "model.weights", *paths], cwd=tmp_path, check=True)
        for path, array in zip(paths[len(inputs) :], wanted, strict=True):
            np.testing.assert_allclose(np.load(path), array, rtol=1e-5, atol=1e-5)
