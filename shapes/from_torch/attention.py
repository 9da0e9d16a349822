"""The kernels that `scaled_dot_product_attention` chooses among, where only their result is read."""

from typing import Any

from .. import dims
from ..from_numpy import Tensor
from ..ops.attention import Zeros
from ..scoring import Scores, repeated_heads
from .call import Call, is_literal, translates

_WIDEST = 256  # Beyond it our kernel computes each score several times.


@translates("_scaled_dot_product_flash_attention_for_cpu")
def flash_for_cpu(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: Any = None,
) -> tuple[Any, ...]:
    return _attention(call, query, key, value, attn_mask, dropout_p, scale, 0 if is_causal else None)


@translates("_scaled_dot_product_flash_attention")
def flash(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Any = None,
) -> tuple[Any, ...]:
    """Unlike in the others, its causal mask lets the last query see the last key."""
    latest = dims.sub(key.value.shape[-2], query.value.shape[-2]) if is_causal else None
    return _attention(call, query, key, value, None, dropout_p, scale, latest)


@translates("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def with_bias(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: Any = None,
) -> tuple[Any, ...]:
    return _attention(call, query, key, value, attn_bias, dropout_p, scale, 0 if is_causal else None)


def _attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    scale: Any,
    latest: dims.DimLike | None,
) -> tuple[Any, ...]:
    builder = call.builder
    if call.saves_statistics or not is_literal(dropout, 0):
        raise builder.context.unsupported("attention in training is left to torch")
    if (width := query.value.shape[-1]).is_Integer and width > _WIDEST:
        raise builder.context.unsupported("such wide heads are left to torch")
    keys, values = (repeated_heads(builder, x.value, query.value.shape[-3]) for x in (key, value))
    scores = Scores(builder, query.value, keys)
    scores.scale(None if scale is None else call.wide(scale).value)
    if mask is not None:
        scores.mask(mask.value)
    result = scores.attend(values, Zeros.HIDDEN, latest=latest)
    return Tensor(builder, result), *[None] * (len(call.results) - 1)
