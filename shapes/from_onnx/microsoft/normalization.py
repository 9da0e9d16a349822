"""Normalisation, fused with the sum or the embeddings before it."""

from typing import Any

from ... import idioms
from ...dtypes import FLOAT32, INT32
from ...graph import Value
from ..call import Call
from .contrib import Optional, channels_back, channels_first, contrib, standard
from .fused import with_bias
from .quantized import dequantized


@contrib("SkipLayerNormalization")
def skip_layer_norm(
    node: Call,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Optional = None,
    bias: Optional = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    """Normalises ``x + skip + bias``, which is also the last output. Only the batch of `skip` broadcasts."""
    node.require_rank(x, "the input", 2, 3)
    node.require_rank(skip, "the skip input", 2, x.rank)
    node.require_shape(skip, "the skip input", [None] * (skip.rank - 2) + [*x.shape[-2:]])
    total = node.onto("add", with_bias(node, x, bias), node.widen(skip))
    op = "layer_norm" if node.op == "SkipLayerNormalization" else "rms_norm"
    result = node.narrow(_normalized(node, op, total, scale, shift, epsilon), x.dtype)
    if node.output_count == 1:
        return [result]
    mean, inverse_deviation = (node.opaque(FLOAT32, [*x.shape[:-1], 1]) for _ in range(2))
    return [result, mean, inverse_deviation, node.narrow(total, x.dtype)]


@contrib("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    node: Call, x: Value, skip: Value, scale: Value, bias: Optional = None, *, epsilon: float = 1e-12
) -> list[Value]:
    return skip_layer_norm(node, x, skip, scale, None, bias, epsilon=epsilon)


@contrib("EmbedLayerNormalization", ignoring="mask_index_type")
def embed_layer_norm(
    node: Call,
    ids: Value,
    segment_ids: Optional,
    words: Value,
    positions: Value,
    segments: Optional,
    scale: Value,
    shift: Value,
    mask: Optional = None,
    position_ids: Optional = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    """Gives the normalised sum of the embeddings, the number of ones in each row of `mask`, and the sum."""
    batch, length = node.require_rank(ids, "the ids", 2)
    node.require_shape(segment_ids, "the segment ids", ids.shape)
    node.require_shape(mask, "the mask", ids.shape)
    node.require_shape(position_ids, "the position ids", [None, length])
    if position_ids is None:
        position_ids = idioms.positions(node.builder, length, 1, 2)
    hidden = node.require_rank(words, "the word embedding", 2)[1]
    total = node.widen(node.emit("gather", words, ids))
    for table, indices in ((positions, position_ids), (segments, segment_ids)):
        if table is not None and indices is not None:
            node.require_shape(table, "an embedding", [None, hidden])
            total = node.onto("add", total, node.widen(node.emit("gather", table, indices)))
    if mask is None:
        counts = idioms.full(node.builder, [batch], 0, INT32)
    else:
        counts = node.emit("sum", node.cast(node.emit("eq", mask, 1), INT32), axes=[1], keepdims=False)
    normal = _normalized(node, "layer_norm", total, scale, shift, epsilon)
    return [node.narrow(normal, words.dtype), counts, node.narrow(total, words.dtype)]


@contrib("QEmbedLayerNormalization")
def quantized_embed_layer_norm(
    node: Call,
    ids: Value,
    segment_ids: Optional,
    words: Value,
    positions: Value,
    segments: Optional,
    scale: Value,
    shift: Value,
    mask: Optional,
    *quantization: Optional,
    epsilon: float = 1e-12,
) -> list[Value]:
    """The five tensors are followed by their five scales, and then by their zero points."""
    stored = words, positions, segments, scale, shift
    if len(quantization) != 2 * len(stored):
        raise node.ctx.error("each of its tables must have a scale and a zero point")
    triples = zip(stored, quantization[: len(stored)], quantization[len(stored) :], strict=True)
    floats = (x and step and dequantized(node, x, step, zero) for x, step, zero in triples)
    operands: list[Any] = [ids, segment_ids, *floats, mask]
    return embed_layer_norm(node, *operands, epsilon=epsilon)[:2]


@contrib("GroupNorm", "SkipGroupNorm")
def group_norm(
    node: Call,
    x: Value,
    scale: Value,
    shift: Value,
    skip: Optional = None,
    bias: Optional = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> list[Value]:
    """Normalises ``x + skip + bias``, which is the second output. `activation` adds a SiLU."""
    node.require_rank(x, "the input", 4)
    total = channels_first(node, node.widen(x), channels_last)
    batch, channels = total.shape[:2]
    if skip is not None:
        if skip.rank == 2:
            node.require_shape(skip, "the skip input", [batch, channels])
            skip = node.emit("reshape", skip, shape=[batch, channels, 1, 1])
        else:
            skip = channels_first(node, skip, channels_last)
            node.require_shape(skip, "the skip input", [batch, channels, None, None])
        total = node.onto("add", total, node.widen(skip))
    if bias is not None:
        node.require_shape(bias, "the bias", [channels])
        total = node.emit("add", total, node.emit("reshape", node.widen(bias), shape=[channels, 1, 1]))
    result = standard(node, "GroupNormalization", total, scale, shift, num_groups=groups, epsilon=epsilon)
    if activation:
        result = node.emit("mul", result, node.emit("sigmoid", result))
    return [node.narrow(channels_back(node, y, channels_last), x.dtype) for y in (result, total)]


@contrib("GatedRMSNorm", ignoring="activation epsilon")
def gated_rms_norm(node: Call, x: Value, scale: Value, gate: Value) -> Value:
    (group,) = node.require_rank(scale, "the scale", 1)
    node.divided(x.shape[node.axis(-1, x)], group, "the last axis")
    node.require_shape(gate, "the gate", x.shape)
    return node.like(x)


def _normalized(node: Call, op: str, x: Value, scale: Value, shift: Optional, epsilon: float) -> Value:
    result = node.emit(op, x, axes=[-1], epsilon=epsilon)
    for step, parameter, what in (("mul", scale, "gamma"), ("add", shift, "beta")):
        if parameter is not None:
            node.require_shape(parameter, what, x.shape[-1:])
            result = node.emit(step, result, node.cast(parameter, x.dtype))
    return result
