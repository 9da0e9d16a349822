"""Gathers and scatters."""

import math
from typing import Any

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import BOOL, FLOATS, INT64
from ...from_numpy import Tensor
from ...from_numpy.indexing import along, scattered
from ...from_onnx.ops.indexing import coordinates_along
from ...graph import Value
from ..call import Call
from ..registry import translates

_COMBINATIONS = {
    "assign": "none", "add": "add", "mul": "mul", "multiply": "mul", "amax": "max", "amin": "min",
    "mean": "mean",
}  # fmt: skip


def _as_vector(node: Call, index: Value) -> Value:
    """A column counts as a vector."""
    node.require_rank(index, "the index", 0, 2)
    return idioms.squeeze(node.builder, index, [1]) if index.rank == 2 else index


@translates("gather", "index_select")
def gather(node: Call, x: Value, index: Value, axis: int = 0) -> Value:
    return idioms.take(node.builder, x, _as_vector(node, index), axis)


@translates("embedding")
def embedding(node: Call, ids: Value, table: Value, *, padding_idx: int = -1) -> Value:
    node.require_rank(table, "the table", 2)
    if padding_idx == -1:
        return node.emit("gather", table, ids, wrap=False)
    is_padding = idioms.unsqueeze(node.builder, node.emit("eq", ids, padding_idx), [-1])
    return node.emit("where", is_padding, 0, node.emit("gather", table, ids, wrap=False))


@translates("gather_nd")
def gather_nd(node: Call, x: Value, index: Value) -> Value:
    if node.require_rank(index, "the index", 1, math.inf)[-1] == 0:
        return node.emit("broadcast_to", x, shape=[*index.shape[:-1], *x.shape])
    return node.onnx("GatherND", x, index)[0]


@translates("take_along_axis")
def take_along_axis(node: Call, x: Value, indices: Value, *, axis: int) -> Value:
    return node.onnx("GatherElements", x, indices, axis=axis)[0]


@translates("index_sample")
def index_sample(node: Call, x: Value, index: Value) -> Value:
    node.require_shape(index, "the index", [node.require_rank(x, "the input", 2)[0], None])
    return take_along_axis(node, x, index, axis=1)


@translates("multiplex")
def multiplex(node: Call, choices: list[Value], index: Value) -> Value:
    stacked = node.emit("concat", *(idioms.unsqueeze(node.builder, x, [0]) for x in choices), axis=0)
    chosen = _as_vector(node, index)
    node.require_shape(chosen, "the index", [stacked.shape[1]])
    return node.emit("gather", stacked, chosen, idioms.arange(node.builder, 0, stacked.shape[1]), wrap=False)


@translates("scatter")
def scatter(node: Call, x: Value, index: Value, updates: Value, *, overwrite: bool = True) -> Value:
    """Without `overwrite`, a row becomes the sum of its updates."""
    index = _as_vector(node, index)
    if index.rank:
        node.require_rank(updates, "the updates", x.rank)
        node.ctx.require(dims.le(index.shape[0], updates.shape[0]), "there must be an update for each index")
        updates = node.emit("slice", updates, axis=0, start=0, step=1, size=index.shape[0])
    if not overwrite:
        x = node.emit("scatter", x, idioms.full(node.builder, updates.shape, 0, x.dtype), index, wrap=True)
    return node.emit("scatter", x, updates, index, combine=None if overwrite else "add", wrap=True)


@translates("scatter_nd_add")
def scatter_nd_add(node: Call, x: Value, index: Value, updates: Value) -> Value:
    return node.onnx("ScatterND", x, index, updates, reduction="add")[0]


@translates("put_along_axis")
def put_along_axis(
    node: Call,
    x: Value,
    indices: Value,
    values: Value,
    *,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
) -> Value:
    """Only as much of `values` is read as the indices cover."""
    reduction = _COMBINATIONS[node.choice(reduce, "the reduction", *_COMBINATIONS)]
    if not include_self and reduction == "mean":
        raise node.ctx.unsupported("a mean that leaves the old element out is not supported")
    for k, (size, length) in enumerate(zip(indices.shape, values.shape, strict=True)):
        node.ctx.require(dims.le(size, length), f"axis {k} of the values must cover that of the indices")
        values = values if size == length else node.emit("slice", values, axis=k, start=0, step=1, size=size)
    if not include_self and reduction != "none":
        # One of its updates is as good a start for an extreme as a neutral element is.
        neutral = idioms.full(node.builder, values.shape, reduction == "mul", x.dtype)
        starts = values if reduction in ("max", "min") else neutral
        x = node.emit("scatter", x, starts, *coordinates_along(node, x, indices, axis), wrap=True)
    return node.onnx("ScatterElements", x, indices, values, axis=axis, reduction=reduction)[0]


@translates("index_put")
def index_put(
    node: Call, x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool = False
) -> Tensor:
    if not accumulate and len(indices) == 1 and indices[0].dtype == BOOL and value.value.type.size == 1:
        x[indices[0]] = value.reshape(())  # Which needs no count of the mask.
        return x
    return scattered(x, tuple(indices), value, "add" if accumulate else None)


@translates("index_add")
def index_add(node: Call, x: Tensor, index: Tensor, value: Tensor, *, axis: int = 0) -> Tensor:
    return scattered(x, along(node.axis(axis, x.value), index), value, "add")


@translates("bincount")
def bincount(node: Call, x: Value, weights: Value | None, minlength: Dim) -> Value:
    node.require_rank(x, "the input", 1)
    greatest = node.size(node.emit("max", x, axes=[0]), "the greatest element")
    if weights is None:
        weights = idioms.full(node.builder, x.shape, 1, INT64)
    weights = weights if weights.dtype in FLOATS else node.cast(weights, INT64)
    blank = idioms.full(node.builder, [dims.maximum(greatest + 1, minlength, 0)], 0, weights.dtype)
    return node.emit("scatter", blank, weights, x, combine="add", wrap=False)


@translates("searchsorted")
def searchsorted(
    node: Call, edges: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False
) -> Any:
    """It counts the edges below each value, in one pass over both."""
    if edges.ndim > 1:
        node.require_shape(values.value, "the values", [*edges.value.shape[:-1], None])
        edges = edges[..., None, :]
    passed = ~(values[..., None] < edges if right else values[..., None] <= edges)
    return passed.sum(-1).astype("int32" if out_int32 else INT64)
