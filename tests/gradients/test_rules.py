"""First and second derivatives of each core op, against torch in float64."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import ops
from dimfuse.lowering.gradients import NO_GRADIENT, RULES
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.ops.attention import Zeros
from dimfuse.shapes.registry import op_names
from dimfuse.shapes.scoring import Scores
from support.derivatives import OPS, F, check, derivatives, graph_of, normal, torch

X, ROW, CUBE = normal(3, 4), normal(4), normal(2, 3, 4)
FRACTIONS = 0.5 + 0.4 * np.tanh(X)
TIES = np.array([[1.0, 3, 3, -2], [0, 0, 0, 0], [-2, 5, -2, 0]])
ZEROS = np.array([[1.5, 2, -1, 0.5], [2, 0, 3, -1], [0, 2, 0, 3], [0, 0, 0.5, 0]])
LABELS = np.array([3, -1, 0])


def op(name, **attributes):
    return lambda x, *others: x.apply(name, *others, **attributes)


UNARY = """neg abs sign exp expm1 erf log log1p log2 log10 sqrt rsqrt sin cos tan asin acos atan sinh cosh
    tanh asinh atanh floor ceil trunc round sigmoid gelu"""
BINARY = "add sub mul div pow atan2 mod fmod floordiv truncdiv maximum minimum"
REDUCTIONS = "sum prod max min mean variance logsumexp"
CASES = {
    **{name: (op(name), FRACTIONS) for name in UNARY.split()},
    **{name: (op(name), FRACTIONS * 5, ROW) for name in BINARY.split()},
    **{name: (op(name, axes=(0, 2)), CUBE) for name in REDUCTIONS.split()},
    **{name: (op(name, axes=(1,)), CUBE) for name in ("softmax", "log_softmax")},
    **{name: (op(name, axes=(1, 2), epsilon=0.1), CUBE) for name in ("layer_norm", "rms_norm")},
    **{name: (op(name, axis=1), CUBE) for name in ("cumsum", "cumprod", "logcumsumexp")},
    "stop_gradient": (lambda x: x * x.apply("stop_gradient"), X),
    "complex parts": (
        lambda z, x: (ops.complex(z.imag, x), z.real, z.conj(), np.angle(z), abs(z)),
        X + 1j * ROW,
        ROW,
    ),
    "complex functions": (
        lambda z, x: (z**z / x, np.tanh(z) * np.log(z), z.prod(1), z @ z.T),
        X + 1j * ROW,
        ROW,
    ),
    "complex totals": (lambda z: z.cumprod(1), X + 1j * ROW),
    "acosh": (np.acosh, FRACTIONS + 1),
    "approximate gelu": (op("gelu", approximate=True), X),
    "unbiased variance": (lambda x: x.var(1, ddof=1, keepdims=True), X),
    "abs at 0": (abs, TIES),
    "ties of two": (lambda a, b: (np.maximum(a, b), np.minimum(a, 0)), TIES, TIES[0]),
    "ties of many": (lambda x: (x.max(1), x.min()), TIES),
    "prod of zeros": (lambda x: (x.prod(1), x.prod(0, keepdims=True)), ZEROS),
    "cumprod of zeros": (lambda x: (x.cumprod(1), x.cumprod(0)), ZEROS),
    "where": (lambda x, y: np.where(x > 0, x, y), X, ROW),
    "cast": (lambda x: x.astype(np.int64).astype(float) * x, X * 3),
    "0-d": (lambda x: x.sum() * x.prod() * x.max() * x.mean(), normal()),
    "empty": (lambda x, y: (x * y).sum(0) + x.prod(0) + x.cumprod(0).sum(), normal(0, 4), ROW),
    "views": (lambda x: x.transpose(2, 0, 1).reshape(-1, 3), CUBE),
    "broadcast_to": (lambda x, y: np.broadcast_to(x[:, None], y.shape), normal(2, 1), CUBE),
    "reduce_as": (lambda x, y: x.apply("reduce_as", shape=y.shape), CUBE, normal(3, 1)),
    "slices": (lambda x: (x[1:], x[::2], x[-2::-3], x[5:2], x[:-30:-1], x[3]), normal(8)),
    "concat": (lambda x, y: np.concatenate([x, y, x], 1), X, normal(3, 2)),
    "pad": (lambda x: np.pad(x, 2, "edge"), X),
    "take": (lambda x, ids: x[ids], normal(4, 2), np.array([[3, -1], [0, 3]])),
    "labels": (lambda x, ids: x[ops.arange(x.shape[0]), ids], X, LABELS),
    "fewer labels": (lambda x, ids: x[ops.arange(ids.shape[0]), ids], normal(5, 4, 2), LABELS),
    "labels of one row": (lambda x, ids: np.take_along_axis(x, ids[:, None], 1), X[:1], LABELS),
    "labels down": (lambda x, ids: np.take_along_axis(x, ids[None], 0), X.T, LABELS),
    "diagonal": (np.diagonal, X),
    "sort": (np.sort, TIES),
    "matmul": (lambda a, b: a @ b, CUBE, normal(4, 5)),
    "batched matmul": (lambda a, b: a @ b, normal(1, 3, 4), normal(3, 2, 4, 5)),
    "vectors": (lambda a, b: (a @ b, b @ b), X, ROW),
}


@pytest.mark.parametrize("name", CASES)
def test_op(name):
    check(*CASES[name])


@pytest.mark.parametrize(
    "name", ["cumprod of zeros", "labels", "slices", "take", "ties of many", "complex totals"]
)
def test_op_as_kernels(kernel_device, name):
    check(*CASES[name], orders=1, device=kernel_device)


def test_every_core_op_has_a_rule_or_a_reason():
    assert op_names() | {"branch", "loop", "read_back"} == {*RULES, *NO_GRADIENT}
    assert not RULES.keys() & NO_GRADIENT.keys()


def test_every_rule_is_tested():
    tested = {node.op for function, *arrays in CASES.values() for node in graph_of(function, arrays).nodes}
    below = "scatter linear_scan conv conv_transpose pool_max pool_sum unfold attention narrow"
    elsewhere = (
        "custom custom_kernel custom_on_host custom_gradient reshard reshard_like branch loop list_join"
        " int4_matmul"
    )
    assert RULES.keys() - tested == {*below.split(), *elsewhere.split()}
    assert tested & RULES.keys() == OPS.keys()


def test_products_of_zeros_are_right_in_every_order():
    def reference(x):
        running = [math.prod(x[:, k] for k in range(stop + 1)) for stop in range(4)]
        return running[-1], torch.stack(running, 1)

    check(lambda x: (x.prod(1), x.cumprod(1)), ZEROS, reference=reference, orders=3)


def test_powers_are_smooth_at_zero():
    def powers(x):
        return x**0, x**1, x**2, x**3

    check(powers, TIES, reference=powers, orders=3)


def test_a_linear_recurrence_spans_several_warps(device):
    def reference(factors, terms):
        found = [terms[:, 0]]
        for k in range(1, terms.shape[1]):
            found.append(factors[:, k] * found[-1] + terms[:, k])
        return torch.stack(found, 1)

    arrays = np.tanh(normal(3, 70, 3) + 3), normal(3, 70, 3, seed=1)
    check(
        op("linear_scan", axis=1), *arrays, reference=reference, orders=1 + (device == "cpu"), device=device
    )


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (np.logaddexp, torch.logaddexp),
        (lambda a, b: np.hypot(a + 7, b + 7), lambda a, b: torch.hypot(a + 7, b + 7)),
        (lambda a, b: np.hypot(a, b + 7), lambda a, b: torch.hypot(a, b + 7)),
    ],
)
def test_smooth_functions_have_no_kink_where_their_formulas_choose(function, reference):
    check(function, TIES, TIES[::-1], reference=reference)


def test_sinc_is_smooth_at_zero():
    first = dimfuse.grad(dimfuse.jit(np.sinc, device="cpu"))
    assert (first(0.0), dimfuse.grad(first)(0.0)) == (0, pytest.approx(-(math.pi**2) / 3))


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("combine", [None, "add", "mul", "max", "min"])
def test_scatter(combine, drop):
    ids = np.array([0, 2, 0, -2, 0, 1, *[9, -5] * drop])
    updates = np.array([[0, 2], [3, 0], [0, -1], [3, 2], [0.5, 2], [1, 1], [4, 4], [5, 5]])[: len(ids)]

    def reference(x, updates, ids):
        rows = []
        for k, row in enumerate(x):
            met = [row, *(update for update, at in zip(updates, ids, strict=True) if at in (k, k - len(x)))]
            ways = {None: met[-1], "add": sum(met), "mul": math.prod(met)}
            rows.append({**ways, "max": torch.stack(met).amax(0), "min": torch.stack(met).amin(0)}[combine])
        return torch.stack(rows)

    function = op("scatter", combine=combine, wrap=True, drop=drop)
    check(function, np.array([[0.5, 2], [1, -1], [3, 1], [2, 0]]), updates, ids, reference=reference)


def test_scattered_products_of_zeros_are_right_in_every_order(device):
    def reference(x, updates, ids):
        return torch.stack([x[k] * math.prod(updates[ids == k]) for k in range(3)])

    arrays = ROW[:3], np.array([0, 0, 2, 0, 0, 3, 0.0]), np.array([2, 0, 2, 0, 2, 1, 2])
    orders = 3 if device == "cpu" else 1
    check(op("scatter", combine="mul"), *arrays, reference=reference, orders=orders, device=device)


def test_logsumexp_shares_its_gradient_between_large_elements():
    gradient = dimfuse.grad(dimfuse.jit(ops.logsumexp, device="cpu"))
    np.testing.assert_allclose(gradient(np.full(4, -1e9, np.float32)), 0.25)


def _windows(x, kernel, stride, dilation, offset):
    """The attributes of a sliding op, with the number of windows as a formula."""
    counts = [
        (n + 2 * offset - dilation * (k - 1) - 1) // stride + 1
        for n, k in zip(x.shape[2:], kernel, strict=True)
    ]
    return {"shape": counts, "strides": (stride,) * 2, "dilations": (dilation,) * 2, "offsets": (offset,) * 2}


_placements = given(stride=st.integers(1, 3), dilation=st.integers(1, 2), offset=st.integers(0, 1))
_few = settings(max_examples=4)


def _conv(stride, dilation, offset, groups=2):
    def function(x, w):
        return x.apply("conv", w, groups=groups, **_windows(x, w.shape[2:], stride, dilation, offset))

    return function, lambda x, w: F.conv2d(x, w, None, stride, offset, dilation, groups)


@_few
@_placements
def test_conv(stride, dilation, offset):
    function, reference = _conv(stride, dilation, offset)
    check(function, normal(2, 4, 7, 6), normal(6, 2, 3, 2), reference=reference)


def test_conv_as_kernels(kernel_device):
    function, reference = _conv(2, 1, 1, groups=1)
    check(
        function, normal(2, 4, 7, 6), normal(6, 4, 3, 2), reference=reference, orders=1, device=kernel_device
    )


@_few
@_placements
def test_conv_transpose(stride, dilation, offset):
    def function(x, w):
        pairs = zip(x.shape[2:], w.shape[2:], strict=True)
        shape = [(n - 1) * stride + dilation * (k - 1) + 1 - 2 * offset for n, k in pairs]
        window = {"strides": (stride,) * 2, "dilations": (dilation,) * 2, "offsets": (offset,) * 2}
        return x.apply("conv_transpose", w, shape=shape, groups=2, **window)

    def reference(x, w):
        return F.conv_transpose2d(x, w, None, stride, offset, 0, 2, dilation)

    check(function, normal(2, 4, 3, 4), normal(4, 3, 3, 2), reference=reference)


def _pools(stride, dilation, offset):
    def function(x):
        window = {"kernel": (3, 2), **_windows(x, (3, 2), stride, dilation, offset)}
        return [x.apply(name, **window) for name in ("pool_max", "pool_sum", "unfold")]

    def reference(x):
        greatest = F.max_pool2d(x, (3, 2), stride, offset, dilation)
        taps = F.unfold(x, (3, 2), dilation, offset, stride).reshape(*x.shape[:2], 3, 2, *greatest.shape[2:])
        return greatest, taps.sum((2, 3)), taps.permute(0, 1, 4, 5, 2, 3)

    return function, reference


@_few
@_placements
def test_pooling(stride, dilation, offset):
    function, reference = _pools(stride, dilation, offset)
    check(function, normal(2, 3, 7, 6).round(), reference=reference)


def test_pooling_as_kernels(kernel_device):
    function, reference = _pools(2, 1, 1)
    check(function, normal(2, 3, 7, 6).round(), reference=reference, orders=1, device=kernel_device)


@pytest.mark.parametrize(("zeros", "latest"), [(Zeros.NONE, 0), (Zeros.HIDDEN, -1), (Zeros.UNDEFINED, -1)])
def test_attention(zeros, latest):
    def function(query, key, bias):
        scores = Scores(query.builder, query.value, key.value)
        scores.scale(None)
        scores.cap(2.0)
        scores.mask(bias.value)
        return Tensor(query.builder, scores.attend(key.value, zeros, earliest=-2, latest=latest))

    def reference(query, key, bias):
        ahead = torch.arange(5) - torch.arange(5)[:, None]
        seen = (ahead >= -2) & (ahead <= latest)
        weights = (2 * torch.tanh(query @ key.mT / 4) + bias).exp() * seen
        return weights / (weights.sum(-1, keepdim=True) + ~seen.any(-1, keepdim=True)) @ key

    check(function, normal(2, 5, 4), normal(1, 5, 4), normal(5), reference=reference)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_rounded_once(dtype):
    def gradient(x):
        return dimfuse.vjp(lambda x: ops.layer_norm(x.astype(np.float32).astype(x.dtype)), x)[1](x[::-1])[0]

    x = (normal(3, 512) * 4).round().astype(dtype) * np.dtype(dtype).type(0.25)
    found, exact = (dimfuse.jit(gradient, device="cpu")(x.astype(own)) for own in (dtype, float))
    assert found.dtype == dtype
    np.testing.assert_allclose(found.astype(float), exact, rtol=2**-8, atol=2**-8)


def test_an_op_without_a_gradient_is_named(monkeypatch):
    monkeypatch.delitem(RULES, "tanh")
    with pytest.raises(dimfuse.UnsupportedError, match=r"test_rules.py:\d+\): the op 'tanh' has no gradient"):
        derivatives(lambda x: np.tanh(x))(X)
    derivatives(lambda x: x * np.tanh((x > 0).astype(float)))(X)
