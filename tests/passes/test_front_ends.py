"""One pattern, and the programs of every front end."""

import numpy as np
import pytest
from onnx import numpy_helper

import dimfuse
from dimfuse import compile, options, rewrite
from support import passes as patterns
from support.corpus import SHARED, needs_corpus
from support.onnx_models import parse, session
from support.passes import itself, normal

HALVING = rewrite(lambda x, w: x @ w, lambda x, w: x @ (w / 2).astype(w.dtype), constants="w")


def with_weights(text, **weights):
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


LAYER = """(float[N, 8] x) => (y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    h = Gemm<transB = 1>(x, w, b)
    scaled = Div(h, root)  e = Erf(scaled)  shifted = Add(e, one)  m = Mul(h, shifted)  g = Mul(m, half)
    n = LayerNormalization<epsilon = 0.01>(g, b, b)
    s = Sigmoid(n)  y = Mul(s, n)
}"""


@pytest.mark.parametrize("name", ["gelu", "activated_product", "layer_norm", "swish"])
def test_onnx(name):
    model, x = with_weights(LAYER, w=normal(6, 8), b=normal(6)), normal(3, 8)
    compiled = compile(model, "cpu", passes=[itself(getattr(patterns, name))])
    np.testing.assert_allclose(compiled(x=x)["y"], session(model).run(None, {"x": x})[0], atol=1e-5)
    assert f"pass {name}: 1 match" in str(compiled.explain())


def test_a_pass_sees_the_weights_of_the_file_before_they_are_halved(device):
    w, x = normal(8, 16), normal(3, 8)
    model = with_weights("(float[N, 8] x) => (y) { y = MatMul(x, w) }", w=w)
    passes = [itself(lambda x, w: x @ w, constants="w", when=lambda w: w.dtype == np.float32), HALVING]
    compiled = compile(model, device, dtype="float16", passes=passes)
    np.testing.assert_allclose(compiled(x=x)["y"], x @ w / 2, atol=1e-2)
    assert [len(report.matches) for report in compiled.explain().passes] == [1, 1]


@needs_corpus
@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("models/bert-dynamo.onnx", {"gelu": 2, "layer_norm": 5, "activated_product": 2, "swish": 0}),
        ("models/gpt2_past-legacy.onnx", {"gelu": 0, "gelu_tanh": 2, "layer_norm": 5}),
        ("models/llama_kv-legacy.onnx", {"rms_norm": 5, "swish": 2, "rotated": 4, "added_and_normalised": 4}),
        ("paddle/llama_block.json", {"rms_norm": 2, "rotated": 2, "weighted": 1, "swish": 1}),
    ],
)
def test_real_models(path, counts):
    graph = compile(SHARED / path, "cpu")._graph
    found = {name: len(itself(getattr(patterns, name)).apply(graph).passes[0].matches) for name in counts}
    assert found == counts


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    yield module
    module._dynamo.reset()


def compiled_with(torch, module, *passes):
    from dimfuse.torch_backend import backend

    return torch.compile(module, backend=backend, dynamic=True, options={"passes": passes})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch(torch, dtype):
    linear = torch.nn.Linear(8, 8, dtype=getattr(torch, dtype))

    def block(x):
        h = torch.nn.functional.gelu(linear(x))
        wide = h.float()
        h = linear.bias * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(h.dtype)
        heads = torch.nn.functional.silu(h).view(*h.shape[:2], 2, 4).transpose(1, 2)
        return torch.softmax(heads @ heads.mT, -1) @ heads

    names = "activated_product", "rms_norm", "swish", "weighted"
    compiled = compiled_with(torch, block, *(itself(getattr(patterns, name)) for name in names))
    x = torch.from_numpy(normal(3, 5, 8)).to(linear.weight.dtype)
    with torch.no_grad():
        torch.testing.assert_close(compiled(x), block(x), rtol=0, atol=1e-5 if dtype == "float32" else 2e-2)
        (segment,) = dimfuse.explain(compiled, x).segments
    assert [len(report.matches) for report in segment.passes] == [1] * len(names)


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_parameters_are_constants_in_inference_for_as_long_as_they_stay(torch, place):
    first, second = (torch.nn.Sequential(torch.nn.Linear(8, 4, bias=False)).to(place) for _ in range(2))
    x = torch.from_numpy(normal(3, 5, 8)).to(place)
    compiled = {module: compiled_with(torch, module, HALVING) for module in (first, second)}
    with torch.no_grad():
        for module in first, second, first, second:
            torch.testing.assert_close(compiled[module](x), module(x) / 2)
            first[0].weight.add_(1)
    torch.testing.assert_close(compiled[first](x), first(x))

    second[0].weight.grad = torch.ones_like(second[0].weight)
    torch.optim.Adam(second.parameters(), lr=1, fused=True).step()  # It leaves the weight's version as it is.
    with torch.no_grad():
        torch.testing.assert_close(compiled[second](x), second(x) / 2)


def test_torch_s_backward_pass_is_rewritten_too(torch):
    x = torch.linspace(0, 1, 5, requires_grad=True)
    compiled_with(torch, lambda x: x.sin(), rewrite(np.cos, np.exp))(x).sum().backward()
    torch.testing.assert_close(x.grad, x.detach().exp())


def test_options_choose_torch_s_ops_by_type(torch):
    compiled = compiled_with(torch, lambda x: (x + 1).softmax(-1) * 2, options(fuse=False, ops="softmax"))
    (segment,) = dimfuse.explain(compiled, torch.ones(3, 8)).segments
    assert len(segment.kernels) == 3
