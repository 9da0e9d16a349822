"""Each translation against eager torch, through `torch.compile`."""

import pytest
from hypothesis import given, settings

from support.programs import Program, arguments
from support.torch_programs import assert_same_tensors, compile_afresh, to_torch, torch

F = torch.nn.functional
FLOAT_FUNCTIONS = (
    "exp expm1 log log1p log2 log10 sqrt rsqrt erf sigmoid sin cos tan asin acos atan sinh cosh tanh"
)
FLOAT_FUNCTIONS += " asinh acosh atanh reciprocal"


def assigned(x, y):
    z = x.clone()
    z[:, 1:] = y[:, :-1]
    z[::2] += 1
    z[-1] = 0
    return z


def ignoring(labels):
    return labels.masked_fill(labels == 1, -100)


PROGRAMS = {
    "float functions": Program(
        lambda x: [getattr(torch, name)(x) for name in FLOAT_FUNCTIONS.split()], "a", "fhi"
    ),
    "exact functions": Program(
        lambda x: (-x, x.abs(), x.sign(), x.floor(), x.ceil(), x.trunc(), x.round(), x.relu()), "a", "fhi"
    ),
    "arithmetic": Program(
        lambda x, y: (x + y, x.sub(y, alpha=2), x * y, x / y, x.atan2(y), x.maximum(y)), "ab b", "fhi", True
    ),
    "numbers": Program(
        lambda x: (x + 1, 1 - x, x * 0.1, 3 / x, x**2, 2.0**x, x * x.shape[0], x / x.shape[0] ** 0.5),
        "A",
        "fhi",
    ),
    "0-d operands": Program(
        lambda x, y: (x + y, x * y, x < y, torch.where(x > 0, x, y)), "a .", "fhib", True
    ),
    "quotients": Program(
        lambda x: (x // 2, x % 3, x.fmod(2), x.div(2, rounding_mode="trunc"), 7 % (x * x + 1)), "a", "fhi"
    ),
    "comparisons": Program(
        lambda x, y: (x < y, x <= 1, x == 0.5, x != y, x > x.shape[1], x >= y), "ab 1b", "fhib", True
    ),
    "logic": Program(
        lambda x, y: (x.logical_and(y), x.logical_or(y), x.logical_xor(y), x.logical_not()),
        "a a",
        "fib",
        True,
    ),
    "bits": Program(
        lambda x, y: (x & y, x | y, x ^ True, ~x, x.int() << 1, x.long() >> 2), "a a", "ib", True
    ),
    "selection": Program(
        lambda x, y: (x.clamp(0, 1.5), x.clamp(min=y), x.clamp_max(2), x.masked_fill(y > 0, 3)), "ab b", "fhi"
    ),
    "special values": Program(
        lambda x: [f(x.log()) for f in (torch.isnan, torch.isinf, torch.sign, torch.nan_to_num)], "a", "f"
    ),
    "activations": Program(
        lambda x: [f(x) for f in (F.silu, F.gelu, F.elu, F.softplus, F.leaky_relu, F.hardswish)], "a", "fh"
    ),
    "casts": Program(
        lambda x: (x.float(), x.bool(), x.abs().int(), x.to(torch.bfloat16), x.double()), "a", "fhi"
    ),
    "sums": Program(
        lambda x: (x.sum(), x.sum(-1), x.sum((0, 2), True), x.prod(1), x.sum(0, dtype=torch.float64)),
        "abc",
        "fib",
    ),
    "extremes": Program(
        lambda x: (x.max(), x.amin(1), x.amax((0, 1), True), x.max(0), x.min(-1, True), x.argmin()),
        "AB",
        "fhi",
    ),
    "any and all": Program(lambda x: (x.any(), x.all(0), x.any((0, 1), keepdim=True)), "ab", "fib"),
    "moments": Program(
        lambda x: (x.mean(1), x.var(0, correction=0), x.std(), torch.var_mean(x, 1), torch.std_mean(x)),
        "A3",
        "fh",
    ),
    "norms": Program(lambda x: (x.norm(), x.norm(1, -1), F.normalize(x), x.logsumexp(0)), "AB", "fh"),
    "0-d reductions": Program(
        lambda x: (x.sum(0), x.mean(), x.max(-1), x.softmax(0), x.argmax(0), x.flip(0)), ".", "h"
    ),
    "softmax": Program(lambda x: (x.softmax(0), x.log_softmax(-1), x.softmax(1, torch.float64)), "ab", "fh"),
    "layer norm": Program(
        lambda x, w: (torch.native_layer_norm(x, w.shape, w, w, 0.1), F.layer_norm(x, x.shape)), "AB B", "f"
    ),
    "other norms": Program(
        lambda x, w: (F.group_norm(x, 2, w, w), F.rms_norm(x, x.shape[2:]), F.batch_norm(x, w, w * w + 1)),
        "A6C 6",
        "f",
    ),
    "cross entropy": Program(
        lambda x, t: [F.cross_entropy(x, ignoring(t), reduction=r) for r in ("none", "mean", "sum")],
        "AB A<B",
        "f",
    ),
    "weighted losses": Program(
        lambda x, t, w: (F.nll_loss(x, t, w * w + 1), F.nll_loss(x[0, :, 0], t[0, 0], w)), "ABC AC<B B", "f"
    ),
    "views": Program(
        lambda x: [
            -v
            for v in (x.flatten(1), x[:, None].squeeze(1), x.permute(2, 0, 1), x.mT, x.expand(2, -1, -1, -1))
        ],
        "abc",
    ),
    "slices": Program(
        lambda x: [-v for v in (x[1:], x[:, -3::2], x[-1], x[:, : x.shape[0]], x[9:], x[-x.shape[1] :])], "Ab"
    ),
    "splits": Program(
        lambda x: [-v for v in (*x.chunk(2, 1), *x.split([1, x.shape[0] - 1]), *x[..., :1].unbind(-1))], "ABC"
    ),
    "joins": Program(
        lambda x, y: (torch.cat([x, y, x], -1), torch.stack([x, x], 1), torch.cat([x, x.new_zeros(0)])),
        "ab ac",
        "fib",
        True,
    ),
    "rearrangements": Program(
        lambda x: (x.flip(0, 1), x.roll(2), x.roll((1, -1), (0, 1)), x.repeat(2, 1, 3), x.tril(), x.triu(1))
    ),
    "padding": Program(
        lambda x: (F.pad(x, (1, 2), value=3), F.pad(x, (-1, 1, 2, 0)), F.pad(x, (2, 1), "replicate")),
        "AB",
        "f",
    ),
    "assignment": Program(assigned, "AB AB"),
    "indices": Program(
        lambda x, i: (
            x[i],
            x[:, i - 1],
            x[i, i],
            F.embedding(i, x),
            x.index_select(1, i[0]),
            x.gather(1, i[:1]),
        ),
        "AA Mn<A",
        "f",
    ),
    "creation": Program(
        lambda x: (
            torch.zeros(x.shape, device=x.device),
            x.new_ones(3),
            torch.full_like(x, 2),
            torch.full((2,), x.numel(), device=x.device),
        )
    ),
    "ranges": Program(
        lambda x: [
            torch.arange(*span, device=x.device) for span in (x.shape, (x.shape[0], 0, -2), (1, 2, 0.25))
        ],
        "A",
    ),
    "more functions": Program(
        lambda x, y: (x.exp2(), x.hypot(y), x.log().fmax(y), x.fmin(y), x.lerp(y, 0.25), x.logaddexp(y)),
        "ab b",
        "fh",
    ),
    "decimals": Program(lambda x: (x.round(decimals=1), (x * 9).round(decimals=-1)), "a", "f"),
    "products": Program(
        lambda x, y, v: (x @ y, F.linear(x, y.T, y[0]), x[0].mv(v), v.dot(v), x.bmm(x.mT)), "ABC CD C", "f"
    ),
    "scaled products": Program(
        lambda x, y, b: (b.addmm(x, y, beta=2, alpha=0.5), (b / 0).addmm(x, y, beta=0)), "AB BC C", "f"
    ),
    "losses": Program(
        lambda x, y: [
            f(x, y.sigmoid())
            for f in (F.mse_loss, F.l1_loss, F.huber_loss, F.binary_cross_entropy_with_logits)
        ],
        "AB AB",
        "f",
    ),
    "distances": Program(
        lambda x, y: (F.cosine_similarity(x, y), F.pairwise_distance(x, y), x.trace()), "AB AB", "f"
    ),
    "instance norm": Program(lambda x, w: F.instance_norm(x, weight=w, bias=w), "AB5 B", "f"),
    "fused rms norm": Program(
        lambda x, w: torch.ops.aten._fused_rms_norm(x, w.shape, w, None)[0], "AB B", "f"
    ),
    "resampling": Program(
        lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, scale_factor=1.5, mode="linear")),
        "A2C",
        "f",
    ),
    "diagonals": Program(
        lambda x: (-x.diagonal(1), x[0].diag(), x.take(torch.tensor([0, -1], device=x.device))), "AB"
    ),
}
ON_KERNELS = ["numbers", "cross entropy", "assignment", "indices"]


def check_program(program, examples, device=None, place="cpu"):
    """The tensors are on `place`. Eager torch runs on the CPU, so every device meets the same reference."""

    @settings(max_examples=examples)
    @given(arguments(program))
    def run(arrays):
        got = compile_afresh(program.function, device)(*(to_torch(array, place) for array in arrays))
        assert_same_tensors(got, program.function(*map(to_torch, arrays)), place)

    run()


@pytest.mark.parametrize("name", PROGRAMS)
def test_op(name, stitched):
    check_program(PROGRAMS[name], 2)
    assert stitched.graphs
    assert not stitched.left


def test_corner_cases():
    def corners(half, x, empty):
        points = torch.linspace(4.3, -3, 50, dtype=torch.int32)
        return half % 0.1, half.fmod(0.1), x**-0.5, points, torch.cat([empty, empty], 1)

    tensors = torch.tensor([300, -400, 0.1]).half(), torch.tensor([-0.0, -torch.inf, 4]), torch.ones(0)
    assert_same_tensors(compile_afresh(corners)(*tensors), corners(*tensors))


def test_integers_have_no_negative_powers():
    with pytest.raises(RuntimeError, match="negative integer powers"):
        compile_afresh(lambda x: x**-1)(torch.tensor([1, 2]))


@pytest.mark.parametrize("name", ON_KERNELS)
def test_op_as_kernels(name, kernel_device):
    check_program(PROGRAMS[name], 1, kernel_device)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROGRAMS)
def test_op_on_cuda_tensors(name, stitched):
    check_program(PROGRAMS[name], 1, place="cuda")
    assert stitched.graphs
