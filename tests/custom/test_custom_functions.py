"""Shape rules, decompositions, evaluations and gradients, on plain arrays and under `jit`."""

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import dimfuse
from dimfuse import (
    DimfuseError,
    InputError,
    ShapeError,
    TensorType,
    TraceError,
    UnsupportedError,
    custom_op,
    grad,
    jit,
)
from dimfuse.testing import assert_agrees
from support import custom_ops

HERE = r"\(.*test_custom_functions.py:\d+\)"
X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def swiglu():
    @custom_op
    def swiglu(ctx, x, *, beta=1.0):
        return x.with_dim(-1, ctx.require_multiple(x.shape[-1], 2, what="the last axis"))

    @swiglu.decomposition
    def _(x, *, beta):
        gate, value = np.split(x, 2, axis=-1)
        return gate * dimfuse.ops.sigmoid(beta * gate) * value

    return swiglu


def elementwise(**parts):
    op = custom_op("mine", replace=True)(lambda ctx, x: x)
    for name, function in parts.items():
        getattr(op, name)(function)
    return op


def test_a_decomposition_fuses_with_its_neighbours(device):
    op = swiglu()
    function = jit(lambda x: op(x + 1, beta=2.0) * 3, device=device)
    gate, value = np.split(X.astype(float) + 1, 2, -1)
    want = 3 * gate * value / (1 + np.exp(-2 * gate))
    assert_agrees(function(X), want)
    assert_agrees(op(X + 1, beta=2.0) * 3, want)
    (kernel,) = function.explain(X).kernels
    assert [x.split()[0] for x in kernel.ops] == ["add", "swiglu", "multiply"]


def test_a_requirement_is_checked_at_each_call():
    op = swiglu()
    function = jit(op, device="cpu")
    function(X)
    with pytest.raises(InputError, match=f"swiglu {HERE} requires .* must be a multiple of 2"):
        function(X[:, :3])
    with pytest.raises(ShapeError, match=f"swiglu {HERE}: the last axis must be a multiple of 2"):
        op(X[:, :3])


@pytest.mark.parametrize("part", ["decomposition", "evaluation"])
def test_inputs_may_be_optional_or_lists_and_attributes_sizes(part):
    @custom_op
    def join(ctx, parts, fill=None, *, axis, size, table=None):
        axis = ctx.normalize_axis(axis, parts[0].rank)
        return parts[0].with_dim(axis, sum(x.shape[axis] for x in parts)), TensorType(np.int64, [size // 2])

    @getattr(join, part)
    def _(parts, fill, *, axis, size, table):
        return np.concatenate(parts, axis) + (table[1] if fill is None else fill), dimfuse.ops.arange(
            size // 2
        )

    function = jit(
        lambda a, b: join([a, b], axis=-1, size=b.shape[1] + 1, table=np.float32([0, 5])), device="cpu"
    )

    @given(st.integers(0, 4), st.integers(0, 4))
    def check(m, n):
        a, b = X[:, :m], X[:, :n]
        assert_agrees(function(a, b), (np.hstack([a, b]).astype(float) + 5, np.arange((n + 1) // 2)))

    check()
    assert_agrees(join([X], fill=np.float32(1), axis=0, size=2)[0], X.astype(float) + 1)


def test_an_evaluation_runs_on_the_host_once_and_may_decide_sizes(device):
    calls = []

    @custom_op
    def distinct(ctx, x):
        count = ctx.data_size("distinct", high=x.size)
        return x.with_shape([count]), TensorType(np.int64, [count])

    @distinct.evaluation
    def _(x):
        calls.append(x)
        return np.unique(x, return_counts=True)

    function = jit(lambda x: np.multiply(*distinct(x // 2)) + 1, device=device)
    assert function(np.array([7, 2, 6, 3, 3])).tolist() == [4, 7]
    assert function(np.array([0, 2, 4])).tolist() == [1, 2, 3]
    assert len(calls) == 2
    assert "has only an evaluation" in str(function.explain(np.arange(3)))


@pytest.mark.parametrize("part", ["decomposition", "evaluation"])
def test_an_op_may_read_the_elements_of_a_small_input(part):
    op = custom_op("blank")(lambda ctx, shape: TensorType(np.float32, ctx.elements(shape)))
    getattr(op, part)(lambda shape: dimfuse.ops.zeros(shape.tolist(), np.float32))
    function = jit(lambda x: op(np.stack([x.shape[1], x.shape[0] * 2])), device="cpu")
    assert (function(X).shape, function(X.T).shape, op([1, 2]).shape) == ((4, 6), (3, 8), (1, 2))


def test_a_decomposition_has_a_gradient_also_beside_a_kernel():
    op, statistics = swiglu(), custom_ops.row_statistics()
    x, step = X.astype(float), 1e-6 * np.eye(12).reshape(12, 3, 4)
    want = np.reshape([(op(x + d).sum() - op(x - d).sum()) / 2e-6 for d in step], x.shape)
    np.testing.assert_allclose(grad(jit(lambda x: op(x).sum(), device="cpu"))(x), want, atol=1e-8)
    got = grad(jit(lambda x: (statistics(x)[0] ** 2).sum(), device="cpu"))(X)
    assert_agrees(got, np.broadcast_to(2 * x.sum(1, keepdims=True), x.shape))


def test_a_gradient_overrides_that_of_the_decomposition(device):
    op = elementwise(decomposition=np.round, gradient=lambda g, y, x: g * y)
    slope = grad(jit(lambda x: op(x).sum(), device=device))
    assert_agrees(slope(X), np.round(X).astype(float))
    assert_agrees(jit(grad(lambda x: slope(x).sum()), device=device)(X), np.round(X).astype(float))
    assert len(jit(lambda x: op(x + 1) * 2).explain(X).kernels) == 1


@pytest.mark.parametrize("part", ["decomposition", "evaluation"])
def test_a_gradient_gets_the_cotangents_of_all_results_at_once(part):
    op, calls = custom_op("polar")(lambda ctx, x, scale: (x, x, x.with_dtype(bool))), []
    getattr(op, part)(lambda x, scale: (np.sin(x) * scale, np.cos(x) * scale, x > 0))

    @op.gradient
    def _(g, y, x, scale):
        calls.append(g[2])
        return g[0] * y[1] - g[1] * y[0], g[0] * np.sin(x) + g[1] * np.cos(x)

    def both(x, scale):
        sine, cosine, _ = op(x, scale)
        return (sine * 2 + cosine).sum()

    x, scale = X.astype(float), np.full(4, 3.0)
    want = 3 * (2 * np.cos(x) - np.sin(x)), (2 * np.sin(x) + np.cos(x)).sum(0)
    assert_agrees(grad(jit(both, device="cpu"), (0, 1))(x, scale), want)
    assert calls == [None]
    _, pullback = dimfuse.vjp(jit(lambda x: op(x, scale)[1], device="cpu"), x)
    assert_agrees(pullback(np.ones_like(x))[0], -3 * np.sin(x))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda ctx, x: 1 / 0, "raised ZeroDivisionError"),
        (lambda ctx, x: None, "must return a TensorType or a tuple of them, got None"),
        (lambda ctx, x: x.shape, "must return a TensorType"),
        (lambda ctx, x: (), "must return a TensorType"),
        (lambda ctx, x: x.with_dim(0, x.shape[0] / 2), "returned a type that is not well formed"),
        (lambda ctx, x: TensorType("float31", x.shape), "returned a type that is not well formed"),
        (lambda ctx, x: x.with_dim(0, sympy.Symbol("k")), "returned the size k"),
        (lambda ctx, x: x.with_dim(0, -1), "returned the size -1"),
        (lambda ctx, x: x.with_dim(0, max(x.shape)), "raised TypeError.*\n.*Use ctx.require, ctx.select"),
        (lambda ctx, x: x.with_dim(0, 2 * (x.shape[0] % 6) % 6), "returned a type .* use ctx.mod"),
        (lambda ctx, x: ctx.require(2 * (x.shape[0] % 6) % 6 > 3, "why"), "raised .* use ctx.mod"),
    ],
)
def test_a_bad_rule_is_named(rule, message):
    with pytest.raises(ShapeError, match=f"mine {HERE}: the shape rule of 'mine' {HERE} {message}"):
        jit(custom_op("mine")(rule), device="cpu")(X)


def test_equality_of_formulas_gets_a_hint():
    op = custom_op("mine")(lambda ctx, x: ctx.require(x.shape[1] == 4, "rows must have 4 elements"))
    with pytest.raises(ShapeError, match=r"(?s)rows must have 4 elements.*require_equal"):
        jit(op, device="cpu")(X)


@pytest.mark.parametrize("part", ["decomposition", "evaluation"])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0], r"gives float32\[.*\], but the shape rule gives float32\[.*, .*\]"),
        (lambda x: x.T, "gives .*, but the shape rule gives"),
        (lambda x: x.astype(float), "gives float64"),
        (lambda x: (x, x), "must return an array"),
        (lambda x: None, "must return an array"),
        (lambda x: {}["key"], "raised KeyError"),
    ],
)
def test_a_result_is_held_to_the_rule(part, function, message):
    op = elementwise(**{part: function})
    for caller in op, jit(op, device="cpu"):
        with pytest.raises(DimfuseError, match=f"the {part} of 'mine' {HERE} {message}"):
            caller(X)


def test_a_difference_from_the_rule_is_found_at_the_sizes_that_show_it():
    op = custom_op("half")(lambda ctx, x: x.with_dim(0, x.shape[0] // 2))
    op.decomposition(lambda x: x[::2])
    function = jit(op, device="cpu")
    assert function(X.T).shape == (2, 3)
    with pytest.raises(InputError, match="the decomposition of 'half'"):
        function(X)


@pytest.mark.parametrize("part", ["decomposition", "evaluation"])
def test_a_size_that_depends_on_data_is_held_to_the_rule(part):
    op = custom_op("signs")(lambda ctx, x: (x.with_shape([ctx.data_size("count", high=2)]),) * 2)
    getattr(op, part)(lambda x: (x[x > 0], x[x < 0]))
    function = jit(op, device="cpu")
    assert np.array_equal(function(np.float32([1, -2, 0])), [[1], [-2]])
    for too_many_or_unequal in [1, 1, 1, -1, -1, -1], [1, 1, -1]:
        with pytest.raises(DimfuseError, match=f"the {part} of 'signs'"):
            function(np.float32(too_many_or_unequal))


def test_an_op_that_calls_itself_gives_a_short_error():
    op = elementwise(decomposition=lambda x: op(x))
    with pytest.raises(InputError, match="RecursionError") as error:
        op(X)
    assert str(error.value).count("\n") <= 1


def test_an_evaluation_cannot_write_to_its_input():
    with pytest.raises(InputError, match="read-only"):
        elementwise(evaluation=lambda x: np.negative(x, out=x))(X)


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (None, f"'mine' {HERE} has neither a gradient nor a decomposition"),
        (lambda g, y, x: None, f"the gradient of 'mine' {HERE} must return"),
        (lambda g, y, x: (g, g), f"the gradient of 'mine' {HERE} must return"),
        (lambda g, y, x: g[0], f"the gradient of 'mine' {HERE} gives float32"),
        (lambda g, x: g, f"the gradient of 'mine' {HERE} raised TypeError"),
    ],
)
def test_a_bad_gradient_is_named(gradient, message):
    op = elementwise(evaluation=np.sin, **({"gradient": gradient} if gradient else {}))
    with pytest.raises(DimfuseError, match=message):
        grad(jit(lambda x: op(x).sum(), device="cpu"))(X)


def test_an_op_with_only_a_rule_cannot_run(device):
    with pytest.raises(UnsupportedError, match=f"mine {HERE}.* has a shape rule but cannot run"):
        jit(elementwise(), device=device)(X)


def test_bad_definitions_and_calls_are_refused():
    op = swiglu()
    with pytest.raises(
        DimfuseError, match=r"py:\d+: the op 'swiglu' is defined already, at .*py:\d+; replace"
    ):
        swiglu()
    with pytest.raises(DimfuseError, match="the input 'axis' may default only to None"):
        custom_op(lambda ctx, x, axis=0: x)
    with pytest.raises(DimfuseError, match="must take a context first"):
        custom_op(lambda: None)
    with pytest.raises(DimfuseError, match=r"takes 'betta', which is no attribute .* does not take 'beta'"):
        op.evaluation(lambda x, *, betta=1.0: x)
    with pytest.raises(DimfuseError, match="torch must be such as"):
        custom_op(torch="swish")
    with pytest.raises(TraceError, match=rf"swiglu\(x, \*, beta=1.0\) {HERE}: .* 'gamma'"):
        op(X, gamma=1)
    with pytest.raises(TraceError, match="the attribute 'beta' must be a constant"):
        op(X, beta={})


def test_a_product_of_bfloat16_keeps_its_type_on_plain_arrays():
    gram = custom_op("gram", replace=True)(lambda ctx, x: x.with_dim(1, x.shape[0]))
    gram.decomposition(lambda x: x @ x.T)
    np.testing.assert_array_equal(
        gram(np.ones((2, 3), "bfloat16")), np.full((2, 2), 3, "bfloat16"), strict=True
    )
