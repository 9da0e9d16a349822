"""Ops that order elements, or select them by their values."""

from typing import Any

import numpy as np

from ... import dims, idioms, layers
from ...dims import Dim
from ...dtypes import INT64, DType
from ...from_numpy import Tensor
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("argsort")
def argsort(node: Call, x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """It is always stable."""
    return layers.sort(x, axis, descending), layers.argsort(x, axis, descending)


@translates("nonzero")
def nonzero(node: Call, x: Value) -> Value:
    """ONNX's rule counts exactly where the elements are known."""
    coordinates = node.emit("transpose", node.onnx("NonZero", x)[0], permutation=(1, 0))
    return coordinates if x.rank else node.emit("slice", coordinates, axis=1, start=0, step=1, size=0)


@translates("topk")
def top_k(node: Call, x: Value, k: Dim, *, axis: int = -1, largest: bool = True) -> tuple[Value, ...]:
    if not x.rank:
        return x, node.builder.constant(0, INT64)
    return tuple(node.onnx("TopK", x, node.vector([k]), axis=axis, largest=largest))


@translates("kthvalue")
def kth_value(
    node: Call, x: Value, *, k: int = 1, axis: int = -1, keepdim: bool = False
) -> tuple[Value, ...]:
    if k < 1:
        raise node.ctx.error(f"k must be at least 1, got {k}")
    least = top_k(node, x, dims.as_dim(k), axis=axis, largest=False)
    if not x.rank:
        return least
    last = (node.emit("slice", y, axis=axis, start=k - 1, step=1, size=1) for y in least)
    return tuple(y if keepdim else idioms.squeeze(node.builder, y, [axis]) for y in last)


@translates("masked_select")
def masked_select(node: Call, x: Tensor, mask: Tensor) -> Tensor:
    values, flags = np.broadcast_arrays(x, mask)
    return node.tensor(node.onnx("Compress", *(y.ravel().value for y in (values, flags)))[0])  # type: ignore[attr-defined]


@translates("unique")
def unique(node: Call, x: Value, *, axis: list[int], dtype: DType, is_sorted: bool = True) -> tuple[Any, ...]:
    values, *indices = node.onnx("Unique", x, axis=axis[0] if axis else None, sorted=is_sorted, outputs=4)
    return values, *(node.cast(index, dtype) for index in indices)
