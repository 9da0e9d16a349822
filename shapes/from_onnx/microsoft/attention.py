"""Multi-head attention, with or without its projections."""

from collections.abc import Sequence

from ... import dims, idioms
from ...dims import Dim
from ...graph import Value
from ..call import Call
from ..ops.attention import split_heads, with_past
from .contrib import Optional, contrib, number, require_among
from .heads import attend, picked, side_by_side, unpacked
from .quantized_products import matmul_to_float

_NUMERICS = "do_rotary mask_filter_value rotary_embedding_dim scale unidirectional"


@contrib("Attention", "DecoderMaskedSelfAttention", ignoring="rotary_embedding_dim")
def attention(
    node: Call,
    x: Value,
    weights: Value,
    bias: Optional = None,
    mask: Optional = None,
    past: Optional = None,
    attention_bias: Optional = None,
    past_length: Optional = None,
    *beams: Optional,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
    projection: Optional = None,
) -> list[Value]:
    """``[B, S, D] -> [B, S, Dv]``, and a cache of ``[2, B, heads, past + S, head]``.

    `projection` is no attribute: `QAttention` passes its own ``x @ weights``.
    """
    batch, length, width = node.require_rank(x, "the input", 3)
    hidden, value_hidden = projected_widths(node, width, weights, bias, num_heads, qkv_hidden_sizes)
    head = dims.floordiv(hidden, num_heads)
    total = capacity = length
    if past is not None:
        node.require_shape(past, "the past", [2, batch, num_heads, None, head])
        total, capacity = _cached_lengths(node, past.shape[3], length, past_length, past_present_share_buffer)
    if mask is not None:
        _require_mask(node, mask, batch, length, total)
    require_attention_bias(node, attention_bias, [batch, num_heads, length, total])
    is_plain = node.op != "DecoderMaskedSelfAttention" and not (do_rotary or past_present_share_buffer)
    cache = [2, batch, num_heads, capacity, head]
    if node.shapes_only or not is_plain or (mask is not None and mask.rank == 4):
        return [node.opaque(x.dtype, [batch, length, value_hidden]), node.opaque(x.dtype, cache)]
    projected = node.emit("matmul", x, weights) if projection is None else projection
    parts = side_by_side(
        node, node.emit("add", projected, bias) if bias else projected, hidden, hidden, value_hidden
    )
    q, k, v = (split_heads(node, part, num_heads, "the projections", 3) for part in parts)
    if past is not None:
        k, v = with_past(node, k, v, *(picked(node, past, 0, which) for which in range(2)))
    latest = dims.sub(total, length) if unidirectional else None
    y = attend(node, q, k, v, mask, attention_bias, hidden=mask_filter_value, scale=scale, latest=latest)
    if not node.ctx.proves_equal(hidden, value_hidden):
        return [y, node.opaque(x.dtype, cache)]
    return [y, node.emit("concat", *(idioms.unsqueeze(node.builder, half, [0]) for half in (k, v)), axis=0)]


@contrib("QAttention", ignoring="rotary_embedding_dim")
def quantized_attention(
    node: Call,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Optional = None,
    x_zero: Optional = None,
    weight_zero: Optional = None,
    past: Optional = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    projection = None
    if not node.shapes_only:
        product = matmul_to_float(node, x, weights, x_scale, weight_scale, x_zero, weight_zero)
        projection = node.narrow(product, bias.dtype)
    return attention(
        node, node.opaque(bias.dtype, x.shape), weights, bias, mask, past, num_heads=num_heads,
        do_rotary=do_rotary, mask_filter_value=mask_filter_value, scale=scale, unidirectional=unidirectional,
        projection=projection,
    )  # fmt: skip


@contrib(
    "QOrderedAttention", ignoring="order_input order_output order_weight qkv_hidden_sizes unidirectional"
)
def ordered_attention(node: Call, x: Value, *others: Optional, num_heads: int) -> Value:
    """Four scales come first, and then the weights of the queries, the keys and the values."""
    batch, length, width = node.require_rank(x, "the input", 3)
    if len(others) < 7 or (weights := others[6]) is None:
        raise node.ctx.error("it lacks the weights of the values")
    node.require_shape(weights, "the weights of the values", [width, None])
    node.divided(weights.shape[1], num_heads, "the hidden size")
    return node.opaque(x.dtype, [batch, length, weights.shape[1]])


@contrib("MultiHeadAttention")
def multi_head_attention(
    node: Call,
    query: Value,
    key: Optional = None,
    value: Optional = None,
    bias: Optional = None,
    mask: Optional = None,
    attention_bias: Optional = None,
    past_key: Optional = None,
    past_value: Optional = None,
    past_length: Optional = None,
    cache_indirection: Optional = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    """Gives the result, the caches of keys and of values, and the scores."""
    batch, length = node.require_rank(query, "the query", 3, 5)[:2]
    head, value_head, new = _head_sizes(node, query, key, value, num_heads)
    hidden, value_hidden = dims.mul(num_heads, head), dims.mul(num_heads, value_head)
    node.require_shape(bias, "the bias", [dims.add(hidden, hidden, value_hidden)])
    total = capacity = new
    if past_key is not None and past_value is not None:
        node.require_shape(past_key, "the past keys", [batch, num_heads, None, head])
        node.require_shape(past_value, "the past values", [batch, num_heads, past_key.shape[2], value_head])
        total, capacity = _cached_lengths(node, past_key.shape[2], new, past_length, past_length is not None)
    if mask is not None and node.require_rank(mask, "the mask", 1, 3) and mask.rank == 1:
        require_among(node, mask.shape[0], "the size of the mask", batch, dims.add(dims.mul(3, batch), 2))
    elif mask is not None:
        node.require_shape(mask, "the mask", [batch, length, total] if mask.rank == 3 else [batch, total])
    require_attention_bias(node, attention_bias, [batch, num_heads, length, total])
    shapes = [
        [batch, length, value_hidden],
        [batch, num_heads, capacity, head],
        [batch, num_heads, capacity, value_head],
    ]
    # Only the model's own declaration gives the type of the scores, which are a fourth output.
    if node.shapes_only or past_length is not None or cache_indirection is not None:
        return [node.opaque(query.dtype, shape) for shape in shapes]
    q, k, v = unpacked(node, query, key, value, bias, num_heads)
    if past_key is not None and past_value is not None:
        k, v = with_past(node, k, v, past_key, past_value)
    latest = None
    if unidirectional:  # A single query sees all the keys.
        latest = node.ctx.select(dims.eq(length, 1), total, dims.sub(total, new))
    return [
        attend(node, q, k, v, mask, attention_bias, hidden=mask_filter_value, scale=scale, latest=latest),
        k,
        v,
    ]


@contrib("DecoderMaskedMultiHeadAttention", ignoring=f"{_NUMERICS} output_qk past_present_share_buffer")
def decoder_masked_attention(
    node: Call,
    query: Value,
    key: Optional = None,
    value: Optional = None,
    mask: Optional = None,
    attention_bias: Optional = None,
    past_key: Optional = None,
    past_value: Optional = None,
    past_length: Optional = None,
    beam_width: Optional = None,
    cache_indirection: Optional = None,
    bias: Optional = None,
    *,
    num_heads: int,
) -> list[Value]:
    """One step of a beam search, whose caches have a fixed size."""
    node.require_shape(query, "the query", [None, 1, None])
    batch = query.shape[0]
    head, value_head, _ = _head_sizes(node, query, key, value, num_heads)
    result = node.opaque(query.dtype, [batch, 1, dims.mul(num_heads, value_head)])
    if past_key is None or past_value is None:
        return [result]
    node.require_shape(past_key, "the past keys", [batch, num_heads, None, head])
    node.require_shape(past_value, "the past values", [batch, num_heads, past_key.shape[2], value_head])
    return [result, node.like(past_key), node.like(past_value)]


@contrib("LongformerAttention", ignoring="num_heads")
def longformer_attention(
    node: Call, x: Value, weights: Value, bias: Value, mask: Value, *others: Value, window: int
) -> Value:
    batch, length, _ = node.require_rank(x, "the input", 3)
    node.divided(length, 2 * window, "the length")
    node.require_shape(mask, "the mask", [batch, length])
    return node.like(x)


@contrib("RelativePositionBias", ignoring="is_bidirectional max_distance")
def relative_position_bias(node: Call, table: Value, query_length: Value, key_length: Value) -> Value:
    _, heads = node.require_rank(table, "the table", 2)
    rows, columns = number(node, query_length, "the query length"), number(node, key_length, "the key length")
    node.ctx.require_equal(rows, columns, what="the lengths of the query and the key")
    return node.opaque(table.dtype, [1, heads, rows, columns])


@contrib("GatedRelativePositionBias")
def gated_relative_position_bias(
    node: Call,
    query: Value,
    query_bias: Value,
    positions: Value,
    weights: Value,
    bias: Value,
    gains: Value,
    token_offset: Optional = None,
    *,
    num_heads: int,
) -> Value:
    if token_offset is None:
        batch, length, _ = node.require_rank(query, "the query", 3)
    else:
        batch, length = node.require_rank(token_offset, "the token offsets", 2)
    node.require_shape(positions, "the relative positions", [1, num_heads, length, length])
    return node.opaque(query.dtype, [batch, num_heads, length, length])


def projected_widths(
    node: Call, width: Dim, weights: Value, bias: Optional, heads: int, listed: Sequence[int]
) -> tuple[Dim, Dim]:
    """The widths of the queries and of the values, whose projections lie side by side in `weights`."""
    node.require_shape(weights, "the weights", [width, sum(listed) if listed else None])
    node.require_shape(bias, "the bias", weights.shape[1:])
    if listed and (len(listed) != 3 or listed[0] != listed[1] or min(listed) < 1):
        raise node.ctx.error(f"qkv_hidden_sizes must be 3 positive sizes, the first two equal, got {listed}")
    hidden, _, value_hidden = listed or [node.divided(weights.shape[1], 3, "the width of the weights")] * 3
    for size in (hidden, value_hidden):
        node.divided(size, heads, "the hidden size")
    return dims.as_dim(hidden), dims.as_dim(value_hidden)


def require_attention_bias(node: Call, bias: Optional, scores: Sequence[Dim | int]) -> None:
    """It has the shape of the scores, but may broadcast over the batch and the heads."""
    if bias is not None:
        node.require_shape(bias, "the attention bias", [None, None, *scores[2:]])
        for axis in range(2):
            require_among(node, bias.shape[axis], f"axis {axis} of the attention bias", scores[axis], 1)


def _head_sizes(node: Call, query: Value, key: Optional, value: Optional, heads: int) -> tuple[Dim, Dim, Dim]:
    """The sizes of a key's and a value's head, and the number of new keys, for each way of packing them."""
    batch, length = query.shape[:2]
    if key is None:
        if query.rank == 3:
            head = node.divided(query.shape[2], 3 * heads, "the packed width")
            return head, head, length
        node.require_shape(query, "the packed query", [None, None, heads, 3, None])
        return query.shape[4], query.shape[4], length
    head = node.divided(node.require_rank(query, "the query", 3)[2], heads, "the hidden size")
    if value is None:
        node.require_shape(key, "the packed keys and values", [batch, None, heads, 2, head])
        return head, head, key.shape[1]
    if key.rank == 4:
        node.require_shape(key, "the keys", [batch, heads, None, head])
        node.require_shape(value, "the values", [batch, heads, key.shape[2], None])
        return head, value.shape[3], key.shape[2]
    node.require_shape(key, "the keys", [batch, None, query.shape[2]])
    node.require_shape(value, "the values", [batch, key.shape[1], None])
    return head, node.divided(value.shape[2], heads, "the width of the values"), key.shape[1]


def _cached_lengths(node: Call, stored: Dim, new: Dim, used: Optional, shared: int) -> tuple[Dim, Dim]:
    """The number of keys that are attended to, and the length of the cache that is given back."""
    if not shared:
        return (dims.add(stored, new),) * 2
    if used is None:
        raise node.ctx.error("a shared cache needs the input past_sequence_length")
    total = dims.add(number(node, used, "the past length"), new)
    node.ctx.require(dims.le(total, stored), "the new keys must fit into the shared cache")
    return total, stored


def _require_mask(node: Call, mask: Value, batch: Dim, length: Dim, total: Dim) -> None:
    """A vector holds lengths, and perhaps starts too. A matrix of one column masks nothing."""
    ctx, shape = node.ctx, node.require_rank(mask, "the mask", 1, 4)
    if mask.rank == 1:
        allowed = batch, dims.mul(2, batch), dims.add(dims.mul(3, batch), 2)
        require_among(node, shape[0], "the size of the mask", *allowed)
    elif mask.rank == 2:
        full, column = ((dims.eq(shape[0], a), dims.eq(shape[1], b)) for a, b in ((batch, total), (1, 1)))
        ctx.require(ctx.either(full[1], column[1]), "the mask must have a column for each key, or just one")
        ctx.require(ctx.either(full[0], dims.all_of(*column)), "the mask must have a row for each sequence")
    elif mask.rank == 3:
        node.require_shape(mask, "the mask", [batch, length, total])
    else:
        node.require_shape(mask, "the mask", [batch, 1, shape[3], None])
        ctx.require(dims.ge(shape[3], total), "the mask must cover all the keys")
