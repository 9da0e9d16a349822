"""After a warm-up, no call in its ranges needs a new case or a new kernel."""

import functools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dimfuse import DeviceError, InputError, compile
from dimfuse._cli.app import main
from dimfuse._cli.encoder import encoder, encoder_inputs
from dimfuse.codegen import planner as planner_module
from dimfuse.codegen.compiler import NoCompiler
from dimfuse.codegen.plan import KernelStep
from dimfuse.codegen.planner import Planner
from dimfuse.codegen.ranges.cases import cover
from dimfuse.codegen.ranges.products import rehearsals
from dimfuse.codegen.ranges.space import dense_arguments, input_dims
from dimfuse.lowering.limits import H100
from dimfuse.shapes import dims
from support.onnx_models import parse, session

SOFTMAXES = "(float16[M, N] x) => (a, b) { a = Softmax<axis = 1>(x)  b = Softmax<axis = 0>(x) }"
CACHED = """(float[B, P, 8] past, float[B, S, 8] new, float[B, "P + S", 1] mask) => (y) {
    all = Concat<axis = 1>(past, new)  seen = Mul(all, mask)  y = Softmax<axis = 1>(seen) }"""
SELECTED = (
    """(float[M, N] x, bool[M] keep) => (y) { rows = Compress<axis = 0>(x, keep)  y = Softmax(rows) }"""
)


class Texts:
    """A compiler whose output is its input."""

    name, toolkit = "texts", NoCompiler("").toolkit

    def __init__(self):
        self.compiled = []

    def compile(self, text, architecture):
        self.compiled.append(text)
        return text.encode()


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("DIMFUSE_CACHE_DIR", str(tmp_path / "cache"))
    texts = Texts()
    monkeypatch.setattr("dimfuse._model.warm_up.find_compiler", lambda: texts)
    return texts


def sizes_in(low, high):
    return st.integers(low, high) | st.floats(0, 1).map(lambda x: low - 1 + int((high - low + 1) ** x))


@pytest.mark.parametrize(
    ("source", "ranges"),
    [
        (None, {"batch": (1, 64), "seq": (1, 128)}),
        (SOFTMAXES, {"M": (0, 40000), "N": (1, 300000)}),
        (CACHED, {"B": (1, 32), "P": (0, 4096), "S": (1, 512)}),
        (SELECTED, {"M": (1, 5000), "N": (2, 300)}),
    ],
    ids=["encoder", "too many sizes to list", "a dim that is a sum", "a size that depends on data"],
)
def test_no_call_in_the_ranges_needs_more(compiler, monkeypatch, source, ranges):
    model = compile(parse(source) if source else encoder(), "cpu")
    assert model.warm_up(ranges, gpu="h100") == len(compiler.compiled)
    compiled, graph = "".join(compiler.compiled), model._graph
    fresh = functools.cache(Planner)  # It shares no text with the warm-up, as in another process.

    @settings(max_examples=200)
    @given(st.fixed_dictionaries({name: sizes_in(*ends) for name, ends in ranges.items()}), st.floats(0, 1))
    def check(named, share):
        named = model.sizes(**named, **({"P + S": named["P"] + named["S"]} if "P" in named else {}))
        sizes = {symbol: named[symbol.name] for symbol in input_dims(graph)}
        assume(max(dims.evaluate(x.type.size, sizes) for x in graph.inputs) < 2**34)
        data = {x.symbol.name: int(share * dims.evaluate(x.high, sizes)) for x in graph.data_sizes}
        for planner, visit in model._dispatcher.visits(graph, dense_arguments(graph, sizes), data):
            with monkeypatch.context() as patch:
                patch.setattr(planner_module, "lower", lambda *_: pytest.fail("a case was not lowered"))
                planner.plan(visit.arguments, H100)
            for step in fresh(visit.graph).plan(visit.arguments, H100).steps:
                assert not isinstance(step, KernelStep) or step.source.name in compiled

    check()


def test_open_ranges_of_a_model_with_flow_leave_out_what_no_gpu_can_launch(compiler):
    source = """(float[M] x, float[N] y, bool[1] keep) => (z) <int64[1] one = {1}> {
        column = Unsqueeze(x, one)  outer = Mul(column, y)  z = Compress<axis = 0>(outer, keep) }"""
    assert compile(parse(source), "cpu").warm_up(gpu="h100") == len(compiler.compiled) > 0


FRESH_PROCESS = """
import sys
from dimfuse import compile
from dimfuse.codegen.cache import KernelCache
from dimfuse.codegen.compiler import NoCompiler, compile_kernels
from dimfuse.codegen.ranges.space import dense_arguments, input_dims
from dimfuse.lowering.gpus import gpu_named
model, limits = compile("model.onnx", "cpu"), gpu_named("a100")
for sizes in [(3, 101), (1, 7), (4, 1), (2, 64)]:
    arguments = dense_arguments(model._graph, dict(zip(input_dims(model._graph), sizes)))
    steps = model._dispatcher.planner(model._graph).plan(arguments, limits).steps
    sources = [step.source for step in steps if hasattr(step, "source")]
    assert compile_kernels(sources, limits.capability, NoCompiler("none"), KernelCache("folder"))
"""


def test_the_command_fills_a_cache_for_another_process_with_no_compiler(
    compiler, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    onnx.save(encoder(), "model.onnx")
    with pytest.raises(SystemExit) as exit:
        main(["warm-up", "model.onnx", "--range", "batch=1:4", "--gpu", "sm_80", "--cache-dir", "folder"])
    assert exit.value.code == 0
    assert f"{len(compiler.compiled)} kernels" in capsys.readouterr().out
    subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS], check=True, env={**os.environ, "PYTHONHASHSEED": "7"}
    )


@pytest.mark.parametrize(
    ("ranges", "gpu", "error", "words"),
    [
        ({"K": (1, 2)}, "h100", InputError, "no dim 'K'"),
        ({"M": (5, 2)}, "h100", InputError, "the range of 'M'"),
        ({"M": "1:5"}, "h100", InputError, "the range of 'M'"),
        ({"M": (-1, 2)}, "h100", InputError, "from 0"),
        ({}, "voodoo", DeviceError, "unknown GPU 'voodoo'; use one of t4"),
    ],
)
def test_bad_ranges_are_refused(ranges, gpu, error, words):
    with pytest.raises(error, match=words):
        compile(parse(SOFTMAXES), "cpu").warm_up(ranges, gpu=gpu)


def test_with_no_gpu_and_no_compiler_only_the_command_fails(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("dimfuse._model.warm_up.find_compiler", lambda: NoCompiler("none"))
    onnx.save(parse(SOFTMAXES), path := tmp_path / "model.onnx")
    assert compile(path, "cpu").warm_up(M=4, N=4) == 0
    with pytest.raises(SystemExit) as exit:
        main(["warm-up", str(path), "--range", "M=4:4", "--range", "N=4:4", "--cache-dir", str(tmp_path)])
    assert exit.value.code == 1
    assert "there is no CUDA compiler" in capsys.readouterr().err


def test_a_cache_that_cannot_be_filled_is_an_error(compiler, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(DeviceError, match="cannot write to the cache"):
        compile(parse(SOFTMAXES), "cpu").warm_up(M=4, N=4, gpu="h100")


def test_rehearsals_have_the_products_of_calls_within_their_memory():
    model = compile(parse("(float16[M, 64] x, float16[64, 48] w) => (y) { y = MatMul(x, w) }"), "cpu")
    cases = cover(model._dispatcher.planner(model._graph), {dims.symbol("M"): range(2, 5001)}, H100)
    (plan,) = rehearsals(cases)
    assert {(step.n, step.k, step.dtype) for step in plan.steps} == {(48, 64, np.dtype(np.float16))}
    assert {2, 3, 4, 5000} < {step.m for step in plan.steps}
    assert min(slot.nbytes for slot in plan.slots) >= 5000 * 64 * 2


def test_lowering_a_case_does_not_hold_up_known_ones(monkeypatch):
    model = compile(parse(SOFTMAXES), "cpu")
    model.cuda_source(M=5, N=5)
    started, finished, lower = threading.Event(), threading.Event(), planner_module.lower

    def slow(*arguments):
        started.set()
        assert finished.wait(30)
        return lower(*arguments)

    monkeypatch.setattr(planner_module, "lower", slow)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(model.cuda_source, M=1, N=5)
        assert started.wait(30)
        model.cuda_source(M=70, N=900)
        finished.set()
        other.result()


@pytest.mark.gpu
def test_calls_after_a_warm_up_compile_nothing(monkeypatch):
    model, oracle = compile(encoder(), "cuda"), session(encoder())
    assert model.warm_up(batch=(2, 8), seq=(2, 128)) > 0
    monkeypatch.setattr("dimfuse.runtime.cuda.kernels.compile_kernels", lambda *_: pytest.fail("it compiled"))
    for batch, seq in np.random.default_rng(0).integers(2, (9, 129), (10, 2)).tolist():
        inputs = encoder_inputs(batch, seq)
        for got, wanted in zip(model(**inputs).values(), oracle.run(None, inputs), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


SERVING = """
import numpy as np, pytest
from dimfuse import DeviceError, compile
model, x = compile("model.onnx", "cuda", cache_dir="folder"), np.arange(8, dtype=np.float32)
with pytest.raises(DeviceError, match="not in the cache folder: there is no CUDA compiler"):
    model(x=x[:7])
assert model(x=x)["y"].tolist() == (-x).tolist()
"""


@pytest.mark.gpu
def test_a_gpu_host_with_no_compiler_runs_from_the_folder(tmp_path):
    onnx.save(parse("(float[N] x) => (y) { y = Neg(x) }"), tmp_path / "model.onnx")
    compile(tmp_path / "model.onnx", "cuda", cache_dir=tmp_path / "folder").warm_up(N=8)
    bare = {**os.environ, "DIMFUSE_COMPILER": "nvcc", "PATH": "", "CUDA_HOME": "", "CUDA_PATH": ""}
    subprocess.run([sys.executable, "-c", SERVING], cwd=tmp_path, env=bare, check=True)
