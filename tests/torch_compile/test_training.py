"""Backward graphs, against eager autograd."""

import pytest

from support.torch_programs import compile_afresh, torch

F = torch.nn.functional

FUNCTIONS = {
    "activations": lambda x, w, labels: F.gelu(x * w) + F.silu(x) + x.relu().tanh() + F.softplus(x),
    "softmax": lambda x, w, labels: (x + w).softmax(-1) * x.log_softmax(0),
    "layer norm": lambda x, w, labels: F.layer_norm(x, w.shape, w, w),
    "rms norm": lambda x, w, labels: F.rms_norm(x, w.shape, w),
    "group norm": lambda x, w, labels: F.group_norm(x[..., None] * w, 2, w, w),
    "cross entropy": lambda x, w, labels: F.cross_entropy(x * w, labels, ignore_index=1),
    "weighted loss": lambda x, w, labels: F.nll_loss(x * w, labels, w.detach(), reduction="none"),
    "views": lambda x, w, labels: torch.cat([x[:, 1:].flip(0), x[:, :1]], 1).T * w[:, None] + x[0, 0],
    "linear": lambda x, w, labels: F.linear(x, w[:, None] * w, w).amax(1),
}


def result_and_gradients(function, x, w, labels):
    result = function(x, w, labels)
    slope = torch.arange(result.numel(), device=x.device).add(1).cos().reshape(result.shape)
    return result, torch.autograd.grad(result, (x, w), slope.to(result.dtype))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients(name, place, stitched):
    compiled = compile_afresh(FUNCTIONS[name])
    generator = torch.Generator().manual_seed(0)
    for rows, columns in (3, 4), (5, 10):
        x, w = (torch.randn(shape, generator=generator) for shape in ((rows, columns), (columns,)))
        x, w = x.to(place).requires_grad_(), w.to(place).requires_grad_()
        labels = torch.arange(rows, device=place)
        got = result_and_gradients(compiled, x, w, labels)
        want = result_and_gradients(FUNCTIONS[name], x.double(), w.double(), labels)
        torch.testing.assert_close(got, want, rtol=2e-5, atol=2e-5, check_dtype=False)
    assert len(stitched.graphs) == 2  # Forward and backward.
    assert not stitched.left
