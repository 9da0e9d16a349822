"""Ops that draw random numbers. They have shape rules only."""

from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("RandomNormal", "RandomUniform")
def random(node: Call, *, shape: Sequence[int], dtype: int = TensorProto.FLOAT, **distribution: Any) -> Value:
    return node.opaque(node.dtype(dtype), shape)


@translates("RandomNormalLike", "RandomUniformLike", "Bernoulli")
def random_like(node: Call, x: Value, *, dtype: int | None = None, **distribution: Any) -> Value:
    return node.opaque(x.dtype if dtype is None else node.dtype(dtype), x.shape)


@translates("Multinomial")
def multinomial(
    node: Call, x: Value, *, sample_size: int = 1, dtype: int = TensorProto.INT32, seed: float = 0
) -> Value:
    batch, classes = node.require_rank(x, "the input", 2)
    node.require_filled(batch, classes, sample_size, what="the input and the sample")
    return node.opaque(node.dtype(dtype), [batch, sample_size])
