"""Layers that carry a state of fixed size from one call to the next."""

from collections.abc import Sequence
from typing import Any

from ... import dims
from ...graph import Value
from ..call import Call
from .contrib import Optional, contrib, require_among, standard_outputs


@contrib("DynamicQuantizeLSTM")
def quantized_lstm(
    node: Call, x: Value, w: Value, r: Value, *others: Optional, **attributes: Any
) -> Sequence[Value]:
    """Its weights are stored transposed, and their scales and zero points come last."""
    shapes = (node.require_rank(weights, "the weights", 3) for weights in (w, r))
    w, r = (node.opaque(x.dtype, [directions, gates, width]) for directions, width, gates in shapes)
    return standard_outputs(node, "LSTM", x, w, r, *others[:5], **attributes)


@contrib("LinearAttention", ignoring="chunk_size scale update_rule")
def linear_attention(
    node: Call,
    query: Value,
    key: Value,
    value: Value,
    state: Optional = None,
    decay: Optional = None,
    rate: Optional = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
) -> list[Value]:
    batch, length, hidden = node.require_rank(query, "the query", 3)
    for x, what in ((key, "the keys"), (value, "the values"), (decay, "the decay"), (rate, "beta")):
        node.require_shape(x, what, [batch, length, None])
    head = node.divided(hidden, q_num_heads, "the hidden size")
    value_head = node.divided(value.shape[2], kv_num_heads, "the width of the values")
    node.divided(key.shape[2], head, "the width of the keys")
    if decay is not None:
        require_among(node, decay.shape[2], "the decay's width", kv_num_heads, dims.mul(kv_num_heads, head))
    if rate is not None:
        require_among(node, rate.shape[2], "the width of beta", kv_num_heads, 1)
    state_shape = [batch, kv_num_heads, head, value_head]
    node.require_shape(state, "the state", state_shape)
    result = node.opaque(query.dtype, [batch, length, dims.mul(max(q_num_heads, kv_num_heads), value_head)])
    return [result, node.opaque((state or query).dtype, state_shape)]


@contrib("LinearAttentionGate")
def linear_attention_gate(node: Call, a: Value, bias: Value, scale: Value, b: Optional = None) -> list[Value]:
    for parameter in (bias, scale):
        node.require_shape(parameter, "a parameter of the decay", [a.shape[node.axis(-1, a)]])
    node.require_shape(b, "the rates", a.shape)
    return [node.like(a), node.like(a)]


@contrib("CausalConvWithState", ignoring="activation")
def causal_convolution(
    node: Call,
    x: Value,
    weights: Value,
    bias: Optional = None,
    state: Optional = None,
    *,
    ndim: int = 1,
    dilation: int = 1,
) -> list[Value]:
    """A depthwise convolution whose padding is the end of the previous call's input."""
    if ndim != 1 or dilation < 1:
        raise node.ctx.unsupported("only one spatial axis, with a positive dilation, is supported")
    batch, channels, _ = node.require_rank(x, "the input", 3)
    node.require_shape(weights, "the weights", [channels, 1, None])
    node.require_shape(bias, "the bias", [channels])
    state_shape = [batch, channels, dims.mul(dims.sub(weights.shape[2], 1), dilation)]
    node.require_shape(state, "the state", state_shape)
    return [node.like(x), node.opaque(x.dtype, state_shape)]
