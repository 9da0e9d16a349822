"""Encoders that drop their padding, and keep the tokens of all sequences along one axis."""

from collections.abc import Sequence

from ... import dims
from ...dtypes import INT32
from ...graph import Value
from ..call import Call
from .attention import projected_widths, require_attention_bias
from .contrib import Optional, contrib


@contrib("RemovePadding")
def remove_padding(node: Call, x: Value, lengths: Value) -> list[Value]:
    batch, length, hidden = node.require_rank(x, "the input", 3)
    node.require_shape(lengths, "the lengths", [batch])
    tokens = node.ctx.data_size("tokens", high=dims.mul(batch, length))
    layout = (node.opaque(INT32, shape) for shape in ([batch, length], [dims.add(batch, 1)], [1]))
    return [node.opaque(x.dtype, [tokens, hidden]), *layout]


@contrib("RestorePadding")
def restore_padding(node: Call, x: Value, offsets: Value) -> Value:
    _, hidden = node.require_rank(x, "the input", 2)
    return node.opaque(x.dtype, [*node.require_rank(offsets, "the token offsets", 2), hidden])


@contrib("PackedAttention", ignoring="scale")
def packed_attention(
    node: Call,
    x: Value,
    weights: Value,
    bias: Value,
    offsets: Value,
    starts: Value,
    attention_bias: Optional = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
) -> Value:
    tokens, width = node.require_rank(x, "the input", 2)
    _require_layout(node, offsets, starts, attention_bias, num_heads)
    _, value_hidden = projected_widths(node, width, weights, bias, num_heads, qkv_hidden_sizes)
    return node.opaque(x.dtype, [tokens, value_hidden])


@contrib("PackedMultiHeadAttention", ignoring="mask_filter_value scale")
def packed_multi_head_attention(
    node: Call,
    query: Value,
    key: Optional,
    value: Optional,
    bias: Optional,
    offsets: Value,
    starts: Value,
    attention_bias: Optional = None,
    *,
    num_heads: int,
) -> Value:
    _require_layout(node, offsets, starts, attention_bias, num_heads)
    if value is None:
        node.require_shape(query, "the packed query", [None, num_heads, 3, None])
        return node.opaque(query.dtype, [query.shape[0], dims.mul(num_heads, query.shape[3])])
    tokens, _ = node.require_rank(query, "the query", 2)
    node.require_shape(key, "the keys", query.shape)
    node.require_shape(value, "the values", [tokens, None])
    return node.like(value)


def _require_layout(node: Call, offsets: Value, starts: Value, attention_bias: Optional, heads: int) -> None:
    batch, length = node.require_rank(offsets, "the token offsets", 2)
    node.require_shape(starts, "the cumulative lengths", [dims.add(batch, 1)])
    require_attention_bias(node, attention_bias, [batch, heads, length, length])
