"""`scaled_dot_product_attention` through the back end, against torch in float64."""

import pytest

from dimfuse.lowering.attention import recover
from dimfuse.lowering.simplify import simplify
from support.torch_programs import compile_afresh, torch

F, BACKENDS = torch.nn.functional, torch.nn.attention.SDPBackend
CUDA = [BACKENDS.FLASH_ATTENTION, BACKENDS.EFFICIENT_ATTENTION, BACKENDS.CUDNN_ATTENTION, BACKENDS.MATH]
KERNELS = [
    *(("cpu", backend) for backend in (BACKENDS.FLASH_ATTENTION, BACKENDS.MATH)),
    *(pytest.param("cuda", backend, marks=pytest.mark.gpu) for backend in CUDA),
]


def attentions_in_one_segment(stitched):
    assert not stitched.left
    (graph,) = stitched.graphs
    return [node.output.dtype.name for node in recover(simplify(graph)).nodes if node.op == "attention"]


@pytest.mark.parametrize(("place", "backend"), KERNELS, ids=str)
def test_each_kernel_of_torch_becomes_ours(place, backend, stitched):
    takes_mask = (place, backend) != ("cuda", BACKENDS.FLASH_ATTENTION)

    def attend(q, k, v, mask):
        causal = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return causal, F.scaled_dot_product_attention(q, k, v, mask if takes_mask else None, scale=0.2)

    torch.manual_seed(0)
    compiled = compile_afresh(attend)
    for length in 37, 75:
        q, k, v = torch.randn(3, 2, length, 4, 32, device=place).half().transpose(2, 3)
        mask = torch.rand(2, 1, length, length, device=place) < 0.7
        mask[0, 0, 1] = False
        with torch.nn.attention.sdpa_kernel(backend):
            got, eager = compiled(q, k, v, mask), attend(q, k, v, mask)
        want = attend(q.double(), k.double(), v.double(), mask)
        want[1][0, :, 1] = eager[1][0, :, 1]  # The kernels differ on a row that is all masked.
        torch.testing.assert_close([x.double() for x in got], want, atol=2e-3, rtol=1e-3)
    assert attentions_in_one_segment(stitched) == ["float16"] * 2


def test_training_is_left_to_torch(stitched):
    def loss(x):
        return F.scaled_dot_product_attention(x, 2 * x, x).sum()

    x = torch.randn(2, 3, 5, 8, requires_grad=True)
    torch.testing.assert_close(*(torch.autograd.grad(f(x), x) for f in (compile_afresh(loss), loss)))
    assert any("attention" in op for op in stitched.left)


@pytest.mark.parametrize("family", ["Bert", "Llama"])
def test_a_transformer_is_one_segment(place, family, stitched):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 128, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=50, num_hidden_layers=1, use_cache=False, **sizes
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}Model")(config).to(place, torch.bfloat16).eval()
    tokens = torch.randint(50, (3, 7), device=place)
    with torch.no_grad():
        got, eager = compile_afresh(model)(tokens)[0], model(tokens)[0]
        exact = model.double()(tokens)[0]
    assert (got - exact).norm() <= 2 * (eager - exact).norm()
    assert attentions_in_one_segment(stitched) == ["bfloat16"]
