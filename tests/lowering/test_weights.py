"""Work on weights alone is done before the first call."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse.lowering.pipeline import prepare
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dims import symbol
from dimfuse.shapes.dtypes import FLOAT32
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.tensor import TensorType
from support.kernels import sample

WEIGHT = sample((24, 20, 12))
STEPS = [
    lambda w: w.transpose(2, 0, 1),
    lambda w: w * 3,
    lambda w: w[:, ::-1],
    lambda w: np.maximum(w, w.mean(0)),
    lambda w: w.astype(np.float16).astype(np.float32),
]


def prepared(function, weight=WEIGHT):
    builder = GraphBuilder()
    x = Tensor(builder, builder.input("x", TensorType(FLOAT32, (symbol("n"), 1, 1, 1))))
    return prepare(builder.finish([function(x, Tensor(builder, builder.constant(weight))).value]))


def constants(graph):
    return [node.attributes["value"] for node in graph.nodes if node.op == "constant"]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STEPS), max_size=4))
def test_a_chain_becomes_one_constant(steps):
    def chain(w):
        for step in steps:
            w = step(w)
        return -w

    graph = prepared(lambda x, w: x + chain(w))
    assert [node.op for node in graph.nodes] == ["constant", "add"]
    np.testing.assert_allclose(constants(graph)[0], chain(WEIGHT), rtol=1e-6, atol=1e-6, strict=True)


def test_tied_weights_stay_one_array():
    weight = sample((100, 90))
    (only,) = constants(prepared(lambda x, w: (x + w) @ w.T @ w[::-1], weight))
    assert only is weight


def test_packed_weights_are_not_widened():
    packed = sample((1000, 1000), np.int8)
    assert [x.dtype for x in constants(prepared(lambda x, w: x + w.astype(np.float32), packed))] == [np.int8]
