"""Backward graphs, against eager autograd."""

import re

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
    "embedding": lambda x, w, labels: F.embedding(labels.repeat(2, 1) // 2, x * w, padding_idx=1),
    "gather by labels": lambda x, w, labels: (x * w).gather(1, labels[:, None]),
    "loss of an image": lambda x, w, labels: F.cross_entropy(
        x.T[None] * w[:, None], labels[None], w.detach().abs()
    ),
    "loss of one sample": lambda x, w, labels: F.cross_entropy(x[0] * w, labels[1], reduction="none"),
    "smoothed loss": lambda x, w, labels: F.cross_entropy(
        x * w, labels, label_smoothing=0.25, reduction="sum"
    ),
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


@pytest.mark.parametrize(
    "function",
    [lambda x, labels: F.cross_entropy(x.float(), labels), lambda x, _: x.float().softmax(1).bfloat16()],
)
def test_no_float32_matrix_is_saved(function):
    logits, saved = torch.randn(6, 50).bfloat16().requires_grad_(), []
    compiled = compile_afresh(function)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compiled(logits, torch.arange(6))
    assert [x.data_ptr() for x in saved if x.numel() > 6] == [logits.data_ptr()]


class Transformer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = torch.nn.Embedding(11, 16), torch.nn.LayerNorm(16)
        self.mix, self.widen, self.head = (torch.nn.Linear(*n) for n in ((16, 48), (16, 24), (12, 11)))

    def forward(self, tokens, labels, drop):
        h = drop(self.embed(tokens))
        q, k, v = self.mix(self.norm(h)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        h = h + drop(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        gate, up = self.widen(h).chunk(2, -1)
        return F.cross_entropy(self.head(F.silu(gate) * up).flatten(0, 1), labels.flatten())

    @staticmethod
    def batch(count, length):
        return torch.randint(11, (2, count, length)).unbind()


class Convolutional(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 4, 3, bias=False), torch.nn.Conv2d(4, 6, 1)
        self.norm, self.head = torch.nn.BatchNorm2d(4), torch.nn.Linear(6, 5)

    def forward(self, images, labels, drop):
        h = self.second(F.max_pool2d(self.norm(self.first(images)).relu(), 2))
        return F.cross_entropy(self.head(drop(F.adaptive_avg_pool2d(F.gelu(h), 1).flatten(1))), labels)

    @staticmethod
    def batch(count, length):
        return torch.randn(count, 3, length, length + 2), torch.randint(5, (count,))


@pytest.mark.parametrize(
    ("kind", "left"),
    [(Transformer, "randint|attention"), (Convolutional, "randint|convolution|max_pool")],
)
def test_a_step_of_a_model(kind, left, place, stitched):
    """The compiled step tells what it dropped, so that eager torch can drop the same."""
    torch.manual_seed(0)
    model = kind().to(place, torch.float64)

    def with_masks(*batch):
        dropped = []
        loss = model(*batch, lambda x: dropped.append(F.dropout(x, 0.2)) or dropped[-1])
        return loss, [x != 0 for x in dropped]

    compiled = compile_afresh(with_masks)
    for size in (2, 7), (5, 10):
        batch = [
            x.to(place, torch.float64 if x.is_floating_point() else None, copy=True)
            for x in kind.batch(*size)
        ]
        loss, masks = compiled(*batch)
        exact = model(*batch, lambda x, masks=masks: x * masks.pop(0) / 0.8)
        got, want = ((y, torch.autograd.grad(y, [*model.parameters()])) for y in (loss, exact))
        torch.testing.assert_close(got, want)
    assert [op for op in stitched.left if not re.search(left, op)] == []


def test_a_graph_may_be_retained():
    x = torch.randn(3, 4, requires_grad=True)
    y = compile_afresh(lambda x: (x @ x.T).sin().sum())(x)
    (want,) = torch.autograd.grad((x @ x.T).sin().sum(), x)
    for retain in True, False:
        torch.testing.assert_close(*torch.autograd.grad(y, x, retain_graph=retain), want)
