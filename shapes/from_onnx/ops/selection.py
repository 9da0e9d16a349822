"""Ops that select elements by their values. Unless those are known, a symbol counts what is selected."""

import numpy as np

from ... import contents, dims, idioms
from ...dims import Dim
from ...dtypes import FLOATS, INT64
from ...graph import Value
from ..call import Call
from ..registry import translates


def _count_of_true(node: Call, x: Value, stem: str, limit: Dim | None = None) -> Dim:
    """How many elements of `x` are not 0; with `limit`, how many among that many leading ones."""
    looked_at = node.ctx.simplify(x.type.size if limit is None else dims.minimum(x.type.size, limit))
    if x.type.contents is not None and x.dtype not in FLOATS:
        flags = (
            contents.flag(node.ctx, dims.all_of(contents.truth(element), dims.lt(position, looked_at)))
            for position, element in enumerate(x.type.contents.flat)
        )
        return dims.add(*flags)
    if (known := node.known(x)) is not None and looked_at.is_Integer:
        return dims.as_dim(int(np.count_nonzero(known.ravel()[: int(looked_at)])))
    if (fill := _fill_of(node, x)) is not None:
        return looked_at if fill else dims.ZERO
    return node.ctx.data_size(stem, high=looked_at)


def _fill_of(node: Call, x: Value) -> bool | None:
    """Whether the one number that fills `x` is not 0. Old exporters spell a range as NonZero of ones."""
    producer = None if x.dtype in FLOATS else node.builder.producer(x)
    while producer is not None and producer.op in ("broadcast_to", "reshape"):
        x = producer.inputs[0]
        producer = node.builder.producer(x)
    known = node.known(x) if x.type.size == 1 else None
    return None if known is None else bool(known.item())


@translates("NonZero")
def nonzero(node: Call, x: Value) -> Value:
    """``[M, N] -> [2, nonzero_0]``. As in onnxruntime, a scalar counts as a vector."""
    if (known := node.known(x)) is not None:
        return node.builder.constant(np.nonzero(np.atleast_1d(known)), INT64)
    count = _count_of_true(node, x, "nonzero")
    if x.rank == 1 and count == x.shape[0]:
        return idioms.positions(node.builder, count, 1, 2)
    return node.opaque(INT64, [max(x.rank, 1), count])


@translates("Compress")
def compress(node: Call, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    """The condition may be shorter or longer than the axis."""
    if axis is None:
        x = node.emit("reshape", x, shape=[x.type.size])
    along = node.axis(axis or 0, x)
    count = _count_of_true(node, condition, "compress", x.shape[along])
    if (known := node.known(condition)) is None:
        return node.opaque(x.dtype, x.type.with_dim(along, count).shape)
    chosen = node.emit(
        "slice", node.builder.constant(np.flatnonzero(known), INT64), axis=0, start=0, step=1, size=count
    )
    return idioms.take(node.builder, x, chosen, along, wrap=False)


@translates("Unique")
def unique(node: Call, x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    """The distinct slices, where each first occurs, which one each place holds, and their counts."""
    if axis is None:
        x = node.emit("reshape", x, shape=[x.type.size]) if x.rank != 1 else x
    along = node.axis(axis or 0, x)
    length, known = x.shape[along], node.known(x)
    if known is not None and known.dtype.kind in "biu":  # Floats have NaNs, which runtimes count differently.
        count = dims.as_dim(np.unique(known, axis=along).shape[along])
    else:
        count = node.ctx.data_size("unique", low=dims.minimum(length, 1), high=length)
    distinct = node.opaque(x.dtype, x.type.with_dim(along, count).shape)
    return [distinct, *(node.opaque(INT64, [size]) for size in (count, length, count))]


@translates("NonMaxSuppression")
def non_max_suppression(
    node: Call,
    boxes: Value,
    scores: Value,
    most_per_class: Value | None = None,
    overlap_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """``[B, N, 4], [B, C, N] -> [nms_0, 3]``. With no limit for each class, nothing is selected."""
    batch, classes, count = node.require_rank(scores, "the scores", 3)
    node.require_shape(boxes, "the boxes", [batch, count, 4])
    if most_per_class is None:
        return node.opaque(INT64, [0, 3])
    if most_per_class.type.contents is not None and most_per_class.type.size != 0:
        limit = most_per_class.type.contents.flat[0]
        if not (limit.is_Integer and limit >= idioms.BEYOND_ANY_SIZE):
            count = dims.minimum(count, dims.maximum(limit, 0))
    return node.opaque(INT64, [node.ctx.data_size("nms", high=dims.mul(batch, classes, count)), 3])
