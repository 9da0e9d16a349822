"""Layers that carry a state of fixed size from one call to the next."""

from collections.abc import Sequence
from typing import Any

from ... import dims, idioms
from ...dims import DimLike
from ...dtypes import FLOAT32
from ...graph import Value
from ..call import Call
from ..ops.quantization import centred, scaled
from .contrib import Optional, contrib, require_among, standard_outputs

_DELTA_NUMERICS = """
    beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale
    state_update_capacity update_rule
"""


@contrib("DynamicQuantizeLSTM")
def quantized_lstm(
    node: Call, x: Value, w: Value, r: Value, *others: Optional, **attributes: Any
) -> Sequence[Value]:
    """Its weights are stored transposed, and their scales and zero points come last.

    The inputs and states stay floats here, where onnxruntime rounds them to 8 bits for each product.
    """

    def restored(weights: Value, scale: Optional, zero: Optional) -> Value:
        directions, _, _ = node.require_rank(weights, "the weights", 3)
        if scale is None or zero is None:
            raise node.ctx.error("the weights must have a scale and a zero point")
        if node.shapes_only:
            levels = node.opaque(x.dtype, weights.shape)
        else:
            scale, zero = (idioms.reshape(node.builder, p, [directions, 1, -1]) for p in (scale, zero))
            levels = node.narrow(scaled(node, centred(node, weights, zero), scale), x.dtype)
        return node.emit("transpose", levels, permutation=(0, 2, 1))

    w_scale, w_zero, r_scale, r_zero = (*others, *[None] * 9)[5:9]
    weights = restored(w, w_scale, w_zero), restored(r, r_scale, r_zero)
    return standard_outputs(node, "LSTM", x, *weights, *others[:5], **attributes)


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
    state_window: int = 0,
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
    state_shape = _with_history(state_window, [batch, kv_num_heads, head, value_head])
    node.require_shape(state, "the state", state_shape)
    result = node.opaque(query.dtype, [batch, length, dims.mul(max(q_num_heads, kv_num_heads), value_head)])
    return [result, node.opaque((state or query).dtype, state_shape)]


@contrib("LinearAttentionGate")
def linear_attention_gate(node: Call, a: Value, bias: Value, scale: Value, b: Optional = None) -> list[Value]:
    for parameter in (bias, scale):
        node.require_shape(parameter, "a parameter of the decay", [a.shape[node.axis(-1, a)]])
    node.require_shape(b, "the rates", a.shape)
    return [node.like(a), node.like(a)]


@contrib("GatedDeltaNet", ignoring=_DELTA_NUMERICS)
def gated_delta_net(
    node: Call,
    query: Value,
    key: Optional = None,
    value: Optional = None,
    starts: Optional = None,
    decay: Optional = None,
    rate: Optional = None,
    state: Optional = None,
    *gating: Optional,
) -> list[Value]:
    """Its tokens lie along one axis, or along two. Without `key`, the query holds all three."""
    if key is not None and value is not None:
        *tokens, heads, head = node.require_rank(query, "the query", 3, 4)
        node.require_shape(key, "the keys", [*tokens, None, head])
        node.require_shape(value, "the values", [*tokens, None, None])
        value_heads, value_head = value.shape[-2:]
    elif state is not None:
        *tokens, width = node.require_rank(query, "the packed query", 2, 3)
        _, value_heads, value_head, head = node.require_rank(state, "the state", 4)
        heads = node.divided(
            dims.sub(width, dims.mul(value_heads, value_head)), dims.mul(2, head), "the width"
        )
    else:
        raise node.ctx.error("a packed query needs the initial state")
    if starts is not None:
        batch = dims.sub(node.require_rank(starts, "the cumulative lengths", 1)[0], 1)
    elif len(tokens) == 2:
        batch = tokens[0]
    elif state is not None:
        batch = node.require_rank(state, "the state", 4)[0]
        node.divided(tokens[0], batch, "the number of tokens")
    else:
        raise node.ctx.error("it needs the cumulative lengths or the initial state, to tell the batch")
    state_shape = [batch, value_heads, value_head, head]
    node.require_shape(state, "the state", state_shape)
    node.require_shape(rate, "beta", [*tokens, value_heads])
    result = node.opaque(query.dtype, [*tokens, dims.maximum(heads, value_heads), value_head])
    return [result, node.opaque(FLOAT32 if state is None else state.dtype, state_shape)]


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
    channels_last: int = 0,
    state_window: int = 0,
) -> list[Value]:
    """A depthwise convolution whose padding is the end of the previous call's input."""
    if ndim != 1 or x.rank != 3:
        raise node.ctx.unsupported("only an input of rank 3 is supported")
    batch, channels = x.shape[0], x.shape[2 if channels_last else 1]
    reach = _reach(node, channels, weights, bias, dilation)
    state_shape = _with_history(
        state_window, [batch, reach, channels] if channels_last else [batch, channels, reach]
    )
    node.require_shape(state, "the state", state_shape)
    return [node.like(x), node.opaque(x.dtype, state_shape)]


@contrib("VarlenCausalConvWithState", ignoring="activation delta_offset group_size")
def packed_causal_convolution(
    node: Call,
    x: Value,
    weights: Value,
    starts: Value,
    bias: Optional,
    state: Value,
    *others: Optional,
    dilation: int = 1,
    state_update_capacity: int = 0,
) -> list[Value]:
    _, channels = node.require_rank(x, "the input", 2)
    node.require_shape(state, "the state", [None, channels, _reach(node, channels, weights, bias, dilation)])
    node.require_shape(starts, "the cumulative lengths", [dims.add(state.shape[0], 1)])
    updates = node.opaque(x.dtype, [state.shape[0], max(state_update_capacity, 0), channels])
    return [node.like(x), node.like(state), updates]


def _reach(node: Call, channels: DimLike, weights: Value, bias: Optional, dilation: int) -> DimLike:
    """How many earlier positions a causal convolution reads."""
    node.require_shape(weights, "the weights", [channels, 1, None])
    node.require_shape(bias, "the bias", [channels])
    node.ctx.require(dims.ge(dims.minimum(weights.shape[2], dilation), 1), "the kernel must not be empty")
    return dims.mul(dims.sub(weights.shape[2], 1), dilation)


def _with_history(steps: int, shape: list[DimLike]) -> list[DimLike]:
    """A state may be kept for each of the last few steps, along a first axis."""
    return [steps, *shape] if steps > 0 else shape
