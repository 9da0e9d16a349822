"""Compile options for single ops."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import InputError, compile, cond, grad, jit, ops, options, rewrite
from support.onnx_models import parse, session
from support.passes import normal

X, W = normal(5, 32), normal(32, 32)
APART, FAST = options(fuse=False), options(fast_math=True)


def calls(program, *arrays):
    """The functions that the kernels call, without those of the prelude."""
    source = program.cuda_source(*arrays)
    return re.findall(r"(\w+)\(", source[source.index("// Ops:") :])


def kernel_ops(explanation):
    return [[op.split()[0] for op in kernel.ops] for kernel in explanation.kernels]


def test_fast_math_changes_only_the_ops_of_its_block():
    def function(x):
        with FAST:
            quick = np.exp(x)
            with options(fast_math=False):
                careful = np.log(x)
        return quick + careful + np.tanh(x) + np.exp(x)

    compiled = jit(function)
    assert {"fast_exp", "expf", "logf", "tanhf"} <= set(calls(compiled, X))
    ((quick, careful, *others),) = (kernel.ops for kernel in compiled.explain(X).kernels)
    assert quick.endswith("[fast math]") and careful.endswith("[exact math]") and "[" not in "".join(others)
    np.testing.assert_array_equal(
        function(X * X), np.exp(X * X) + np.log(X * X) + np.tanh(X * X) + np.exp(X * X)
    )


def every_function(x):
    positive = x * x + 0.01
    return (
        np.exp(x),
        np.log(positive),
        np.sqrt(positive),
        x / positive,
        np.sin(x),
        np.cos(x),
        np.tanh(x),
        ops.erf(x),
    )


def test_fast_math_is_as_close_as_the_manual_says(kernel_device):
    compiled, x = (
        jit(every_function, device=kernel_device, passes=FAST),
        np.linspace(-10, 10, 4001, dtype="f"),
    )
    assert not {"expf", "logf", "sqrtf", "sinf", "cosf", "tanhf", "erff"} & set(calls(compiled, x))
    np.testing.assert_allclose(compiled(x), every_function(x.astype(float)), rtol=1e-5, atol=1e-5)


def test_float64_stays_exact_and_half_precision_can_be_made_so():
    assert "fast_exp" not in calls(jit(np.exp, passes=FAST), X.astype(float))
    assert "fast_exp" in calls(jit(np.exp), X.astype(np.float16))
    assert "fast_exp" not in calls(jit(np.exp, passes=options(fast_math=False)), X.astype(np.float16))


def test_a_fast_softmax_of_long_rows_takes_no_more_passes():
    x = np.broadcast_to(np.float32(0), (2, 2**22)).copy()
    plain, fast = (jit(ops.softmax, passes=passes).explain(x).kernels for passes in ([], FAST))
    assert [kernel.bytes_moved for kernel in fast] == [kernel.bytes_moved for kernel in plain]


def test_an_op_that_may_not_fuse_has_a_kernel_of_its_own(kernel_device):
    def function(x):
        return np.tanh(APART(ops.softmax)(x * 2 + 1)) - 1

    compiled = jit(function, device=kernel_device)
    explanation = compiled.explain(X)
    assert kernel_ops(explanation) == [["multiply", "add"], ["softmax"], ["tanh", "subtract"]]
    assert explanation.kernels[1].not_fused == ("an op has the option fuse=False",)
    np.testing.assert_allclose(compiled(X), function(X), atol=1e-6)


STEPS = [
    lambda x, y: x * y + 1,
    lambda x, y: ops.layer_norm(x) + y.mean(0),
    lambda x, y: np.maximum(x @ W + W[0], 0) / 8,
    lambda x, y: ops.softmax(x @ y.T) @ y,
    lambda x, y: np.concatenate([x[:, 16:], -y[:, :16]], 1),
    lambda x, y: np.cumsum(x, 1) / 32,
    lambda x, y: x[np.argsort(y[:, 0])],
]


@settings(max_examples=3)
@given(st.permutations(STEPS))
def test_without_fusion_no_launch_has_two_ops(kernel_device, steps):
    def function(x):
        y = x
        for step in steps[:4]:
            y = step(y, x)
        return y

    compiled = jit(function, device=kernel_device, passes=APART)
    assert all(len(kernel.ops) <= 1 for kernel in compiled.explain(X).kernels)
    np.testing.assert_allclose(compiled(X), function(X.astype(float)), rtol=1e-4, atol=1e-4)


def test_options_reach_gradients_branches_and_replacements():
    assert "fast_cos" in calls(grad(lambda x: FAST(np.sin)(x).sum()), X)
    assert "fast_exp" in calls(jit(lambda x: cond(x.sum() > 0, lambda: np.exp(x), lambda: x), passes=FAST), X)
    assert "fast_cos" in calls(jit(FAST(lambda x: np.sin(x)), passes=rewrite(np.sin, np.cos)), X)
    assert "fast_sin" in calls(jit(np.sin, passes=rewrite(np.sin, FAST(lambda x: np.sin(x)))), X)


def test_the_decorator_may_stand_above_jit():
    assert "fast_exp" in calls(FAST(jit(lambda x: np.exp(x))), X)


def test_options_for_the_whole_program_give_way_to_those_of_a_block():
    careful = options(fast_math=False)(np.log)
    assert {"fast_exp", "logf"} <= set(calls(jit(lambda x: np.exp(careful(x)), passes=FAST), X))


MODEL = parse("""(float[N, 32] x) => (y) {
    ["/first/Exp"] a = Exp(x)  ["/first/Tanh"] b = Tanh(a)  ["/second/Exp"] c = Exp(b)  y = Neg(c)
}""")


@pytest.mark.parametrize(
    ("chosen", "kernels"),
    [
        ({"ops": "Tanh"}, [["Exp"], ["Tanh"], ["Exp", "Neg"]]),
        ({"nodes": ["/second/Exp"]}, [["Exp", "Tanh"], ["Exp"], ["Neg"]]),
        ({"nodes": "/first/*"}, [["Exp"], ["Tanh"], ["Exp", "Neg"]]),
        ({"nodes": "y"}, [["Exp", "Tanh", "Exp"], ["Neg"]]),
        ({"ops": []}, [["Exp", "Tanh", "Exp", "Neg"]]),
    ],
)
def test_nodes_of_a_model_are_chosen_by_type_or_name(chosen, kernels):
    model = compile(MODEL, "cpu", passes=[options(fuse=False, **chosen)])
    assert kernel_ops(model.explain()) == kernels
    np.testing.assert_allclose(model(x=X)["y"], session(MODEL).run(None, {"x": X})[0], rtol=1e-5)


def test_a_chosen_branch_stands_for_the_ops_inside():
    model = parse("""(float[N] x, bool c) => (y) {
        t = If(c) <then_branch = a () => (p) { p = Sin(x) }, else_branch = b () => (q) { q = Cos(x) }>
        y = Exp(t)
    }""")
    explanation = compile(model, "cpu", passes=options(fast_math=True, ops="If")).explain()
    ops = {op for kernel in explanation.kernels for op in kernel.ops}
    assert ops == {"Sin 'p' [fast math]", "Cos 'q' [fast math]", "Exp 'y'"}


def test_a_name_that_chooses_nothing_is_reported():
    text = str(compile(MODEL, "cpu", passes=[options(fast_math=True, ops="Tahn")]).explain())
    assert "0 matches\n  no op has the type 'Tahn'; did you mean 'Tanh'?" in text


def test_wrong_options_are_refused():
    with pytest.raises(InputError, match="fuse must be True, False or None"):
        options(fuse="no")
    with pytest.raises(InputError, match="ops must be a name or a list of names"):
        options(ops=[np.exp])
    with pytest.raises(InputError, match="go in passes"), options(ops="Exp"):
        pass
