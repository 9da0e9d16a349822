"""The attention ops of generative decoders, whose heads share keys and values in a cache."""

from ... import dims, idioms
from ...dims import Dim
from ...graph import Value
from ..call import Call
from ..ops.attention import merge_heads, rotated, split_heads
from .attention import require_attention_bias
from .contrib import Optional, contrib, number, require_among
from .decoding import Decoding
from .heads import side_by_side

_OF_OTHER_OPERANDS = "k_norm_epsilon k_quant_type q_norm_epsilon qk_norm_epsilon qk_output v_quant_type"
_NUMERICS = f"""
    {_OF_OTHER_OPERANDS} causal is_causal rotary_interleaved rotary_offset scale smooth_softmax softcap
    sparse_block_size
"""


@contrib("GroupQueryAttention", ignoring=_OF_OTHER_OPERANDS)
def group_query_attention(
    node: Call,
    query: Value,
    key: Optional,
    value: Optional,
    past_key: Optional,
    past_value: Optional,
    last_positions: Value,
    total_length: Value,
    cos: Optional = None,
    sin: Optional = None,
    position_ids: Optional = None,
    attention_bias: Optional = None,
    head_sink: Optional = None,
    key_scale: Optional = None,
    value_scale: Optional = None,
    query_norm: Optional = None,
    key_norm: Optional = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    kv_cache_bit_width: int = 0,
    sliding_window_cache: int = 0,
    local_window_size: int = -1,
    causal: int = 1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
) -> list[Value]:
    """The cache grows by the new keys, or is a buffer: with room for all keys, or for a sliding window."""
    ctx = node.ctx
    batch, length, _ = node.require_rank(query, "the query", 3)
    head = _head_size(node, query, key, value, num_heads, kv_num_heads)
    new, stored_head = length if key is None else key.shape[1], head
    if kv_cache_bit_width == 4:
        stored_head = dims.ceildiv(head, 2)
    past, total = dims.ZERO, number(node, total_length, "the total length")
    if past_key is not None:
        node.require_shape(past_key, "the past keys", [batch, kv_num_heads, None, stored_head])
        node.require_shape(past_value, "the past values", past_key.shape)
        past = past_key.shape[2]
        require_among(node, new, "the number of new keys", length, 0)
    ctx.require_equal(last_positions.type.size, batch, what="the size of seqlens_k and the batch")
    ctx.require(dims.ge(batch, 1), "the batch must not be empty")
    ctx.require(dims.ge(length, 1), "there must be a new token")
    if sliding_window_cache:
        ctx.require(dims.ge(past, local_window_size), "the cache must hold the whole window")
    else:
        ctx.require(
            ctx.either(dims.eq(total, dims.add(past, new)), dims.le(total, past)),
            "the total length must be that of the past and the new keys, or fit into the cache",
        )
    ctx.require(dims.ge(total, length), "the total length must include the new tokens")
    ctx.require(
        ctx.either(dims.eq(batch, 1), dims.eq(length, 1), dims.eq(length, total)),
        "several tokens after a past are taken only in a batch of 1",
    )
    _require_rotary_tables(node, cos, sin, head, total)
    if position_ids is not None:
        node.require_shape(position_ids, "the position ids", [batch, None])
        ctx.require(dims.ge(position_ids.shape[1], length), "each new token must have a position")
    require_attention_bias(node, attention_bias, [batch, num_heads, length, total])
    node.require_shape(head_sink, "the head sink", [num_heads])
    capacity = past if sliding_window_cache else dims.maximum(past, total)
    cache = (past_key or query).dtype, [batch, kv_num_heads, capacity, stored_head]
    shown = node.opaque(query.dtype, [batch, num_heads, length, total])
    is_exotic = (
        sliding_window_cache or cache[0] != query.dtype or key_scale or value_scale or query_norm or key_norm
    )
    if node.shapes_only or is_exotic or (do_rotary and not (cos and sin)):
        result = node.opaque(query.dtype, [batch, length, dims.mul(num_heads, head)])
        return [result, node.opaque(*cache), node.opaque(*cache), shown]

    if key is None or value is None:
        widths = (dims.mul(heads, head) for heads in (num_heads, kv_num_heads, kv_num_heads))
        query, key, value = side_by_side(node, query, *widths)
    q = split_heads(node, query, num_heads, "the query", 3)
    k, v = (split_heads(node, x, kv_num_heads, "the keys and values", 3) for x in (key, value))
    step = Decoding(node, last_positions, batch, length, total)
    if do_rotary and cos and sin:
        q, k = (rotated(node, x, *step.angles(x, cos, sin, position_ids), rotary_interleaved) for x in (q, k))
    k, v = step.cached(past_key, k, capacity), step.cached(past_value, v, capacity)
    if smooth_softmax == 1 and head_sink is None:
        head_sink = idioms.full(node.builder, [num_heads], 0, query.dtype)
    window = local_window_size if causal else None
    y = step.attend(q, k, v, attention_bias, head_sink, scale=scale, cap=softcap, window=window)
    return [merge_heads(node, y), k, v, shown]


@contrib("SparseAttention", ignoring=f"{_NUMERICS} do_rotary")
def sparse_attention(
    node: Call,
    query: Value,
    key: Optional,
    value: Optional,
    past_key: Value,
    past_value: Value,
    row_indices: Value,
    column_indices: Value,
    total_length: Value,
    key_lengths: Value,
    cos: Optional = None,
    sin: Optional = None,
    *,
    num_heads: int,
    kv_num_heads: int,
) -> list[Value]:
    """Its cache is always a buffer of a fixed size."""
    batch, length, _ = node.require_rank(query, "the query", 3)
    head = _head_size(node, query, key, value, num_heads, kv_num_heads)
    node.require_shape(key, "the keys", [None, length, None])
    node.require_shape(past_key, "the past keys", [batch, kv_num_heads, None, head])
    node.require_shape(past_value, "the past values", past_key.shape)
    node.require_shape(key_lengths, "the lengths of the keys", [batch])
    total = number(node, total_length, "the total length")
    node.ctx.require(dims.le(total, past_key.shape[2]), "all the keys must fit into the cache")
    _require_rotary_tables(node, cos, sin, head, total)
    result = node.opaque(query.dtype, [batch, length, dims.mul(num_heads, head)])
    return [result, node.like(past_key), node.like(past_value)]


@contrib("PagedAttention", ignoring=f"{_NUMERICS} do_rotary local_window_size k_cache_dtype v_cache_dtype")
def paged_attention(
    node: Call,
    query: Value,
    key: Optional,
    value: Optional,
    key_cache: Value,
    value_cache: Value,
    *tables: Optional,
    num_heads: int,
    kv_num_heads: int,
) -> list[Value]:
    """The tokens of all sequences lie along one axis, and the caches are updated in place."""
    tokens, _ = node.require_rank(query, "the query", 2)
    head = _head_size(node, query, key, value, num_heads, kv_num_heads)
    node.require_shape(key, "the keys", [tokens, None])
    result = node.opaque(query.dtype, [tokens, dims.mul(num_heads, head)])
    return [result, node.like(key_cache), node.like(value_cache)]


def _head_size(node: Call, query: Value, key: Optional, value: Optional, heads: int, kv_heads: int) -> Dim:
    """Without `key`, the query holds the keys and the values too."""
    node.divided(heads, kv_heads, "the number of heads")
    if key is None:
        return node.divided(query.shape[-1], heads + 2 * kv_heads, "the packed width")
    head = node.divided(query.shape[-1], heads, "the hidden size")
    node.require_shape(
        key, "the keys", [query.shape[0], *[None] * (query.rank - 2), dims.mul(kv_heads, head)]
    )
    node.require_shape(value, "the values", key.shape)
    return head


def _require_rotary_tables(node: Call, cos: Optional, sin: Optional, head: Dim, total: Dim) -> None:
    for table, what in ((cos, "the cosines"), (sin, "the sines")):
        if table is not None:
            rows, pairs = node.require_rank(table, what, 2)
            node.ctx.require(dims.le(dims.mul(2, pairs), head), f"{what} must fit into a head")
            node.ctx.require(dims.le(total, rows), f"{what} must have a row for each position")
