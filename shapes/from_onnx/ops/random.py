"""Ops that draw random numbers. With a seed they are repeatable, but are not those of onnxruntime."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from ... import idioms, randoms
from ...dims import DimLike
from ...dtypes import FLOATS, DType, widened
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("RandomNormal", "RandomUniform")
def random(node: Call, *, shape: Sequence[int], dtype: int = TensorProto.FLOAT, **distribution: Any) -> Value:
    return _drawn(node, node.dtype(dtype), shape, **distribution)


@translates("RandomNormalLike", "RandomUniformLike")
def random_like(node: Call, x: Value, *, dtype: int | None = None, **distribution: Any) -> Value:
    return _drawn(node, x.dtype if dtype is None else node.dtype(dtype), x.shape, **distribution)


@translates("Bernoulli")
def bernoulli(node: Call, x: Value, *, dtype: int | None = None, seed: float | None = None) -> Value:
    result = x.dtype if dtype is None else node.dtype(dtype)
    if node.shapes_only or x.dtype not in FLOATS:
        return node.opaque(result, x.shape)
    drawn = randoms.uniform(node.builder, x.shape, widened(x.dtype), _bits(seed))
    return node.cast(node.emit("lt", drawn, node.widen(x)), result)


@translates("Multinomial")
def multinomial(
    node: Call, x: Value, *, sample_size: int = 1, dtype: int = TensorProto.INT32, seed: float | None = None
) -> Value:
    """`x` has logarithms of weights. The greatest of them, each plus Gumbel noise, is a sample."""
    batch, classes = node.require_rank(x, "the input", 2)
    node.require_filled(batch, classes, sample_size, what="the input and the sample")
    if node.shapes_only or x.dtype not in FLOATS:
        return node.opaque(node.dtype(dtype), [batch, sample_size])
    drawn = randoms.exponential(node.builder, [batch, sample_size, classes], widened(x.dtype), _bits(seed))
    noise = node.emit("log", drawn)
    scores = node.emit("sub", idioms.unsqueeze(node.builder, node.widen(x), [1]), noise)
    return node.cast(node.emit("argmax", scores, axis=2), node.dtype(dtype))


def _drawn(
    node: Call,
    dtype: DType,
    shape: Sequence[DimLike],
    *,
    mean: float = 0,
    scale: float = 1,
    low: float = 0,
    high: float = 1,
    seed: float | None = None,
) -> Value:
    if node.shapes_only or dtype not in FLOATS:
        return node.opaque(dtype, shape)
    is_normal = "Normal" in node.op
    unit = (randoms.normal if is_normal else randoms.uniform)(
        node.builder, shape, widened(dtype), _bits(seed)
    )
    spread, offset = (scale, mean) if is_normal else (high - low, low)
    return node.narrow(node.emit("add", node.emit("mul", unit, spread), offset), dtype)


def _bits(seed: float | None) -> int | None:
    return None if seed is None else int(np.float64(seed).view(np.uint64))
