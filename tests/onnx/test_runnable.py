"""What `compile` does with ops that have no kernel, or a shape rule only."""

import numpy as np
import pytest

from dimfuse import UnsupportedError, compile, infer
from support.onnx_models import parse

RUNNING_TOTAL = "(float[n] x) => (float[] y) <int64 axis = {0}> { [total] y = CumSum(x, axis) }"


def test_an_op_with_a_shape_rule_only_is_inferred_and_refused():
    model = parse("(float[b, n, n] x) => (float[] y) { [det] d = Det(x) y = RandomNormalLike(d) }")
    assert str(infer(model)["y"].shape) == "(b,)"
    with pytest.raises(UnsupportedError, match=r"Det 'det' has a shape rule .*Det, RandomNormalLike"):
        compile(model, "cpu")


def test_such_an_op_costs_nothing_where_only_its_shape_is_used():
    model = compile(parse("(float[b, n, n] x) => (int64[] y) { d = Det(x) y = Shape(d) }"), "cpu")
    assert model(x=np.zeros((3, 2, 2), np.float32))["y"].tolist() == [3]


def test_an_op_without_a_kernel_runs_on_the_cpu_and_has_no_cuda_source():
    model = compile(parse(RUNNING_TOTAL), "cpu")
    assert model(x=np.float32([1, 2, 3]))["y"].tolist() == [1, 3, 6]
    with pytest.raises(UnsupportedError, match="CumSum 'total' has no CUDA kernel"):
        model.cuda_source(n=3)


def test_an_op_without_a_kernel_is_refused_before_any_call(kernel_device):
    with pytest.raises(UnsupportedError, match="CumSum 'total' has no CUDA kernel"):
        compile(parse(RUNNING_TOTAL), kernel_device)
