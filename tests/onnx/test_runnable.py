"""What `compile` does with ops that have no kernel, or a shape rule only."""

from dataclasses import replace

import numpy as np
import pytest

from dimfuse import UnsupportedError, compile, infer
from dimfuse.shapes import runnable
from dimfuse.shapes.registry import op_named
from support.onnx_models import parse

RUNNING_TOTAL = "(float[n] x) => (float[] y) <int64 axis = {0}> { [total] y = CumSum(x, axis) }"


@pytest.fixture
def _cumsum_without_kernel(monkeypatch):
    monkeypatch.setattr(runnable, "op_named", lambda name: replace(op_named(name), kernel=name != "cumsum"))


def test_an_op_with_a_shape_rule_only_is_inferred_and_refused():
    model = parse(
        "(float[b, n, n] x) => (float[] y) { [det] d = Det(x) t = Cast<to = 8>(d) y = Cast<to = 1>(t) }"
    )
    assert str(infer(model)["y"].shape) == "(b,)"
    with pytest.raises(UnsupportedError, match=r"Det 'det' has a shape rule .*Cast, Det"):
        compile(model, "cpu")


def test_it_is_refused_in_a_branch_too():
    model = parse(
        """(float[n, n] x, bool c) => (float[] y) { y = If(c) <then_branch = a () => (float[] p)
        { [det] p = Det(x) }, else_branch = b () => (float[] q) { q = ReduceSum<keepdims = 0>(x) }> }"""
    )
    with pytest.raises(UnsupportedError, match="Det 'det' has a shape rule"):
        compile(model, "cpu")


def test_such_an_op_costs_nothing_where_only_its_shape_is_used():
    model = compile(parse("(float[b, n, n] x) => (int64[] y) { d = Det(x) y = Shape(d) }"), "cpu")
    assert model(x=np.zeros((3, 2, 2), np.float32))["y"].tolist() == [3]


@pytest.mark.usefixtures("_cumsum_without_kernel")
def test_an_op_without_a_kernel_runs_on_the_cpu_and_has_no_cuda_source():
    model = compile(parse(RUNNING_TOTAL), "cpu")
    assert model(x=np.float32([1, 2, 3]))["y"].tolist() == [1, 3, 6]
    with pytest.raises(UnsupportedError, match="CumSum 'total' has no CUDA kernel"):
        model.cuda_source(n=3)


@pytest.mark.usefixtures("_cumsum_without_kernel")
def test_an_op_without_a_kernel_is_refused_before_any_call(kernel_device):
    with pytest.raises(UnsupportedError, match="CumSum 'total' has no CUDA kernel"):
        compile(parse(RUNNING_TOTAL), kernel_device)
