"""Conditions, constants, and the passes that are refused."""

import re

import numpy as np
import pytest

from dimfuse import (
    InputError,
    ShapeError,
    TraceError,
    UnsupportedError,
    compile,
    cond,
    custom_op,
    jit,
    ops,
    rewrite,
)
from support.onnx_models import parse
from support.passes import itself, normal, report_of, swish

X, W = normal(3, 4), normal(4, 6)
DOUBLED = parse("(float[N, 8] x) => (y) { twice = Concat<axis = 0>(x, x) y = Exp(twice) }")


@pytest.mark.parametrize(
    ("when", "objection"),
    [
        (lambda x: x.shape[0] % 2 == 0 and x.shape[1] == 8 and x.dtype == np.float32, None),
        (lambda x: x.shape[0] % 4 == 0 or x.shape[0] % 4 != 0, None),
        (lambda x: x.shape[0] > 10 or x.ndim == 2, None),
        (lambda x: x.size % 16 == 0, None),
        (lambda x: x.shape[0] % 2 == 1, "is false"),
        (lambda x: x.shape[0] > 10 and x.ndim == 3, "is false"),
        (lambda x: x.shape[0] >= 1, "is unknown: .*N.* is not proved for all sizes"),
        (lambda x: not x.shape[0] % 4, "is unknown"),
        (lambda x: int(x.shape[0]) >= 0, "is unknown: the size 2.N is needed as a number"),
    ],
)
def test_a_condition_holds_only_if_it_is_proved(when, objection):
    (report,) = compile(DOUBLED, "cpu", passes=[itself(np.exp, when=when)])._graph.passes
    assert len(report.matches) == (objection is None)
    if objection:
        assert re.search(f"not at Exp 'y': the condition {objection}", str(report))


def test_the_sizes_of_one_call_prove_nothing_but_a_guard_does():
    def guarded(x):
        assert x.shape[1] % 2 == 0
        return np.exp(x)

    def in_pairs(x):
        return np.exp(x.reshape(x.shape[0], x.shape[1] // 2, 2)).reshape(x.shape)

    pairs = rewrite(np.exp, in_pairs, when=lambda x: x.shape[1] % 2 == 0)
    assert [len(report_of(f, pairs, X).matches) for f in (np.exp, guarded)] == [0, 1]


def test_constants_arrive_as_arrays_and_numbers():
    @rewrite(lambda x, w, c: x @ w * c, constants=["w", "c"], when=lambda c: c > 0)
    def folded(x, w, c):
        assert isinstance(w, np.ndarray) and not w.flags.writeable and type(c) is float
        return x @ (w * c)

    def function(x, v):
        return x @ (ops.zeros((), x.dtype) + W) * 3, x @ W / 4, x @ W * -2, x @ v * 3

    report = report_of(function, folded, X, W)
    assert len(report.matches) == 2
    assert [miss.reason for miss in report.misses[:2]] == [
        "the condition is false",
        "w must be a constant, but is the input 'v'",
    ]


def test_a_small_number_beside_half_precision_is_not_rounded():
    seen = []
    spy = itself(lambda x, c: x + c, constants="c", when=lambda c: seen.append(c))
    jit(lambda x: x + 1e-12, device="cpu", passes=spy)(X.astype(np.float16))
    assert seen[0] == pytest.approx(1e-12, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("replacement", "error", "message"),
    [
        (lambda x: x.sum(-1), ShapeError, r"changes the shape from float32\[2\*N, 8\] to float32\[2\*N\]"),
        (lambda x: x[:1000], ShapeError, "changes the shape"),
        (lambda x: x * np.sqrt(2), ShapeError, "changes the dtype from float32 to float64"),
        (lambda x: x - x.max(0), ShapeError, "would make the program require .*N.*, for max"),
        (lambda x: (x, x), ShapeError, "as many results as the pattern, 1, not 2"),
        (lambda x: x @ X, ShapeError, "contracted axes"),
        (lambda x: None, TraceError, "must return an array"),
        (lambda x: x * float(x), TraceError, "has no values yet.*only if constants"),
        (lambda x: x if x.shape[0] > 4 else -x, UnsupportedError, "depends on whether"),
        (lambda x: cond(x.sum() > 0, lambda: x, lambda: -x), UnsupportedError, "no cond"),
    ],
)
def test_a_wrong_replacement_is_refused(replacement, error, message):
    with pytest.raises(error, match=f"the replacement of pass 'mine', at Exp 'y': .*{message}"):
        compile(DOUBLED, "cpu", passes=[rewrite(np.exp, replacement, name="mine")])


def test_an_error_of_the_user_names_the_pass_and_the_line():
    message = r"the condition of pass 'exp', at Exp 'y': .*test_rules.py:\d+ raised ZeroDivisionError"
    with pytest.raises(TraceError, match=message):
        compile(DOUBLED, "cpu", passes=[itself(np.exp, when=lambda x: 1 / 0)])


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: itself(lambda x: x), "must compute each of its results"),
        (lambda: itself(lambda: 1), "no parameter"),
        (lambda: itself(lambda x, y: -x), "no result of its pattern is computed from y"),
        (lambda: itself(lambda x, y: (-x, -y)), "must be connected"),
        (lambda: itself(lambda x: np.linalg.inv(x)), "cannot be traced: dimfuse cannot trace inv"),
        (lambda: itself(swish, constants=["w"]), "constants names 'w'"),
        (lambda: rewrite(swish, lambda a, b: a), r"its replacement takes \['a', 'b'\]"),
        (lambda: rewrite(lambda x, a, b: x * a + b, lambda x, b, aa: x), r"takes \['x', 'b', 'aa'\]"),
        (lambda: rewrite(swish, swish, when=True), "its condition must be a function"),
        (lambda: jit(swish, passes=[swish]), "passes takes what dimfuse.rewrite"),
        (lambda: compile(DOUBLED, passes="int8"), "not 'int8'"),
    ],
)
def test_a_wrong_definition_is_refused_at_once(define, message):
    with pytest.raises((TraceError, InputError), match=message):
        define()


@pytest.mark.parametrize(
    "replacement",
    [
        lambda b, a: a - b,
        lambda a, b=2: a - b,
        lambda a, *, b: a - b,
        lambda a, c: a - c,
        lambda a, bias=None: a if bias is None else a - bias,
        lambda *both: both[0] - both[1],
        lambda a, one=1: a - one,
        np.subtract,
    ],
)
def test_parameters_go_by_name_or_else_by_position(replacement):
    assert report_of(lambda x: x - 1, rewrite(lambda a, b: a - b, replacement), X).matches


def test_a_condition_of_several_values_is_not_taken_for_true():
    with pytest.raises(TraceError, match="must return one truth value, not a tuple"):
        report_of(np.exp, itself(np.exp, when=lambda x: (x.ndim == 9, x.shape[0] > 8)), X)


@pytest.mark.parametrize(
    ("function", "line"),
    [
        (lambda x: x * ops.sigmoid(x), "pass swish: 1 match"),
        (np.tanh, "the program has no multiply, with which the pattern ends"),
        (lambda x: x * np.tanh(x), "the pattern has sigmoid where the program has tanh"),
        (
            lambda x: (lambda s: cond(x.sum() > 0, lambda: x * s, lambda: x))(ops.sigmoid(x)),
            "outside the branch",
        ),
        (lambda x: x * ops.sigmoid(x + 1), "x would be both"),
        (lambda x: x / (2 + np.exp(-x)), "the pattern has the number 1 where the program has the number 2"),
    ],
)
def test_explain_tells_why_a_pass_did_not_match(function, line):
    assert line in str(jit(function, passes=itself(lambda x: x * ops.sigmoid(x), name="swish")).explain(X))


@custom_op
def doubled_on_the_host(ctx, x):
    return x


@doubled_on_the_host.evaluation
def _(x):
    return 2 * x


def test_a_pattern_that_could_never_match_is_refused():
    op = custom_op("two_on_the_host")(lambda ctx, x: (x, x))
    op.evaluation(lambda x: (x, x))
    with pytest.raises(TraceError, match="gives several results on the host"):
        itself(op)


def test_patterns_and_replacements_may_call_custom_ops():
    there, back = rewrite(lambda x: x + x, doubled_on_the_host), rewrite(doubled_on_the_host, lambda x: x * 3)
    for passes, factor in ([there], 2), ([there, back], 3):
        compiled = jit(lambda x: np.exp(x + x), device="cpu", passes=passes)
        np.testing.assert_allclose(compiled(X), np.exp(factor * X), rtol=1e-6)
        assert all(report.matches for report in compiled.explain(X).passes)
