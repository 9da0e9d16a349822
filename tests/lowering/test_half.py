"""`compile(dtype=)`: what is computed in half precision, and what keeps its range."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from dimfuse import InputError, compile
from dimfuse._cli.encoder import encoder, encoder_inputs
from support.kernels import sample
from support.onnx_models import parse, session

LAYERS = [
    "{y} = MatMul({x}, w)",
    "{y} = Gemm<transB = 1>({x}, w, b)",
    "{y} = Add({x}, x)",
    "{y} = Tanh({x})",
    "{y} = LayerNormalization({x}, b)",
    "{y}_t = Transpose({x}) {y}_s = MatMul({x}, {y}_t) {y}_p = Softmax({y}_s) {y} = MatMul({y}_p, {x})",
]


def model_of(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(LAYERS), min_size=1, max_size=4),
    st.sampled_from([np.float16, ml_dtypes.bfloat16]),
)
def test_results_are_close_and_keep_their_type(layers, dtype):
    names = ["x", *(f"t{k}" for k in range(len(layers)))]
    body = " ".join(layer.format(x=x, y=y) for layer, x, y in zip(layers, names, names[1:], strict=False))
    proto = model_of(
        f"(float[n, 72] x) => (float[n, 72] {names[-1]}) {{ {body} }}",
        w=sample((72, 72)) / 19,
        b=sample(72) / 9,
    )
    x = sample((5, 72), seed=1) / 7
    (got,), (want,) = compile(proto, "cpu", dtype=dtype)(x=x).values(), session(proto).run(None, {"x": x})
    assert got.dtype == np.float32
    assert error(got, want) < 4 * ml_dtypes.finfo(dtype).eps


def test_an_encoder_moves_half_the_bytes(kernel_device):
    half, single = (compile(encoder(), kernel_device, dtype=dtype) for dtype in ("float16", "float32"))
    inputs = encoder_inputs(2, 7)
    assert error(half(**inputs)["hidden"], session(encoder()).run(["hidden"], inputs)[0]) < 2**-9
    moved = [sum(kernel.bytes_moved for kernel in x.explain(batch=8, seq=64).kernels) for x in (half, single)]
    assert moved[0] < 0.6 * moved[1]


def test_squares_masks_and_angles_keep_their_range(device):
    proto = model_of(
        """(float[n, 8] x, int64[n, 1] position) => (float[n, 8] normed, float[n, 8] even, float[n, 2] sine) {
            h = MatMul(x, w)  square = Mul(h, h)  mean = ReduceMean(square, last)  root = Sqrt(mean)
            normed = Div(h, root)  masked = Add(h, lowest)  even = Softmax(masked)
            p = Cast<to = 1>(position)  angle = MatMul(p, frequencies)  sine = Sin(angle)
        }""",
        w=1024 * np.eye(8, dtype=np.float32),
        last=np.array([-1]),
        lowest=np.array(np.finfo(np.float32).min),
        frequencies=np.array([[1, 0.1]], np.float32),
    )
    inputs = {"x": sample((2, 8)), "position": np.array([[4097], [70001]])}
    results = compile(proto, device, dtype="float16")(**inputs)
    for got, want in zip(results.values(), session(proto).run(None, inputs), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_the_peaks_of_an_input_equal_their_pooled_values(device):
    proto = parse(
        """(float[1, 1, n] x) => (bool[1, 1, n] peak) {
            most = MaxPool<kernel_shape = [3], pads = [1, 1]>(x)  peak = Equal(most, x) }"""
    )
    x = np.float32([[[0.1, 0.7, 0.3, 1e6, 0.2]]])
    assert compile(proto, device, dtype="float16")(x=x)["peak"].ravel().tolist() == [0, 1, 0, 1, 0]


def test_a_kept_result_of_a_branch_may_be_read_by_a_product_in_another():
    proto = model_of(
        """(float[n, 8] x, bool c) => (float[n, 8] kept, float[n, 8] other, float[n, 8] y) {
            kept, other = If(c) <
                then_branch = g () => (float[] a, float[] b) { a = Neg(x)  b = Abs(x) },
                else_branch = g () => (float[] a, float[] b) { a = Abs(x)  b = Neg(x) }>
            y = If(c) <
                then_branch = g () => (float[] p) { p = MatMul(kept, w) },
                else_branch = g () => (float[] p) { p = Neg(other) }>
        }""",
        w=np.eye(8, dtype=np.float32),
    )
    x = sample((3, 8))
    results = compile(proto, "cpu", dtype="float16", keep_on_device=["kept"])(x=x, c=np.array(True))
    np.testing.assert_array_equal(results["kept"], -x.astype(np.float16), strict=True)
    np.testing.assert_array_equal(results["y"], -x, strict=True)


def test_inputs_may_come_in_either_precision():
    model = compile(model_of("(float[n, 8] x) => (float[n, 8] y) { y = Relu(x) }"), "cpu", dtype="float16")
    x = sample((3, 8))
    np.testing.assert_array_equal(model(x=x.astype(np.float16))["y"], np.maximum(x, 0), strict=True)
    with pytest.raises(InputError, match="float64"):
        model(x=x.astype(np.float64))


@pytest.mark.parametrize("dtype", ["int8", np.float64, "half precision", 16])
def test_other_types_are_refused(dtype):
    with pytest.raises(InputError, match="dtype must be 'float16', 'bfloat16' or 'float32'"):
        compile(encoder(), "cpu", dtype=dtype)


def test_an_unknown_output_cannot_be_kept():
    with pytest.raises(InputError, match="keep_on_device names 'cache', but the model's outputs are"):
        compile(encoder(), "cpu", keep_on_device=["cache"])
