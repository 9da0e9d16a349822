"""Attention and rotary embeddings. Their operands are ``[batch, seq, heads, features]``."""

from typing import Any

import numpy as np

from ... import dims
from ...dtypes import widened
from ...from_numpy import Tensor
from ...from_numpy.creation import positions
from ...graph import Value
from ...ops.attention import Zeros
from ...scoring import Scores, repeated_heads
from ..call import Call
from ..registry import translates

_HEADS_FIRST = (0, 2, 1, 3)


@translates("flash_attn")
def flash_attention(
    node: Call,
    query: Value,
    key: Value,
    value: Value,
    seed: Value | None,
    mask: Value | None,
    *,
    dropout: float = 0,
    causal: bool = False,
    is_test: bool = False,
) -> Value:
    """Its causal mask lets the last query see the last key."""
    latest = dims.sub(key.shape[1], query.shape[1]) if causal else None
    return _attention(node, query, key, value, mask, None, latest, dropout * (not is_test))


@translates("memory_efficient_attention")
def memory_efficient_attention(
    node: Call,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None,
    *lengths: Value | None,
    causal: bool,
    dropout_p: float,
    scale: float,
    is_test: bool,
) -> Value:
    if any(lengths[:4]):
        raise node.ctx.unsupported("sequences of different lengths are not supported")
    factor = None if scale < 0 else scale
    return _attention(node, query, key, value, bias, factor, 0 if causal else None, dropout_p * (not is_test))


def _attention(
    node: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    scale: float | None,
    latest: dims.DimLike | None,
    dropout: float,
) -> Value:
    if dropout:
        raise node.ctx.unsupported("attention with dropout is not supported")
    batch, _, heads, _ = node.require_rank(query, "the query", 4)
    node.require_shape(key, "the key", [batch, None, None, None])
    node.require_shape(value, "the value", [*key.shape[:3], None])
    node.divided(heads, key.shape[2], "the heads of the query")
    query, key, value = (node.emit("transpose", x, permutation=_HEADS_FIRST) for x in (query, key, value))
    scores = Scores(node.builder, query, repeated_heads(node.builder, key, heads))
    scores.scale(scale)
    if mask is not None:
        scores.mask(mask)
    result = scores.attend(repeated_heads(node.builder, value, heads), Zeros.HIDDEN, latest=latest)
    return node.emit("transpose", result, permutation=_HEADS_FIRST)


@translates("fused_rotary_position_embedding")
def rotary_embedding(
    node: Call,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    sin: Tensor | None,
    cos: Tensor | None,
    position_ids: Tensor | None,
    *,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000,
) -> tuple[Value | None, ...]:
    """What Paddle calls the NeoX style turns neighbouring features. The other style pairs the two halves."""
    node.require_rank(query.value, "the query", 4)
    length, width = query.shape[0 if time_major else 1], query.shape[3]
    node.divided(query.value.shape[3], 2, "the features")
    dtype, builder = widened(query.dtype), node.builder
    steps = positions(builder, length)[None] if position_ids is None else position_ids
    if sin is None or cos is None:
        exponents = (positions(builder, width) // 2 * 2).astype(dtype) / width
        angles = steps[..., None].astype(dtype) / rotary_emb_base**exponents
        sin, cos = angles.apply("sin"), angles.apply("cos")
    else:
        sin, cos = (table.reshape(-1, width)[steps].astype(dtype) for table in (sin, cos))
    sines, cosines = ((x.swapaxes(0, 1) if time_major else x)[:, :, None] for x in (sin, cos))

    def turned(x: Tensor) -> Value:
        wide: Any = x.astype(dtype)
        if use_neox_rotary_style:
            partners = np.stack([-wide[..., 1::2], wide[..., ::2]], -1).reshape(wide.shape)
        else:
            partners = np.concatenate([-wide[..., width // 2 :], wide[..., : width // 2]], -1)
        return node.narrow((wide * cosines + partners * sines).value, x.dtype)

    return tuple(None if x is None else turned(x) for x in (query, key, value))
