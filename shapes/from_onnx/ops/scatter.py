"""Ops that return a copy of a tensor with some elements replaced."""

import math
from collections.abc import Sequence

from ... import dims, idioms
from ...dtypes import COMPLEX
from ...graph import Value
from ..call import Call
from ..registry import translates
from .indexing import coordinates_along, index_columns, index_depth


def _scattered(node: Call, x: Value, updates: Value, indices: Sequence[Value], reduction: str) -> Value:
    node.choice(reduction, "the reduction", "none", "add", "mul", "max", "min", "mean")
    if reduction in ("max", "min") and x.dtype in COMPLEX:
        return node.like(x)
    if reduction != "mean":
        return node.emit(
            "scatter", x, updates, *indices, combine=None if reduction == "none" else reduction, wrap=True
        )
    wide = node.widen(x)
    total = _scattered(node, wide, node.widen(updates), indices, "add")
    ones = (idioms.full(node.builder, like.shape, 1, wide.dtype) for like in (x, updates))
    count = node.emit("scatter", *ones, *indices, combine="add", wrap=True)
    return node.narrow(node.emit("div" if wide.dtype.kind == "f" else "floordiv", total, count), x.dtype)


@translates("ScatterElements", "Scatter")
def scatter_elements(
    node: Call, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return _scattered(node, x, updates, coordinates_along(node, x, indices, axis), reduction)


@translates("ScatterND")
def scatter_nd(node: Call, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    node.require_rank(indices, "the indices", 1, math.inf)
    if depth := index_depth(node, indices, 0, x.rank):
        return _scattered(node, x, updates, index_columns(node, indices, depth), reduction)
    # An empty index addresses the whole tensor.
    zeros = idioms.full(node.builder, indices.shape[:-1], 0, indices.dtype)
    whole = _scattered(node, idioms.unsqueeze(node.builder, x, [0]), updates, [zeros], reduction)
    return node.emit("reshape", whole, shape=x.shape)


@translates("TensorScatter")
def tensor_scatter(
    node: Call,
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    """Write `update` into each sample's cache, from that sample's start."""
    axis = node.axis(axis, cache)
    if axis == 0:
        raise node.ctx.error("the sequence cannot lie along the batch axis")
    node.require_shape(
        update, "the update", [None if k == axis else size for k, size in enumerate(cache.shape)]
    )
    node.require_shape(starts, "the write indices", cache.shape[:1])
    node.ctx.require(dims.le(update.shape[axis], cache.shape[axis]), "the update must fit the cache")
    *outer, places = (idioms.positions(node.builder, update.shape[k], k, axis + 1) for k in range(axis + 1))
    if starts is not None:
        places = node.emit("add", places, idioms.unsqueeze(node.builder, starts, range(1, axis + 1)))
    if node.choice(mode, "the mode", "linear", "circular") == "circular":
        places = node.emit("mod", places, cache.shape[axis])
    return node.emit("scatter", cache, update, *outer, places, distinct=True)
