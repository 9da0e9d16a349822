"""Attention, and the position embedding that goes with it."""

import math
from typing import Any

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import BOOL, FLOAT32, FLOATS, widened
from ...graph import Value
from ...ops.attention import Zeros
from ...scoring import Scores, repeated_heads
from ...tensor import Shape
from ..call import Call
from ..registry import translates


@translates("Attention")
def attention(
    node: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int | None = None,
) -> list[Value]:
    """Scores are in float32 or wider. A query that may attend to nothing gives zeros."""
    rank = len(node.require_rank(query, "the query", 3, 4))
    q = split_heads(node, query, q_num_heads, "the query", rank)
    k, v = (split_heads(node, x, kv_num_heads, "the key and value", rank) for x in (key, value))
    require_heads(node, q, k, v)
    node.require_filled(*q.shape, *v.shape, what="the query, key and value")
    fresh = k.shape[2]
    k, v = with_past(node, k, v, past_key, past_value)
    node.require_shape(lengths, "the lengths", q.shape[:1])

    if not 0 <= qk_matmul_output_mode <= 3:
        raise node.ctx.error(f"there is no output mode {qk_matmul_output_mode}")
    shape, past = (*q.shape[:3], k.shape[2]), dims.sub(k.shape[2], fresh)
    if mask is not None:
        mask = _full_mask(node, mask, shape, may_be_short=node.opset > 24 or lengths is not None)

    dtype = q.dtype if q.dtype == v.dtype else max(widened(q.dtype), widened(v.dtype))
    keys, values = (repeated_heads(node.builder, node.cast(x, dtype), q.shape[1]) for x in (k, v))
    scores = Scores(node.builder, node.cast(q, dtype), keys)
    scores.scale(scale)
    stages = [scores.current]
    scores.cap(softcap)
    stages.append(scores.current)
    if mask is not None:
        scores.mask(mask)
    reach = left_window_size, 0 if is_causal else right_window_size
    band = [
        None if size < 0 else dims.add(past, side * size) for side, size in zip((-1, 1), reach, strict=True)
    ]
    if lengths is not None or node.output_count > 3:
        band = [None, None]
        for visible in _visible(node, shape, past, lengths, *reach):
            scores.mask(visible)
    y = node.cast(scores.attend(values, Zeros.HIDDEN, *band), query.dtype)
    results = [y if rank == 4 else merge_heads(node, y), k, v]
    if node.output_count > 3:
        shown = scores.stored([*stages, scores.current][min(qk_matmul_output_mode, 2)])
        results.append(
            node.narrow(_weights(node, shown) if qk_matmul_output_mode == 3 else shown, query.dtype)
        )
    return results


def split_heads(node: Call, x: Value, heads: int | None, what: str, rank: int) -> Value:
    """``[B, S, H*D] -> [B, H, S, D]``, unless it has that form already."""
    if len(node.require_rank(x, what, rank)) == 4:
        return x
    if heads is None:
        raise node.ctx.error(f"the number of heads must be given for {what}, of rank 3")
    split = node.emit(
        "reshape", x, shape=[*x.shape[:2], heads, node.divided(x.shape[2], heads, f"the width of {what}")]
    )
    return node.emit("transpose", split, permutation=(0, 2, 1, 3))


def merge_heads(node: Call, x: Value) -> Value:
    batch, heads, length, width = x.shape
    moved = node.emit("transpose", x, permutation=(0, 2, 1, 3))
    return node.emit("reshape", moved, shape=[batch, length, dims.mul(heads, width)])


def require_heads(node: Call, q: Value, k: Value, v: Value) -> None:
    batch, heads, _, width = node.require_rank(q, "the query", 4)
    node.require_shape(k, "the key", [batch, None, None, width])
    node.require_shape(v, "the value", [*k.shape[:3], None])
    node.divided(heads, k.shape[1], "the number of query heads")


def with_past(
    node: Call, k: Value, v: Value, past_key: Value | None, past_value: Value | None
) -> tuple[Value, Value]:
    if past_key is None and past_value is None:
        return k, v
    if past_key is None or past_value is None:
        raise node.ctx.error("the past keys and values must be given together")
    node.require_shape(
        past_value, "the past values", [*node.require_rank(past_key, "the past keys", 4)[:3], None]
    )
    return node.emit("concat", past_key, k, axis=2), node.emit("concat", past_value, v, axis=2)


def _weights(node: Call, scores: Value) -> Value:
    best = node.emit("max", scores, axes=[3], keepdims=True, allow_empty=True)
    return node.emit("where", node.emit("eq", best, -math.inf), 0, node.emit("softmax", scores, axes=[3]))


def _full_mask(node: Call, mask: Value, scores: Shape, *, may_be_short: bool) -> Value:
    """`mask` with a column for each key. Keys beyond the end of a short one are hidden."""
    *leading, keys = node.require_rank(mask, "the mask", 1, 4)
    for axis, size in enumerate(leading, start=4 - mask.rank):
        if axis == 2 and size != 1 and node.opset < 25:  # onnxruntime does not broadcast over the queries.
            node.ctx.require_equal(size, scores[2], what="the numbers of queries and of the mask's rows")
        node.ctx.require_broadcast(size, scores[axis], axis)
    if not may_be_short:
        node.ctx.require_equal(keys, scores[3], what="the numbers of keys and of the mask's columns")
        return mask
    node.ctx.require(dims.le(keys, scores[3]), "the mask must not have more columns than there are keys")
    if mask.dtype not in FLOATS | {BOOL}:
        mask = node.cast(mask, FLOAT32)
    never = node.builder.constant(False if mask.dtype == BOOL else -math.inf, mask.dtype)
    return idioms.pad(node.builder, mask, [*[(0, 0)] * len(leading), (0, dims.sub(scores[3], keys))], never)


def _visible(
    node: Call, scores: Shape, past: Dim, lengths: Value | None, left: int, right: int
) -> list[Value]:
    """Masks of the keys that lie near enough to their query, and not in a cache's padding."""
    queries, keys = (idioms.positions(node.builder, scores[axis], axis, 4) for axis in (2, 3))
    masks, first = [], past
    if lengths is not None:
        ends = idioms.unsqueeze(node.builder, lengths, [1, 2, 3])
        masks, first = [node.emit("lt", keys, ends)], node.emit("sub", ends, scores[2])
    ahead = node.emit("sub", keys, node.emit("add", queries, first))
    if left >= 0:
        masks.append(node.emit("ge", ahead, -left))
    if right >= 0:
        masks.append(node.emit("le", ahead, right))
    return masks


@translates("RotaryEmbedding")
def rotary_embedding(
    node: Call,
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = split_heads(node, x, num_heads, "the input", len(node.require_rank(x, "the input", 3, 4)))
    batch, _, length, width = heads.shape
    node.ctx.require(dims.le(rotary_embedding_dim, width), "the rotated part must fit a head")
    half = dims.floordiv(rotary_embedding_dim or width, 2)
    node.require_shape(cos, "the cosines", [batch, length, half] if positions is None else [None, half])
    node.require_shape(sin, "the sines", cos.shape)
    if positions is not None:
        node.require_shape(positions, "the positions", [batch, length])
        node.ctx.require(
            dims.le(length, cos.shape[0]), "the sequence must not be longer than the table of angles"
        )
        cos, sin = (node.emit("gather", table, positions) for table in (cos, sin))
    y = rotated(node, heads, cos, sin, interleaved)
    return node.emit("reshape", y if x.rank == 4 else merge_heads(node, y), shape=x.shape)


def rotated(node: Call, x: Value, cos: Value, sin: Value, interleaved: int) -> Value:
    """Rotate pairs of ``[B, H, S, D]`` by angles ``[B, S, R]``: neighbours, or those R apart."""
    heads, width, half = node.widen(x), x.shape[3], cos.shape[2]
    cos, sin = (idioms.unsqueeze(node.builder, node.cast(table, heads.dtype), [1]) for table in (cos, sin))
    a, b = (
        node.emit("slice", heads, axis=3, start=start, step=2 if interleaved else 1, size=half)
        for start in (0, 1 if interleaved else half)
    )
    parts = [
        node.emit("sub", node.emit("mul", a, cos), node.emit("mul", b, sin)),
        node.emit("add", node.emit("mul", a, sin), node.emit("mul", b, cos)),
    ]
    if interleaved:
        pairs = node.emit("concat", *(idioms.unsqueeze(node.builder, part, [4]) for part in parts), axis=4)
        parts = [node.emit("reshape", pairs, shape=[*heads.shape[:3], 2 * half])]
    if (rest := node.ctx.simplify(width - 2 * half)) != 0:
        parts.append(node.emit("slice", heads, axis=3, start=2 * half, step=1, size=rest))
    return node.narrow(node.emit("concat", *parts, axis=3), x.dtype)


@translates("FlexAttention", domain="ai.onnx.preview", since=1)
def flex_attention(node: Call, query: Value, key: Value, value: Value, **modifiers: Any) -> Value:
    """The subgraphs that modify the scores must keep their shape, so they play no part here."""
    require_heads(node, query, key, value)
    return node.opaque(query.dtype, [*query.shape[:3], value.shape[3]])


@translates("LinearAttention")
def linear_attention(
    node: Call,
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    **recurrence: Any,
) -> list[Value]:
    batch, length, packed = node.require_rank(query, "the query", 3)
    heads = v_num_heads or kv_num_heads  # Those of the state.
    node.divided(v_num_heads or q_num_heads, kv_num_heads, "the number of heads")
    width = node.divided(packed, q_num_heads, "the width of the query")
    node.require_shape(key, "the key", [batch, length, dims.mul(width, kv_num_heads)])
    for x, what in ((value, "the value"), (decay, "the decay"), (beta, "beta")):
        node.require_shape(x, what, [batch, length, None])
    for x, widths in ((decay, (heads, dims.mul(heads, width))), (beta, (heads, 1))):
        if x is not None:
            fitting = node.ctx.either(*(dims.eq(x.shape[2], allowed) for allowed in widths))
            node.ctx.require(fitting, f"{x.type} must have a gate for each head")
    state = [heads, width, node.divided(value.shape[2], heads, "the width of the value")]
    node.require_shape(past, "the state", [batch, *state])
    return [
        node.opaque(query.dtype, [batch, length, dims.mul(v_num_heads or q_num_heads, state[2])]),
        node.opaque((past or query).dtype, [batch, *state]),
        node.opaque((past or query).dtype, [batch, length, *state]),
    ]
