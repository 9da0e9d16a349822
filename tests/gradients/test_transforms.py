"""`grad`, `value_and_grad` and `vjp` as a user meets them."""

import numpy as np
import pytest

import dimfuse
from dimfuse import InputError, TraceError, grad, jit, ops, value_and_grad, vjp

pytestmark = pytest.mark.filterwarnings("ignore::dimfuse.CpuFallbackWarning")

X, W = np.linspace(-1, 2, 12).reshape(3, 4), np.array([0.5, -1, 2, 3])
close = np.testing.assert_allclose


def test_any_order_and_any_nesting_with_jit():
    for third in grad(grad(grad(np.sin))), jit(grad(jit(grad(grad(jit(np.sin)))))):
        close(third(0.5), -np.cos(0.5))


def test_nested_arguments_argnums_and_aux():
    def loss(params, x, *, power):
        y = x * params["w"] + params["more"][0]
        return (y**power).sum(), {"y": y, "name": "loss"}

    params = {"w": W, "more": [np.float32(1), np.arange(2), "text"], "unused": X}
    (value, aux), (by_params, by_x) = value_and_grad(loss, (0, -1), has_aux=True)(params, X, power=2)
    y = X * W + 1
    close(value, (y**2).sum())
    close(aux["y"], y)
    close(by_x, 2 * y * W)
    close(by_params["w"], (2 * y * X).sum(0))
    assert by_params["more"] == [np.float32(2 * y.sum()), None, None]
    assert by_params["more"][0].dtype == np.float32
    close(by_params["unused"], np.zeros_like(X), strict=True)
    assert grad(loss, has_aux=True)(params, X, power=2)[1]["name"] == "loss"


def test_perturbations_are_not_confused():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: vjp(lambda y: x * y * y, x)[1](x)[0])(2.0) == 24
    assert grad(lambda x, y: x * y * y, (0, 1))(3.0, 3.0) == (9, 18)
    assert jit(lambda x: grad(lambda a, b: a * b * b)(x, x))(3.0) == 9


def test_an_inner_jit_may_close_over_the_variable():
    close(grad(lambda w: jit(lambda x: (x * w).sum())(X))(W), X.sum(0))


def test_one_trace_serves_every_broadcast(device):
    traces = []

    def loss(a, b):
        traces.append(a)
        return (a * b).sum()

    gradient = grad(jit(loss, device=device), (0, 1))
    for a, b in (X, X + 1), (X[:1], X[:, :1]), (X[:0], X[:1]):
        wide_a, wide_b = np.broadcast_arrays(a, b)
        for got, x, other in zip(gradient(a, b), (a, b), (wide_b, wide_a), strict=True):
            close(got, other.sum(tuple(k for k in (0, 1) if x.shape[k] == 1), keepdims=True), strict=True)
    assert len(traces) == 1


def test_gradients_through_sizes_that_depend_on_data():
    close(grad(lambda x: (x[x > 0] ** 2).sum())(X), 2 * X * (X > 0))
    y, pullback = vjp(lambda x: np.exp(x[x > 0]), X)
    close(pullback(np.ones_like(y))[0], np.exp(X) * (X > 0))


def test_a_pullback_runs_later_and_often(device):
    traces = []

    def layer(x, w):
        traces.append(x)
        y = np.tanh(x @ w)
        return {"y": y, "best": y.argmax(), "total": y.sum()}, "aux"

    compiled, w = jit(layer, device=device), X.T[:, :2].copy()
    for x in X, X[:2]:
        result, pullback, aux = vjp(compiled, x, w, has_aux=True)
        slope = 1 - np.tanh(x @ w) ** 2
        close(result["y"], np.tanh(x @ w))
        result["y"][...] = 0
        for total in None, 2.0:
            by_x, by_w = pullback({"total": total, "y": x[:, :2].copy(), "best": None})
            close(by_x, ((x[:, :2] + (total or 0)) * slope) @ w.T)
            close(by_w, x.T @ ((x[:, :2] + (total or 0)) * slope))
    assert (aux, len(traces)) == ("aux", 1)


def test_a_pullback_does_not_see_later_writes():
    params = {"w": W.copy()}
    result, pullback = vjp(lambda params: np.sin(params["w"]).cumprod(), params)
    (expected,) = pullback(W)
    params["w"] += 1
    result += 1
    params.clear()
    for later in pullback, jit(pullback):
        close(later(W)[0]["w"], expected["w"])


@pytest.mark.gpu
def test_a_pullback_keeps_its_own_copy_of_a_cupy_array():
    cupy = pytest.importorskip("cupy")
    w = cupy.asarray(W)
    _, pullback = vjp(np.sin, w)
    w += 1
    close(pullback(cupy.asarray(W))[0].get(), W * np.cos(W))


def test_a_pullback_refuses_a_tensor_that_was_written_to():
    torch = pytest.importorskip("torch")
    w = torch.tensor(W)
    _, pullback = vjp(lambda params: np.sin(params["w"]), {"w": w})
    close(pullback(w)[0]["w"].numpy(), W * np.cos(W))
    w[:1] += 1
    with pytest.raises(InputError, match=r"primals\[0\]\['w'\] was written to"):
        pullback(w)
    with torch.inference_mode():
        close(vjp(np.sin, torch.tensor(W))[1](W)[0].numpy(), W * np.cos(W))


def test_a_pullback_can_be_compiled_and_differentiated():
    _, pullback = vjp(np.sin, W)
    close(jit(pullback)(W)[0], W * np.cos(W))
    close(grad(lambda g: pullback(g)[0].sum())(W), np.cos(W))


def test_a_pullback_keeps_only_what_is_costly():
    def block(x, w):
        return ops.gelu(ops.layer_norm(x) @ w) * 2

    compiled = jit(block)
    vjp(compiled, X, X.T)
    (forward,) = compiled._derived.values()
    *_, residuals = forward(X, X.T)
    assert len(residuals) == 1
    close(residuals[0], ops.layer_norm(X) @ X.T, atol=1e-12)


def test_torch_tensors_get_torch_gradients():
    torch = pytest.importorskip("torch")
    x = torch.tensor(W)
    assert torch.equal(grad(lambda x: (x * x).sum())(x), 2 * x)
    assert torch.equal(vjp(lambda x: x * x, x)[1](x)[0], 2 * x * x)


def cross_entropy(logits, labels):
    return -np.take_along_axis(ops.log_softmax(logits), labels[:, None], 1)[:, 0]


def indexed_cross_entropy(logits, labels):
    return ops.logsumexp(logits) - logits[ops.arange(logits.shape[0]), labels]


def swiglu(x):
    gate, up = np.split(x, 2, -1)
    return gate * ops.sigmoid(gate) * up


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("function", "operands", "most"),
    [
        (lambda x, w, b: ops.layer_norm(x) * w + b, "xww", 2),
        (lambda x, w: ops.rms_norm(x) * w, "xw", 2),
        (cross_entropy, "xi", 1),
        (indexed_cross_entropy, "xi", 1),
        (swiglu, "x", 1),
        (lambda gate, up: gate * ops.sigmoid(gate) * up, "xx", 1),
    ],
)
def test_backward_passes_fuse(function, operands, most, dtype):
    def arguments(rows):
        arrays = {"x": np.zeros((rows, 1024), dtype), "w": np.zeros(1024, dtype), "i": np.zeros(rows, int)}
        return [arrays[letter] for letter in operands]

    cotangent = np.zeros((16384, *function(*arguments(1)).shape[1:]), dtype)
    backward = jit(lambda g, *primals: vjp(function, *primals)[1](g))
    explanation = dimfuse.explain(backward, cotangent, *arguments(16384))
    assert len(explanation.kernels) <= most, explanation


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(np.sin)(W), TraceError, "real scalar, got Tensor.float64"),
        (lambda: grad(lambda x: (x, x))(1.0), TraceError, "real scalar"),
        (lambda: grad(np.sum)(np.arange(3)), TraceError, "argument 0 holds no floats"),
        (lambda: grad(lambda n: n * 1.0)(3), TraceError, "argument 0 holds no floats: 3"),
        (lambda: grad(np.sin, 1)(1.0), TraceError, r"argnums \[1\] must name"),
        (lambda: grad(np.sin, (0, 0))(1.0), TraceError, "distinct"),
        (lambda: grad(np.sin, "x"), TypeError, "argnums must be"),
        (lambda: grad(np.sin, has_aux=True)(1.0), TraceError, "must return a pair"),
        (lambda: grad(lambda x: float(x) * x)(1.0), TraceError, "has no values yet"),
        (lambda: vjp(np.sin, W)[1](X), InputError, r"must have the shape \[4\], got \[3, 4\]"),
        (lambda: vjp(lambda x: (x, x), W)[1](W), TraceError, "must be a sequence of 2"),
        (lambda: jit(lambda x: vjp(np.sin, x)[1](x[:1]))(W), InputError, "axis 0 of the cotangent"),
        (lambda: jit(lambda x: vjp(np.sin, x))(W)[1](W), TraceError, "outside the function that made it"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
