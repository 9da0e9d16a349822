"""An input in the other precision is converted by a kernel that `warm_up` builds and `cache_dir` holds."""

import os
import subprocess
import sys

import onnx
import pytest

from dimfuse import compile
from dimfuse.codegen.cache import KernelCache
from dimfuse.codegen.compiler import NoCompiler, compile_kernels
from dimfuse.lowering.gpus import gpu_named
from dimfuse.shapes.dtypes import FLOAT16
from dimfuse.shapes.signature import Argument
from support.onnx_models import parse

MODEL = parse("(float[N, 4] x) => (y) { y = Neg(x) }")


class Texts:
    """A compiler whose output is its input."""

    name, toolkit = "texts", NoCompiler("").toolkit

    def compile(self, text, architecture):
        return text.encode()


def test_warm_up_puts_the_conversions_in_the_folder(monkeypatch, tmp_path):
    monkeypatch.setattr("dimfuse._model.warm_up.find_compiler", Texts)
    model, limits = compile(MODEL, "cpu", dtype="float16", cache_dir=tmp_path), gpu_named("h100")
    model.warm_up(N=(1, 5000), gpu="h100")
    ((dispatcher, graph),) = model._adapt.programs()
    for rows in 1, 3, 4999:
        (step,) = dispatcher.planner(graph).plan([Argument.contiguous(FLOAT16, (rows, 4))], limits).steps
        cache = KernelCache(dispatcher.cache_dir)
        assert compile_kernels([step.source], limits.capability, NoCompiler("none"), cache)
    assert dispatcher.cache_dir == tmp_path


SERVING = """
import torch
from dimfuse import compile
model = compile("model.onnx", "cuda", dtype="float16", cache_dir="folder")
x = torch.arange(32, dtype=torch.float16).reshape(8, 4).cuda()
assert model(x=x)["y"].tolist() == (-x).tolist()
"""


@pytest.mark.gpu
def test_a_host_with_no_compiler_converts_an_input_on_the_gpu(tmp_path):
    pytest.importorskip("torch")
    onnx.save(MODEL, tmp_path / "model.onnx")
    compile(MODEL, "cuda", dtype="float16", cache_dir=tmp_path / "folder").warm_up(N=8)
    bare = {**os.environ, "DIMFUSE_COMPILER": "nvcc", "PATH": "", "CUDA_HOME": "", "CUDA_PATH": ""}
    bare["DIMFUSE_CACHE_DIR"] = str(tmp_path / "empty")
    subprocess.run([sys.executable, "-c", SERVING], cwd=tmp_path, env=bare, check=True)
