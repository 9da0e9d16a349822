"""What `compile` does with ops that have a shape rule only."""

import numpy as np
import pytest

from dimfuse import UnsupportedError, compile, infer, jit
from support.onnx_models import parse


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


def test_a_model_cannot_be_traced():
    model = compile(parse("(float[n] x) => (float[] y) { y = Exp(x) }"), "cpu")
    with pytest.raises(UnsupportedError, match="inside jit or grad"):
        jit(lambda x: model(x=x), device="cpu")(np.ones(2, np.float32))
