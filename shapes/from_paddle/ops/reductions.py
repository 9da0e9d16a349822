"""Reductions and running totals. No axes stand for all, and a 0-d tensor counts as a vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import layers
from ...dtypes import INT64, DType
from ...from_numpy import Tensor
from ...graph import Value
from ..call import Call
from ..registry import translates


def axes_of(node: Call, x: Value, listed: Sequence[int], *, every: bool = False) -> list[int]:
    axes = sorted({node.ctx.normalize_axis(axis, max(x.rank, 1)) for axis in listed})
    return axes if axes and x.rank and not every else list(range(x.rank))


@translates("sum", "prod", "mean", "max", "min", "amax", "amin", "any", "all")
def reduce(
    node: Call,
    x: Tensor,
    axis: list[int],
    *,
    dtype: DType | None = None,
    keepdim: bool = False,
    reduce_all: bool = False,
) -> Tensor:
    op = node.op[1:] if node.op in ("amax", "amin") else node.op
    result = layers.reduce(op, x, None if reduce_all else axis, keepdim, dtype)
    return result.astype(x.dtype) if op == "mean" else result


@translates("nansum")
def nansum(
    node: Call, x: Tensor, axis: list[int], *, dtype: DType | None = None, keepdim: bool = False
) -> Tensor:
    return layers.reduce(
        "sum", node.tensor(node.emit("where", (x != x).value, 0, x.value)), axis, keepdim, dtype
    )


@translates("mean_all")
def mean_all(node: Call, x: Tensor) -> Tensor:
    return layers.reduce("mean", x)


@translates("reduce_as")
def reduce_as(node: Call, x: Tensor, target: Tensor) -> Tensor:
    return layers.reduce_as(x, target)


@translates("logsumexp")
def logsumexp(
    node: Call, x: Value, axis: list[int], *, keepdim: bool = False, reduce_all: bool = False
) -> Value:
    return node.emit("logsumexp", x, axes=axes_of(node, x, axis, every=reduce_all), keepdims=keepdim)


@translates("var", "std")
def variance(node: Call, x: Value, axis: list[int], *, keepdim: bool = False, correction: float = 1) -> Value:
    wide = node.widen(x)
    result = node.emit("variance", wide, axes=axes_of(node, x, axis), keepdims=keepdim, correction=correction)
    return node.narrow(node.emit("sqrt", result) if node.op == "std" else result, x.dtype)


@translates("argmax", "argmin")
def position_of_extreme(
    node: Call,
    x: Value,
    axis: int,
    *,
    keepdims: bool = False,
    flatten: bool = False,
    dtype: DType | None = None,
) -> Value:
    if flatten or not x.rank:
        place = node.emit(node.op, node.emit("reshape", x, shape=[x.type.size]), axis=0)
        place = node.emit("reshape", place, shape=[1] * x.rank * keepdims)
    else:
        place = node.emit(node.op, x, axis=axis, keepdims=keepdims)
    return node.cast(place, INT64 if dtype is None else dtype)


@translates("p_norm")
def p_norm(
    node: Call, x: Value, *, porder: float = 2, axis: int = -1, keepdim: bool = False, asvector: bool = False
) -> Value:
    axes = tuple(axes_of(node, x, [axis], every=asvector))
    norm: Any = np.linalg.vector_norm(node.tensor(node.widen(x)), axis=axes, keepdims=keepdim, ord=porder)
    return node.narrow(norm.value, x.dtype)


@translates("norm")
def normalise(node: Call, x: Tensor, *, axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    length = ((x * x).sum(axis, keepdims=True) + epsilon).apply("sqrt")
    return x / length, length


@translates("frobenius_norm")
def frobenius_norm(node: Call, x: Value, axis: list[int], *, keep_dim: bool, reduce_all: bool) -> Value:
    return node.onnx("ReduceL2", x, axes_of(node, x, axis, every=reduce_all), keepdims=keep_dim)[0]


@translates("dist")
def distance(node: Call, x: Value, y: Value, *, p: float = 2) -> Value:
    return p_norm(node, node.emit("sub", x, y), porder=p, asvector=True)


@translates("trace")
def trace(node: Call, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return x.trace(offset, axis1, axis2, x.dtype)


@translates("cumsum")
def cumsum(
    node: Call, x: Value, axis: int, *, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Value:
    line = node.emit("reshape", x, shape=[x.type.size]) if flatten or not x.rank else x
    along = node.builder.constant(0 if flatten else axis)
    (totals,) = node.onnx("CumSum", line, along, exclusive=exclusive, reverse=reverse)
    return totals if flatten or x.rank else node.emit("reshape", totals, shape=())


@translates("cumprod")
def cumprod(node: Call, x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return layers.cumprod(x, dim, exclusive=exclusive, reverse=reverse)


@translates("logcumsumexp")
def logcumsumexp(
    node: Call,
    x: Value,
    *,
    axis: int = -1,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    if exclusive or reverse:
        raise node.ctx.unsupported("only the inclusive forward form is supported")
    line = node.emit("reshape", x, shape=[x.type.size]) if flatten or not x.rank else x
    totals = node.emit("logcumsumexp", line, axis=0 if flatten else axis)
    return totals if flatten else node.emit("reshape", totals, shape=x.shape)
