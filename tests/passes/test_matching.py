"""What a pattern matches, and what it does not."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import cond, grad, jit, ops, rewrite, value_and_grad, vjp, while_loop
from support.passes import gelu, gelu_tanh, itself, layer_norm, normal, report_of, rms_norm, swish

# Each step has its spellings. All keep the shape [2, 3, 3], so that any can stand in for another.
STEPS = [
    [lambda a, b: a + b, lambda a, b: b + a],
    [lambda a, b: a - b, lambda a, b: -b + a],
    [lambda a, b: b - a],
    [lambda a, b: a * b * 0.5, lambda a, b: b * (a / 2), lambda a, b: 0.5 * b * a],
    [lambda a, b: a * b * 0.25],
    [lambda a, b: a / np.sqrt(b * b + 1), lambda a, b: ops.rsqrt(1 + b**2) * a],
    [lambda a, b: a * ops.sigmoid(b), lambda a, b: a / (np.exp(b * -1) + 1)],
    [lambda a, b: a + b.mean(-1, keepdims=True), lambda a, b: (b.sum(2) / b.shape[2])[..., None] + a],
    [lambda a, b: a + b.mean(1, keepdims=True)],
    [lambda a, b: a + b.mean(-1)[:, None]],
    [lambda a, b: a + b.mT, lambda a, b: a + b.transpose(0, 2, 1)],
    [lambda a, b: a + b[:, :1], lambda a, b: a + np.broadcast_to(b[:, 0:1], a.shape)],
    [lambda a, b: a + b[:, 1:2]],
    [lambda a, b: a + b[:, :1].reshape(b.shape[0], b.shape[2], 1)],
    [lambda a, b: a @ b[0], lambda a, b: (a.reshape(-1, a.shape[2]) @ b[0]).reshape(a.shape)],
    [lambda a, b: a @ b],
    [lambda a, b: b @ a],
    [lambda a, b: np.tanh(a) + b, lambda a, b: np.tanh(a.ravel()).reshape(a.shape) + b],
    [lambda a, b: np.tanh(a.astype(np.float16).astype(np.float32)) + b],
    [lambda a, b: np.where(a > b, a, 1), lambda a, b: np.where(b < a, a, 1)],
    [lambda a, b: np.where(a > b, a, 2)],
]
PLANS = st.lists(st.tuples(st.integers(0, len(STEPS) - 1), st.integers(0, 5)), min_size=1, max_size=3)


def program(plan, spellings=(0, 0, 0)):
    def function(x, y):
        values = [y, x]
        for (step, other), spelling in zip(plan, spellings, strict=False):
            written = STEPS[step][spelling % len(STEPS[step])]
            values.append(written(values[-1], values[other % len(values) if len(values) > 2 else 0]))
        return values[-1]

    return function


def at_fixed_sizes(function):
    def fixed(x, y):
        assert x.shape == y.shape == (2, 3, 3)
        return function(x, y)

    return fixed


CUBES = normal(2, 3, 3), normal(3, 3, 2).T.copy()


@settings(max_examples=80)
@given(PLANS, st.tuples(*[st.integers(0, 2)] * 3))
def test_a_pattern_finds_every_spelling_of_itself(plan, spellings):
    spelt = at_fixed_sizes(program(plan, spellings))
    assert report_of(spelt, itself(program(plan)), *CUBES, tolerance=1e-4).matches


@settings(max_examples=150)
@given(PLANS, st.data())
def test_a_pattern_finds_nothing_that_differs_from_it(plan, data):
    """One step or operand of the program is another, and a false match would change its result."""
    changed, place = plan.copy(), data.draw(st.integers(0, len(plan) - 1))
    step = (plan[place][0] + data.draw(st.integers(-2, 2))) % len(STEPS)
    changed[place] = step, data.draw(st.integers(0, 5))
    spelt = program(changed, data.draw(st.tuples(*[st.integers(0, 2)] * 3)))
    report_of(at_fixed_sizes(spelt), itself(program(plan)), *CUBES, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (5,), (2, 0, 3), (1, 2, 3, 4, 5)])
def test_a_generic_pattern_serves_any_rank_and_type(shape, dtype):
    seen = []
    spy = itself(lambda x: 0.1 * x + 1, when=lambda x: not seen.append((x.ndim, x.dtype)))
    compiled = jit(lambda x: 1 + x * 0.1, device="cpu", passes=spy)
    np.testing.assert_allclose(
        compiled(np.full(shape, 10, dtype)).astype(float), np.full(shape, 2), rtol=1e-2
    )
    assert seen == [(len(shape), dtype)]


X, ROW, COLUMN, W = normal(2, 3, 4), normal(4), normal(3, 1), normal(4, 5)
IDS = np.array([1, 0, 1])


@pytest.mark.parametrize(
    ("pattern", "function", "arrays", "count"),
    [
        (swish, lambda x: ops.sigmoid(x + 1) * (x + 1), [X], 1),
        (swish, lambda x, y: ops.sigmoid(x) * y, [X, X + 1], 0),
        (gelu, lambda x: ops.gelu(x) + ops.gelu(x, True), [X], 1),
        (gelu, lambda x: x * (ops.erf(x * 0.70710678) + 1) * 0.5, [X], 1),
        (gelu, lambda x: x * (ops.erf(x * 0.707) + 1) * 0.5, [X], 0),
        (gelu_tanh, lambda x: ops.gelu(x) + ops.gelu(x, True), [X], 1),
        (lambda x: 0.5 * x * (1 + ops.erf(x / np.sqrt(2))), ops.gelu, [X], 1),
        (layer_norm, lambda x, g: g * ops.layer_norm(x) + 1, [X, ROW], 1),
        (rms_norm, lambda x, g: ops.rms_norm(x, 1) * g, [X, ROW], 0),
        (lambda x, e: ops.rms_norm(x, epsilon=e), lambda x, g: rms_norm(x, g, 0.25), [X, ROW], 1),
        (lambda x, y: x * y, lambda x: x / 2, [X], 0),
        (lambda x: x.astype(np.float32), lambda ids: ids.astype(np.float32) + 1, [IDS], 1),
        (np.exp, ops.softmax, [X], 0),
        (lambda x: x * 1, lambda x: x * 1 + x * 2, [X], 1),
        (swish, lambda x: x * ops.sigmoid(x * 1 + 0), [X], 1),
        (lambda x, w: np.exp(x) @ w, lambda x: np.exp(x).reshape(-1, x.shape[2]) @ W, [X], 1),
        (lambda a, b, c: a * c + b * c, lambda a, b, c: c * a + b * c, [X, ROW, COLUMN], 1),
        (lambda a, b: a * b + 1, lambda a, b: a * b + 1, [IDS, ROW[:3]], 1),
        (lambda a, b: a * b + 1, lambda a, b: a * b + 1, [IDS, IDS], 1),
        (lambda x, c: np.exp(x * c), lambda x, c: np.exp(c * x), [X, 0.5], 1),
        (lambda x, w: x @ w, lambda x: x @ W, [ROW], 1),
        (lambda x, w: x @ w.T, lambda x: x @ W, [X], 1),
        (lambda table, ids: table[ids] * 2, lambda x, ids: 2 * x[ids], [X, IDS], 1),
        (lambda mask, x: np.where(~mask, x, 0), lambda x: np.where(~(x > 0), x, 0), [X], 1),
        (lambda x: x.sum(-1) / math.sqrt(x.shape[-1]), lambda x: (x @ W).sum(-1) / 5**0.5, [X], 1),
        (lambda x: x.transpose(2, 0, 1), lambda x: x.transpose(2, 0, 1) + x.T.mT, [X], 1),
        (lambda x: x + x.sum(-1, keepdims=True), lambda x: x + x.sum(-1), [normal(3, 3)], 0),
        (lambda x, y: np.exp(x) * y, lambda x: np.exp(x).astype(np.float16) * x, [X], 0),
    ],
)
def test_counts_of_matches(pattern, function, arrays, count):
    assert len(report_of(function, itself(pattern), *arrays).matches) == count


def test_operands_keep_their_roles_where_the_program_groups_them_as_the_pattern_does():
    roles = itself(lambda x, w, b, r: x @ w + b + r, when=lambda b, r: ranks.append((b.ndim, r.ndim)) or True)
    ranks = []
    report_of(lambda x, b, r: r + (b + x @ W), roles, X, normal(5), X @ W)
    assert ranks == [(1, 3)]


def test_a_rounding_that_the_pattern_spells_out_can_be_removed():
    exact = rewrite(lambda x: x.astype(np.float16).astype(np.float32), lambda x: x)
    compiled = jit(lambda x: x.astype(np.float16).astype(np.float32) * 2, device="cpu", passes=exact)
    np.testing.assert_array_equal(compiled(X), X * 2)


def test_an_intermediate_that_others_read_keeps_its_value():
    def function(x):
        gate = ops.sigmoid(x)
        return x * gate, gate + 1

    marked = jit(function, device="cpu", passes=rewrite(swish, lambda x: x + 7))(X)
    np.testing.assert_allclose(marked, (X + 7, ops.sigmoid(X) + 1))


def both_products(x, a, b):
    return x @ a, x @ b


def one_product(x, a, b):
    both = x @ np.concatenate([a, b], 1)
    return both[..., : a.shape[1]], both[..., a.shape[1] :]


def test_several_results_are_found_although_the_first_is_read_before_the_second_exists():
    def function(x, a, b):
        first = np.tanh(x @ a)
        return first, x @ np.cos(b)

    assert len(report_of(function, rewrite(both_products, one_product), X, W, W[:, :2]).matches) == 1


def test_results_of_which_one_feeds_the_other_are_not_merged():
    report = report_of(lambda x, a: x @ (x @ a), rewrite(both_products, one_product), normal(4, 4), W)
    assert not report.matches
    assert "is needed to compute an operand of another" in str(report)


def test_branches_and_loops_are_rewritten_with_the_constants_around_them():
    square = normal(4, 4)

    def function(x, mark=1):
        w = ops.zeros((), x.dtype) + square
        _, y = while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, np.tanh(mark * (s[1] @ w))), (0, x))
        return cond(y.sum() > 0, lambda: mark * (y @ w), lambda: -(mark * (y @ w)))

    doubling = rewrite(lambda x, w: x @ w, lambda x, w: x @ (2 * w), constants="w")
    compiled = jit(function, device="cpu", passes=doubling)
    for x in X, -X:
        np.testing.assert_allclose(compiled(x), function(x, 2), rtol=1e-4, atol=1e-4)
    assert len(compiled.explain(X).passes[0].matches) == 3


SINE_TO_EXP = rewrite(np.sin, np.exp)


def test_passes_around_a_gradient_rewrite_both_of_its_halves():
    passes = [rewrite(np.cos, np.tanh), SINE_TO_EXP]
    value, slope = jit(value_and_grad(lambda x: np.sin(x).sum()), device="cpu", passes=passes)(ROW)
    np.testing.assert_allclose((value, *slope), (np.exp(ROW).sum(), *np.tanh(ROW)), rtol=1e-6)


def test_a_gradient_around_passes_is_that_of_the_replacement():
    inner = jit(lambda x: np.sin(x).sum(), device="cpu", passes=SINE_TO_EXP)
    np.testing.assert_allclose(grad(inner)(ROW), np.exp(ROW), rtol=1e-6)
    np.testing.assert_allclose(vjp(inner, ROW)[1](1)[0], np.exp(ROW), rtol=1e-6)


def test_the_passes_of_an_inner_function_stay_inside_it():
    kept = []
    inner = jit(lambda x: kept.append(x * 3) or np.sin(x), passes=SINE_TO_EXP)
    outer = jit(lambda x: inner(np.sin(x)) + inner(x) + kept[-1], device="cpu")
    np.testing.assert_allclose(outer(ROW), np.exp(np.sin(ROW)) + np.exp(ROW) + ROW * 3, rtol=1e-5)
    assert [len(report.matches) for report in outer.explain(ROW).passes] == [2]


def test_a_pass_never_matches_what_it_made_but_a_later_one_does():
    growing = rewrite(np.exp, lambda x: np.exp(np.exp(x)))
    for passes, depth in ([growing], 2), ([growing, growing], 4):
        wanted = X[0, 0] - 9
        for _ in range(depth):
            wanted = np.exp(wanted)
        np.testing.assert_allclose(jit(np.exp, device="cpu", passes=passes)(X[0, 0] - 9), wanted, rtol=1e-5)


def test_a_replacement_that_removes_ops_uncovers_more_matches():
    cancelling = rewrite(lambda x: np.exp(np.log(x)), lambda x: x)
    assert len(report_of(lambda x: np.exp(np.exp(np.log(np.log(x)))), cancelling, X * X + 2).matches) == 2


def test_six_thousand_nodes():
    def deep(x):
        for _ in range(1500):
            x = x * ops.sigmoid(x) + 0.25
        return x

    assert len(report_of(deep, rewrite(swish, lambda x: ops.sigmoid(x) * x), -abs(ROW)).matches) == 1500
