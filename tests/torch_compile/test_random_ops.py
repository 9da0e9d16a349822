"""Random ops: their distributions, and how they follow torch's generator."""

import pytest

from support.torch_programs import compile_afresh, torch

F = torch.nn.functional
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

SEED = ["aten.randint.low"]


def draws(x):
    like = {"dtype": x.dtype, "device": x.device}
    return [
        *(torch.rand(x.shape, **like), torch.rand_like(x), x.clone().uniform_(-1, 3)),
        *(torch.randn(x.shape, **like), torch.randn_like(x), x.clone().normal_(2, 3)),
        *(torch.bernoulli(x), x.new_empty(x.shape).bernoulli_(0.9), torch.ones_like(x).bernoulli_(x)),
        *(torch.randint(-3, x.shape[0], x.shape, device=x.device), torch.randint_like(x.long(), 7)),
        *(F.dropout(x, 0.3), F.dropout(x, 1.0), F.dropout(x, 0.3, training=False)),
    ]


def test_draws_have_the_types_layouts_and_distributions_of_eager(place, stitched):
    torch.manual_seed(0)
    x = torch.full((200, 100), 0.25, device=place).T
    got = compile_afresh(draws)(x)
    for ours, theirs in zip(got, draws(x), strict=True):
        assert (ours.dtype, ours.shape, ours.stride()) == (theirs.dtype, theirs.shape, theirs.stride())
        ours, theirs = (y.flatten().sort().values for y in (ours, theirs))
        below = [torch.searchsorted(y, theirs + 1e-6) for y in (ours, theirs)]
        assert (below[0] - below[1]).abs().max() < 0.025 * x.numel()  # Kolmogorov-Smirnov, at p = 1e-5.
    assert not torch.equal(got[0], got[1])
    assert (stitched.left, len(stitched.graphs)) == (SEED, 1)


def test_calls_differ_and_a_manual_seed_repeats_them(place):
    compiled, x = compile_afresh(lambda x: F.dropout(x)), torch.ones(1000, device=place)
    runs = []
    for _ in range(2):
        torch.manual_seed(1)
        runs.append(torch.stack([compiled(x), compiled(x), torch.rand_like(x)]))
    assert torch.equal(*runs)
    assert not torch.equal(runs[0][0], runs[0][1])


def twice_dropped(x):
    return F.dropout(F.dropout(x, 0.5) * x, 0.25)


CHECKPOINTED = {
    "not": lambda: compile_afresh(twice_dropped),
    "inside": lambda: compile_afresh(lambda x: checkpoint(twice_dropped, x, use_reentrant=False)),
    "outside": lambda: lambda x: checkpoint(compile_afresh(twice_dropped), x, use_reentrant=True),
}


@pytest.mark.parametrize("where", CHECKPOINTED)
def test_the_backward_pass_has_the_same_masks(where, place, stitched):
    x = torch.linspace(1, 2, 999, device=place).requires_grad_()
    y = CHECKPOINTED[where]()(x)
    y.sum().backward()
    assert 300 < y.count_nonzero() < 450
    torch.testing.assert_close(x.grad, 2 * y / x)
    assert set(stitched.left) == set(SEED)
    assert all(value.dtype != bool for value in stitched.graphs[-1].inputs)


def test_a_backward_pass_draws_anew_each_time():
    class Noisy(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 1)
        backward = staticmethod(lambda ctx, slope: slope + torch.rand(slope.shape))

    x = torch.ones(9, requires_grad=True)
    y = compile_afresh(lambda x: Noisy.apply(x).sum())(x)
    assert not torch.equal(*(torch.autograd.grad(y, x, retain_graph=True)[0] for _ in range(2)))


@pytest.mark.parametrize(
    "draw", [lambda x: x.clone().bernoulli_(1.5), lambda x: x + torch.randint(1000, (3,), dtype=torch.int8)]
)
def test_bad_arguments_are_refused_as_in_eager(draw):
    with pytest.raises(RuntimeError, match=r"expects p to be in|out of bounds"):
        compile_afresh(draw)(torch.ones(3))


def test_fallback_random_gives_the_numbers_of_eager(place):
    x, results = torch.ones(99, device=place), []
    with torch._inductor.config.patch(fallback_random=True):
        for function in twice_dropped, compile_afresh(twice_dropped):
            torch.manual_seed(0)
            results.append(function(x))
    torch.testing.assert_close(*results)


@pytest.mark.gpu
def test_replays_never_repeat_numbers():
    compiled, x = compile_afresh(twice_dropped), torch.ones(1000, device="cuda")
    results = [compiled(x) for _ in range(20)]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = compiled(x)
    for _ in range(3):
        graph.replay()
        results.append(y.clone())
    assert len(torch.stack(results).unique(dim=0)) == len(results)
