"""`cond` and `while_loop` in traced code, against the same functions run as plain Python."""

import numpy as np
import pytest

import dimfuse
from dimfuse import InputError, ShapeError, TraceError, cond, grad, jit, vjp, while_loop

X, W = np.linspace(-1, 2, 6), np.array([0.5, -1, 2, 0.3, 1, -0.2])
close = np.testing.assert_allclose


def on_cpu(function):
    return jit(function, device="cpu")


def branching(x, w):
    def inner(x):
        return cond(x[0] > -0.5, lambda: x * x, lambda: x / 2 + w)

    return cond(
        x.sum() > 0, lambda x: {"y": inner(x), "s": 1.5}, lambda x: {"s": x @ w, "y": np.sin(x * w)}, x
    )


def halving(x, w):
    def body(state):
        turns, (y, total) = state
        return turns + 1, (np.tanh(y * w) * y / 2, total + (y * w).sum())

    turns, (y, total) = while_loop(lambda state: abs(state[1][0]).max() > 0.1, body, (0, (x, 0.0)))
    return {"y": y, "s": total * turns}


def nested(x, w):
    def body(state):
        k, y = state
        inner = while_loop(lambda s: s[0] < k, lambda s: (s[0] + 1, np.sin(s[1]) * w), (0, y))[1]
        return k + 1, cond(k % 2 == 0, lambda: inner * x, lambda: inner + y[y > 0].sum())

    y = while_loop(lambda state: state[0] < x.shape[0] // 2, body, (0, x))[1]
    return {"y": y, "s": y[0]}


PROGRAMS = [branching, halving, nested]
CALLS = [(X, W), (-X, W), (X[2:], W[:1]), (X[:1] / 100, W[:1])]


@pytest.mark.parametrize("program", PROGRAMS)
def test_one_trace_follows_the_values(program):
    traces = []
    compiled = on_cpu(lambda *args: traces.append(0) or program(*args))
    for call in CALLS:
        got, want = compiled(*call), program(*call)
        close(got["y"], want["y"], strict=True)
        close(got["s"], want["s"])
    assert len(traces) == 1


def _scalar(program):
    return lambda x, w: (np.cos((result := program(x, w))["y"]) * x).sum() + result["s"]


def _in_python(program, torch):
    """Outside a trace, both functions are plain Python, which torch's autograd follows."""
    namespace = {**globals(), "np": torch}
    return lambda x, w: (
        (torch.cos((result := type(program)(program.__code__, namespace)(x, w))["y"]) * x).sum() + result["s"]
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_first_and_second_derivatives(program):
    from support.derivatives import assert_agree, derivatives, torch

    compiled = derivatives(_scalar(program))
    for x, w in CALLS:
        w = np.resize(w, x.shape)
        assert_agree(compiled(x, w), _in_python(program, torch), x, w)


@pytest.mark.parametrize("program", [branching, halving])
def test_gradients_as_kernels(kernel_device, program):
    got, want = (grad(jit(_scalar(program), device=x), (0, 1))(X, W) for x in (kernel_device, "cpu"))
    close(got, want, rtol=1e-10)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_later_pullback(program):
    function = on_cpu(_scalar(program))
    close(vjp(function, X, W)[1](1.0), grad(function, (0, 1))(X, W), rtol=1e-12)


def test_sides_may_give_different_sizes():
    def function(x):
        return cond(x[0] > 0, lambda: x[1:] * 2, lambda: x[x > 0])

    compiled, gradient = on_cpu(function), grad(on_cpu(lambda x: (function(x) ** 2).sum()))
    for x, slope in (X, 2 * (X > 0)), (-X, 8 * (np.arange(6) > 0)):
        close(compiled(x), function(x), strict=True)
        close(gradient(x), slope * x)


def test_a_branch_on_sizes_inside_a_side_guards_the_trace():
    def function(x):
        return cond(x[0] > 0, lambda: x * 2 if x.shape[0] > 3 else x * 3, lambda: x)

    compiled = on_cpu(function)
    for x in W, W[:2], -W, W:
        close(compiled(x), function(x))


def test_numbers_may_be_used_inside_and_outside():
    def function(x, rate):
        n, step = x.shape[0], rate * 2
        return cond(x[0] > 0, lambda: x * n * step, lambda: x + n - step) / n + step

    for x in X, W:
        close(on_cpu(function)(x, 0.5), function(x, 0.5))


def test_a_loop_may_only_close_over_traced_values():
    steps = on_cpu(lambda x: while_loop(lambda k: 2.0**k < x.max(), lambda k: k + 1, 0))
    assert [steps(X * scale) for scale in (0.1, 1, 100)] == [0, 1, 8]


def test_a_loop_of_gradient_steps_has_a_gradient():
    def descend(x, rate):
        slope = grad(lambda y: (y * y).sum())
        return while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] - rate * slope(s[1])), (0, x))[
            1
        ].sum()

    by_x, by_rate = grad(on_cpu(descend), (0, 1))(X, 0.1)
    close(by_x, np.full(6, 0.8**3))
    close(by_rate, -6 * 0.8**2 * X.sum())


def test_what_only_steers_cannot_spoil_the_gradient():
    def root(a):
        def newton(state):
            x = (state[0] + a / state[0]) / 2
            return x, np.linalg.norm(x - state[0])

        x, change = while_loop(lambda state: state[1] > 1e-30, newton, (a, 1.0))
        still = np.sqrt(change * a[0])
        return cond(x[0] > 0, lambda: (x, still), lambda: (-x, still))[0].sum()

    close(grad(on_cpu(root))(np.array([4.0, 9.0])), [1 / 4, 1 / 6])


def test_a_loop_that_the_first_call_does_not_enter():
    def total(x):
        def body(state):
            return state[0] + 1, state[1] + x[state[0]] * x.max()

        return while_loop(lambda state: state[0] < x.shape[0], body, (0, 0.0))[1]

    gradient = grad(on_cpu(total))
    assert gradient(X[:0]).shape == (0,)
    close(gradient(X), X.max() + X.sum() * (X.max() == X))
    assert grad(on_cpu(lambda x: total(x) + (x.sum() if x.shape[0] == 0 else 0)))(X[:0]).shape == (0,)


def test_explain_lists_the_kernels_of_a_loop_and_its_gradient():
    assert dimfuse.explain(grad(_scalar(halving)), X, W).kernels


def _writes_outside(x):
    y = x.copy()
    return cond(x[0] > 0, lambda: y.fill(0), lambda: None), y


def _leaks(x):
    seen = []
    cond(x[0] > 0, lambda: seen.append(x * 2), lambda: None)
    return seen[0] + 1


def _leaks_pullback(x):
    seen = []
    cond(x[0] > 0, lambda: seen.append(vjp(np.sin, x)[1]), lambda: None)
    return seen[0](x)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, TraceError, "dimfuse.cond"),
        (lambda x: cond(x > 0, lambda: x, lambda: -x), InputError, "must have one element"),
        (lambda x: cond(x[0] > 0, lambda: x, lambda: (x, x)), TraceError, "must be an array or a number"),
        (lambda x: cond(x[0] > 0, lambda: [x], lambda: [x > 0]), TraceError, r"result\[0\] is float64.*bool"),
        (lambda x: cond(x[0] > 0, lambda: "a", lambda: "b"), TraceError, "must be 'a', got 'b'"),
        (lambda x: while_loop(lambda k: k < 3, lambda k: k + x[0], 0), TraceError, "state is int64.*float64"),
        (lambda x: while_loop(lambda y: y[0] < 3, lambda y: np.pad(y, 1), x), ShapeError, "axis 0 of state"),
        (_writes_outside, TraceError, "cannot write to an array from outside"),
        (_leaks_pullback, TraceError, "outside the function that made it"),
        (_leaks, TraceError, "made inside cond or while_loop"),
    ],
)
def test_errors(function, error, message):
    with pytest.raises(error, match=message):
        on_cpu(function)(X)


def greatest_positive(x):
    chosen = x[x > 0]
    return cond(chosen.size > 0, lambda: chosen.max() * 2, lambda: x.sum())


def until_few_are_positive(x):
    return while_loop(lambda y: y[y > 0].size > 1, lambda y: y * 1.1 - 1, x).sum()


def doubled_if_many(x):
    return np.where(x[x > 0].size >= 2, x * 2, x).sum()


@pytest.mark.parametrize("program", [greatest_positive, until_few_are_positive, doubled_if_many])
def test_a_condition_may_compare_a_size_from_data(program):
    compiled = dimfuse.value_and_grad(on_cpu(program))
    for x in X, X - 5, W * 2.1:
        value, gradient = compiled(x)
        close(value, program(x))
        close(gradient, [(program(x + step) - program(x)) / 1e-6 for step in np.eye(6) * 1e-6], atol=1e-6)


def test_a_python_branch_on_a_size_from_data_points_to_cond():
    with pytest.raises(dimfuse.UnsupportedError, match=r"test_control\.py:\d+.*dimfuse\.cond"):
        on_cpu(lambda x: x if x[x > 0].size else -x)(X)
