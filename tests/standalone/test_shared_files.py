"""Kernels of all routines can share a file, as they do in a library and in `cuda_source`."""

import subprocess
from importlib.resources import files

from dimfuse import compile
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.codegen.plan import KernelSource
from dimfuse.runtime.imitation.build import HERE
from support.mock_cuda import needs_compiler
from support.onnx_models import parse

EVERYTHING = """(
    float16[B, 8, H, W] x, float16[8, 8, 3, 3] dense, float16[8, 1, 3, 3] thin, int64[B, 8, H, W] places,
    float16[B, 8, H, 64] q, float16[H, H] mask, float[T, B, 4] steps, float[1, 32, 4] w, float[1, 32, 8] r
) => (a, b, c, d, e, f, g, h, i, j) <int64 last = {3}, int64[1] one = {1}> {
    a = Conv(x, dense)  b = Conv<group = 8>(x, thin)
    k = Transpose<perm = [0, 1, 3, 2]>(q)  s = MatMul(q, k)
    m = Add(s, mask)  p = Softmax(m)  c = MatMul(p, q)
    d = CumSum(x, last)  e, f = TopK(x, one)  g = ScatterElements<reduction = "add">(x, places, x)
    h, i = LSTM<hidden_size = 8>(steps, w, r)  j = Softmax(x) }"""


@needs_compiler
def test_no_two_routines_give_one_name_two_meanings():
    model = compile(parse(EVERYTHING), "cpu")
    sizes = ({"B": 2, "H": 16, "W": 16}, {"B": 2, "H": 1024, "W": 4096})
    kernels = dict.fromkeys(kernel for given in sizes for kernel in model._preview(given).kernels())
    headers = sorted(x.name for x in (files("dimfuse.codegen.cuda") / "routines").iterdir())
    rest = KernelSource("rest", "", tuple(name for name in headers if name.endswith(".cuh")))
    intrinsics = (HERE / "machine.h").read_text() + (HERE / "intrinsics.h").read_text()
    text = translation_unit([*kernels, rest], intrinsics)
    assert {"attention", "convolution", "depthwise", "scan", "sort", "scatter"} < {
        kernel.name.rpartition("_")[0] for kernel in kernels
    }
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", "-xc++", "-"], input=text, text=True, check=True)
