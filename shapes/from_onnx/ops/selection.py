"""Ops that select elements by their values. Unless those are known, a symbol counts what is selected."""

import numpy as np

from ... import contents, dims, idioms, selections
from ...dims import Dim
from ...dtypes import BOOL, FLOAT32, FLOATS, INT64, ORDERED
from ...graph import Value
from ...ops.numerics import widen
from ..call import Call
from ..registry import translates


def _is_computed(node: Call, x: Value) -> bool:
    return not node.shapes_only and x.dtype in ORDERED


def _count_of_true(node: Call, x: Value, stem: str) -> Dim:
    """How many elements of `x` are not 0."""
    ctx, copies = node.ctx, dims.ONE
    while (view := _viewed(node, x)) is not None:  # Old exporters spell a range as NonZero of ones.
        x, copies = view[0], dims.mul(copies, view[1])
    if (known := node.known(x)) is not None:
        count = dims.as_dim(int(np.count_nonzero(known)))
    elif x.type.contents is not None and x.dtype not in FLOATS:
        count = dims.add(*(contents.flag(ctx, contents.truth(element)) for element in x.type.contents.flat))
    elif (count := ctx.true_counts.get(x)) is None:
        count = ctx.data_size(stem, high=x.type.size)
        if _is_computed(node, x):
            selections.read_count(node.builder, x, count)
        if x.dtype == BOOL:
            ctx.true_counts[x] = count
    return dims.mul(count, copies)


def _viewed(node: Call, x: Value) -> tuple[Value, Dim] | None:
    """The tensor whose elements `x` rearranges, and how many times it holds each."""
    producer = None if x.dtype in FLOATS else node.builder.producer(x)
    if producer is None or producer.op not in ("broadcast_to", "reshape", "transpose"):
        return None
    (source,) = producer.inputs
    ours, theirs = (node.ctx.simplify(y.type.size) for y in (x, source))
    if producer.op != "broadcast_to" or ours == theirs:
        return source, dims.ONE
    copies = dims.exact_quotient(ours, theirs) if source.type.contents is not None and theirs != 0 else None
    return None if copies is None else (source, copies)


@translates("NonZero")
def nonzero(node: Call, x: Value) -> Value:
    """``[M, N] -> [2, nonzero_0]``. As in onnxruntime, a scalar counts as a vector."""
    if (known := node.known(x)) is not None:
        return node.builder.constant(np.nonzero(np.atleast_1d(known)), INT64)
    count = _count_of_true(node, x, "nonzero")
    if x.rank == 1 and count == x.shape[0]:
        return idioms.positions(node.builder, count, 1, 2)
    if not _is_computed(node, x):
        return node.opaque(INT64, [max(x.rank, 1), count])
    rows = [idioms.unsqueeze(node.builder, row, [0]) for row in selections.nonzero(node.builder, x, count)]
    return node.emit("concat", *rows, axis=0)


@translates("Compress")
def compress(node: Call, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    """The condition may be shorter or longer than the axis."""
    if axis is None:
        x = node.emit("reshape", x, shape=[x.type.size])
    along = node.axis(axis or 0, x)
    if (known := node.known(condition)) is None:
        flags = node.emit("reshape", condition, shape=[condition.type.size])
        used = node.ctx.simplify(dims.minimum(flags.shape[0], x.shape[along]))
        if used != flags.shape[0]:
            flags = node.emit("slice", flags, axis=0, start=0, step=1, size=used)
        count = _count_of_true(node, flags, "compress")
        if not _is_computed(node, x):
            return node.opaque(x.dtype, x.type.with_dim(along, count).shape)
        chosen = selections.true_places(node.builder, flags, count)
        return idioms.take(node.builder, x, chosen, along, wrap=False)
    places = np.flatnonzero(known)
    count = dims.add(*(contents.flag(node.ctx, dims.lt(place, x.shape[along])) for place in places.tolist()))
    chosen = node.emit("slice", node.builder.constant(places, INT64), axis=0, start=0, step=1, size=count)
    return idioms.take(node.builder, x, chosen, along, wrap=False)


@translates("Unique")
def unique(node: Call, x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    """The distinct slices, where each first occurs, which one each place holds, and their counts."""
    if axis is None:
        x = node.emit("reshape", x, shape=[x.type.size]) if x.rank != 1 else x
    along = node.axis(axis or 0, x)
    length, known = x.shape[along], node.known(x)
    if known is not None and known.size and not np.isnan(known).any():  # Runtimes count NaNs differently.
        count = dims.as_dim(np.unique(widen(known), axis=along).shape[along])
    else:
        count = node.ctx.data_size("unique", low=dims.minimum(length, 1), high=length)
    if not _is_computed(node, x):
        distinct = node.opaque(x.dtype, x.type.with_dim(along, count).shape)
        return [distinct, *(node.opaque(INT64, [size]) for size in (count, length, count))]
    leading = idioms.transpose(node.builder, x, [along, *range(along), *range(along + 1, x.rank)])
    groups = selections.groups(node.builder, leading, count, by_value=bool(sorted))
    return [idioms.take(node.builder, x, groups.firsts, along, wrap=False), *groups]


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
        return node.opaque(INT64, [0, 3]) if node.shapes_only else idioms.full(node.builder, [0, 3], 0, INT64)
    if most_per_class.type.contents is not None and most_per_class.type.size != 0:
        limit = most_per_class.type.contents.flat[0]
        if not (limit.is_Integer and limit >= idioms.BEYOND_ANY_SIZE):
            count = dims.minimum(count, dims.maximum(limit, 0))
    if node.shapes_only:
        return node.opaque(INT64, [node.ctx.data_size("nms", high=dims.mul(batch, classes, count)), 3])
    numbers = [
        _number(node, most_per_class, "the limit") or node.builder.constant(0, INT64),
        _number(node, overlap_threshold, "the overlap threshold") or node.builder.constant(0, FLOAT32),
    ]
    if threshold := _number(node, score_threshold, "the score threshold"):
        numbers.append(threshold)
    return node.emit("suppress", boxes, scores, *numbers, centred=bool(center_point_box), most=count)


def _number(node: Call, x: Value | None, what: str) -> Value | None:
    """An operand of one element, without its axes. An empty one counts as left out."""
    return None if x is None or x.type.size == 0 else node.scalar(x, what)
