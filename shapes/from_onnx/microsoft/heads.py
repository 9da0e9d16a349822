"""What `Attention` and `MultiHeadAttention` compute: their ways of packing heads, and their masks."""

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import BOOL, INT64
from ...graph import Value
from ...scoring import Scores
from ..call import Call
from ..ops.attention import merge_heads, split_heads
from .contrib import Optional


def side_by_side(node: Call, x: Value, *widths: Dim) -> list[Value]:
    """The parts of the last axis of `x`."""
    starts = (dims.add(*widths[:k]) for k in range(len(widths)))
    return [
        node.emit("slice", x, axis=-1, start=start, step=1, size=width)
        for start, width in zip(starts, widths, strict=True)
    ]


def picked(node: Call, x: Value, axis: int, position: int) -> Value:
    part = node.emit("slice", x, axis=axis, start=position, step=1, size=1)
    return idioms.squeeze(node.builder, part, [axis])


def unpacked(
    node: Call, query: Value, key: Optional, value: Optional, bias: Optional, heads: int
) -> list[Value]:
    """The queries, keys and values as ``[B, heads, S, D]``. Those that came in that form take no bias."""

    def members(x: Value, count: int) -> list[Value]:
        shape = [*x.shape[:2], dims.mul(heads, x.shape[4])]
        return [node.emit("reshape", picked(node, x, 3, k), shape=shape) for k in range(count)]

    if key is None:
        third = dims.floordiv(query.shape[2], 3)
        parts = members(query, 3) if query.rank == 5 else side_by_side(node, query, third, third, third)
    else:
        parts = [query, *(members(key, 2) if value is None else [key, value])]
    if bias is not None:
        widths = (x.shape[2] if x.rank == 3 else dims.mul(heads, x.shape[3]) for x in parts)
        pairs = zip(parts, side_by_side(node, bias, *widths), strict=True)
        parts = [node.emit("add", x, shift) if x.rank == 3 else x for x, shift in pairs]
    return [split_heads(node, x, heads, "the queries, keys and values", x.rank) for x in parts]


def attend(
    node: Call,
    q: Value,
    k: Value,
    v: Value,
    mask: Optional,
    bias: Optional,
    *,
    hidden: float,
    scale: float,
    latest: Dim | None,
) -> Value:
    """The mask adds the finite number `hidden`, so a row that is all masked is not undefined."""
    scores = Scores(node.builder, q, k)
    scores.scale(scale or None)
    if mask is not None:
        penalty = node.builder.constant(hidden, scores.dtype)
        scores.mask(node.emit("where", _kept(node, mask, q.shape[0], k.shape[2]), 0, penalty))
    if bias is not None:
        scores.mask(bias)
    return merge_heads(node, scores.attend(v, latest=latest))


def _kept(node: Call, mask: Value, batch: Dim, keys: Dim) -> Value:
    """Whether each key is unmasked. A vector has the ends of the sequences, and then perhaps their starts."""
    builder = node.builder
    if mask.rank > 1:
        kept = idioms.unsqueeze(builder, node.emit("gt", mask, 0), [1] if mask.rank == 3 else [1, 2])
        if node.ctx.proves_equal(mask.shape[-1], keys):
            return kept
        return node.emit(
            "or", kept, idioms.scalar(builder, dims.select(dims.eq(mask.shape[-1], 1), 1, 0), BOOL)
        )

    def limits(start: Dim) -> Value:
        part = node.emit("slice", node.cast(mask, INT64), axis=0, start=start, step=1, size=batch)
        return idioms.unsqueeze(builder, part, [1, 2, 3])

    positions = idioms.positions(builder, keys, 3, 4)
    kept = node.emit("lt", positions, limits(dims.ZERO))
    has_starts = node.ctx.select(dims.eq(mask.shape[0], dims.mul(2, batch)), 1, 0)
    if has_starts == dims.ZERO:
        return kept
    starts = node.emit("mul", limits(dims.mul(has_starts, batch)), has_starts)
    return node.emit("and", kept, node.emit("ge", positions, starts))
