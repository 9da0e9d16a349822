"""The text that lowering ends in: nvcc takes it, there is little of it, and no model can write to it."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from dimfuse import ops
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.codegen.host_python import HostPrinter
from dimfuse.codegen.planner import Planner
from dimfuse.lowering import grouping, op_formulas
from dimfuse.lowering.limits import H100
from dimfuse.shapes import dims
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT32, INT64
from dimfuse.shapes.graph import Source
from dimfuse.shapes.tensor import TensorType
from support.kernels import Planned, dense

A100 = replace(H100, capability=(8, 0), multiprocessors=108, blocks_per_cluster=1)
FAMILIES = [
    (lambda x: ops.gelu(np.concatenate([x[:, 1:], x], 1)), dense(999, 333, dtype=BFLOAT16)),
    (lambda x: x[x[:, 0] // 3] ** x, dense(2**21, 1111, dtype="int8")),
    (lambda x: x.T.reshape(-1).astype(np.float16), dense(999, 333, dtype="float64")),
    (ops.softmax, dense(999, 333, dtype="float16")),
    (ops.softmax, dense(999, 100_000)),
    (ops.layer_norm, dense(2, 2**24)),
    (lambda x: (x.argmax(0), x.any(0)), dense(100_000, 333)),
    (lambda x: (x.max(1), x.sum(0)), dense(100_000, 1024)),
]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("limits", [A100, H100], ids=["sm_80", "sm_90"])
def test_nvcc_builds_every_family(tmp_path, limits):
    steps = [step for f, x in FAMILIES for step in Planned(f, x, limits=limits).plan(x).steps]
    sources = dict.fromkeys(step.source for step in steps)
    assert {source.name.split("_")[0] for source in sources} == {"pointwise", "transpose", "rows", "columns"}
    assert any(step.cluster > 1 for step in steps) == (limits is H100)
    (tmp_path / "all.cu").write_text(translation_unit(sources))
    command = ["nvcc", "-cubin", "-std=c++17", "-arch=sm_{}{}".format(*limits.capability), "all.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(source.name.encode() in (tmp_path / "all.cubin").read_bytes() for source in sources)


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16], ids=str)
def test_softmax_needs_few_variants_for_all_sizes(dtype):
    planned = Planned(ops.softmax, dense(1, 1, dtype=dtype))
    longer = {int(1.07**k) // 8 * 8 + odd for k in range(70, 171) for odd in (0, 1)}
    lengths = {*range(1, 130), *longer, *(2**k for k in range(17)), 100_000}
    shapes = [(rows, length) for rows in (1, 2, 7, 64, 1000, 16384, 2**20) for length in lengths]
    sources = {step.source for shape in shapes for step in planned.plan(dense(*shape, dtype=dtype)).steps}
    assert len(sources) <= 40


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [x[k:, ::-1, k:] for k in range(12)],
        lambda x: np.concatenate([x[:, k:] * k for k in range(12)], 1),
    ],
    ids=["side by side", "concat"],
)
def test_no_kernel_has_more_parameters_than_allowed(monkeypatch, function):
    for module in grouping, op_formulas:
        monkeypatch.setattr(module, "MOST_PARAMETERS", 50)
    x = dense(20, 20, 20)._replace(strides=(2000, 50, 1))
    steps = Planned(function, x).plan(x).steps
    assert all(len(step.slots) + len(step.scalars) <= 50 for step in steps)
    assert 1 < len(steps) <= 9


@pytest.mark.parametrize(
    "hostile", ["*/ EVIL(); /*", "\nEVIL()\n", "\rEVIL()", "EVIL() \\", "'\"+EVIL()+\"'"]
)
def test_names_from_a_model_never_become_code(hostile):
    builder, (rows, count) = GraphBuilder(), (dims.symbol(hostile + k) for k in "12")
    table = builder.input(hostile, TensorType(FLOAT32, (rows, dims.as_dim(8))))
    ids = builder.input(hostile + "i", TensorType(INT64, (count,)))
    with builder.at(Source(hostile, hostile, hostile)):
        picked = builder.add("gather", table, ids, wrap=True)
        result = builder.add("softmax", builder.add("concat", picked, table, axis=0), axes=(1,))
    program, recorder = Planner(builder.finish([result])).record([dense(5, 8), dense(3, dtype=INT64)], H100)
    assert "EVIL" not in HostPrinter(program).text
    text = translation_unit(step.source for step in recorder.finish().steps)
    assert "EVIL(" not in text
    assert all(line.startswith("// ") and "\\" not in line for line in text.splitlines() if "EVIL" in line)


def test_dims_named_as_lowering_names_its_own_stay_apart():
    names = [f"{stem}{k}" for stem in ("stride", "n", "s", "part") for k in range(2)] + ["stride8"]
    builder = GraphBuilder()
    x = builder.input("x", TensorType(FLOAT32, tuple(map(dims.symbol, names))))
    dull = GraphBuilder()
    y = dull.input("x", TensorType(FLOAT32, tuple(dims.symbol(f"d{k}") for k in range(len(names)))))
    spaced = dense(2, 3, 2, 3, 2, 3, 2, 3, 7)._replace(shape=(2, 3, 2, 3, 2, 3, 2, 3, 4))
    graphs = builder.finish([builder.add("neg", x)]), dull.finish([dull.add("neg", y)])
    ours, theirs = (Planner(graph).plan([spaced], H100) for graph in graphs)
    assert ours == theirs
