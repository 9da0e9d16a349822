"""The pass that holds weights in 4 bits, through each front end."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import dimfuse
from dimfuse.quantize import Int4Matrix, int4
from dimfuse.testing import assert_agrees

RANDOM = np.random.default_rng(0)
W, BIAS, X = (RANDOM.standard_normal(shape, np.float32) for shape in [(300, 270), 270, (3, 300)])


def rounded(w, *options, **more):
    return Int4Matrix.quantize(w, *options, **more).dequantize().astype(float)


def gemm():
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "w", "bias"], ["y"], transB=1)],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", len(W)])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(W.T, "w"), numpy_helper.from_array(BIAS, "bias")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_model_multiplies_by_the_rounded_weights(device, symmetric):
    model = dimfuse.compile(gemm(), device, passes=[int4(64, symmetric=symmetric)])
    assert_agrees(model(x=X)["y"], X @ rounded(W, 64, symmetric=symmetric) + BIAS)
    assert len(model.explain(rows=3).kernels) == 1
    assert model.memory(rows=3).weight_bytes < W.nbytes / 5


def test_it_goes_with_half_precision(device):
    model = dimfuse.compile(gemm(), device, passes=[int4()], dtype="float16")
    half = X.astype(np.float16) @ rounded(W).astype(np.float16) + BIAS
    assert_agrees(model(x=X)["y"], X @ rounded(W) + BIAS, half)
    assert "const Half*" in model.cuda_source(rows=3)


def test_the_schedule_follows_the_number_of_rows():
    model = dimfuse.compile(gemm(), passes=[int4()])
    schedules = {kernel.schedule for rows in (1, 9, 200) for kernel in model.explain(rows=rows).kernels}
    assert sum("4-bit" in schedule for schedule in schedules) == 3


@pytest.mark.parametrize("w", [W[:31], W[:, :31], W.astype(np.float64), np.where(W > 3, np.nan, W)])
def test_what_does_not_suit_stays(w):
    x = X[:, : len(w)].astype(w.dtype)
    np.testing.assert_array_equal(dimfuse.jit(lambda x: x @ w, device="cpu", passes=[int4()])(x), x @ w)


def test_a_condition_spares_a_product():
    narrow = W[:, :40]
    both = dimfuse.jit(
        lambda x: (x @ W, x @ narrow), device="cpu", passes=[int4(when=lambda x, w: w.shape[1] > 40)]
    )
    assert_agrees(both(X), (X @ rounded(W), X @ narrow.astype(float)))


def test_the_parameters_of_a_torch_module():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(*W.shape, bias=False)
    layer.weight.data = torch.tensor(W.T)
    with torch.no_grad():
        got = torch.compile(layer, backend="dimfuse", options={"passes": [int4()], "device": "cpu"})(
            torch.tensor(X)
        )
    assert_agrees(got.numpy(), X @ rounded(W))
