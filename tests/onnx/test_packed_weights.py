"""MatMulNBits against onnxruntime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from dimfuse import compile
from support.onnx_models import session


def product(k, n, bits, block, zeros, with_bias, shuffled=False):
    random, blocks = np.random.default_rng(0), -(-k // block)
    stored = {
        "packed": random.integers(256, size=(n, blocks, block * bits // 8), dtype=np.uint8),
        "scales": random.random(n * blocks, np.float32) / 2**bits,
        "zeros": {
            "packed": random.integers(256, size=n * -(-blocks * bits // 8), dtype=np.uint8),
            "float": 8 * random.random(n * blocks, np.float32),
        }.get(zeros),
        "groups": random.integers(blocks, size=k, dtype=np.int32) if shuffled else None,
        "bias": random.random(n, np.float32) if with_bias else None,
    }
    names = ["x", *("" if array is None else name for name, array in stored.items())]
    options = {"K": k, "N": n, "bits": bits, "block_size": block}
    graph = helper.make_graph(
        [helper.make_node("MatMulNBits", names, ["y"], domain="com.microsoft", **options)],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", "seq", k])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, name) for name, array in stored.items() if array is not None],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def assert_agrees(model, k, device):
    x = np.random.default_rng(1).standard_normal((2, 3, k), np.float32)
    (expected,) = session(model).run(None, {"x": x})
    np.testing.assert_allclose(compile(model, device)(x=x)["y"], expected, rtol=1e-5, atol=1e-5)


@settings(max_examples=25)
@given(
    k=st.integers(1, 100),
    n=st.integers(1, 5),
    form=st.sampled_from([(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed"), (2, None)]),
    block=st.sampled_from([16, 32]),
    with_bias=st.booleans(),
)
def test_every_form(k, n, form, block, with_bias):
    assert_agrees(product(k, n, form[0], block, form[1], with_bias), k, "cpu")


@pytest.mark.parametrize("zeros", [None, "float"])
def test_a_table_may_name_the_block_of_each_term(zeros):
    """Beside this table, onnxruntime's CPU kernel ignores packed zero points, so is no oracle."""
    assert_agrees(product(96, 3, 4, 32, zeros, False, shuffled=True), 96, "cpu")


def test_kernels_unpack_the_weights(device):
    assert_agrees(product(80, 700, 4, 32, "packed", True), 80, device)
