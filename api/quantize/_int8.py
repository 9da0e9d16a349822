"""The pass that multiplies by constant weights in 8 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dimfuse._custom import custom_op
from dimfuse.lowering.rewriting import Rewrite
from dimfuse.quantize._int8_weights import LEAST_SCALE, STEPS, quantized_weights
from dimfuse.quantize._products import product_pass
from dimfuse.shapes.dtypes import FLOAT32, INT32, UINT8, Array

_ROW_STEPS = 255
"""From the least element of a row to its greatest."""
_SHORTEST = 16
"""A product over fewer terms makes coordinates or angles, which need their bits, and would gain nothing."""
_LONGEST = (2**31 - 1) // (STEPS * _ROW_STEPS)
"""So many terms cannot overflow a sum."""


def int8(*, when: Callable[[Any, Any], Any] | None = None) -> Rewrite:
    """A pass for `compile`, `jit` or torch.compile, which runs each ``x @ w`` with a constant `w` in 8 bits.

    Each column of `w` gets a scale now, and each row of `x` when the program runs. ``when(x, w)`` chooses
    among the products, as for `rewrite`. A matrix with an infinity or a NaN stays as it is.
    """
    return product_pass("int8", _replacement, _can_quantize, when)


def _can_quantize(w: Array) -> bool:
    return w.size > 0 and _SHORTEST <= w.shape[-2] <= _LONGEST


def _replacement(x: Any, w: Array) -> Any:
    return _product(x, *quantized_weights(w.astype(FLOAT32, copy=False)))


@custom_op("dimfuse.int8_matmul")
def _product(
    ctx: Any, x: Any, gains: Any, levels: Any, scales: Any, means: Any = None, is_centred: Any = None
) -> Any:
    """`x` times the fields of `Weights`."""
    *batch, _, columns = levels.shape
    return x.with_shape([*ctx.broadcast(x.shape[:-2], batch), *x.shape[-2:-1], columns])


@_product.decomposition
def _in_integers(x: Any, gains: Any, levels: Any, scales: Any, means: Any, is_centred: Any) -> Any:
    wide = np.atleast_2d(x).astype(FLOAT32)
    common = None if means is None else (wide * means).sum(-1, keepdims=True)
    rows, zeros, row_scales = _quantized_rows(wide * gains)
    total = (rows.astype(INT32) - zeros.astype(INT32)) @ levels.astype(INT32)
    y = total.astype(FLOAT32) * (scales * row_scales)
    if common is not None:
        y = y + np.where(is_centred, common, 0)
    return (y[..., 0, :] if x.ndim == 1 else y).astype(x.dtype)


@_product.gradient
def _straight_through(
    g: Any, y: Any, x: Any, gains: Any, levels: Any, scales: Any, means: Any, is_centred: Any
) -> Any:
    """As if `x` were not rounded. Rounding has the gradient 0, which would leave only that of the scales."""
    rows = (g[..., None, :] if x.ndim == 1 else g).astype(FLOAT32)
    dx = (rows * scales) @ levels.astype(FLOAT32).mT * gains
    if means is not None:
        dx = dx + np.where(is_centred, rows, 0).sum(-1, keepdims=True) * means
    return dx, None, None, None, None, None


def _quantized_rows(x: Any) -> tuple[Any, Any, Any]:
    """The levels, and each row's zero point and scale. Its range is widened to hold 0.

    An infinity or a NaN becomes its row's scale, and all its levels are then 0. So its products are NaN.
    """
    low, high = np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0)
    scales = np.maximum(high / _ROW_STEPS - low / _ROW_STEPS, LEAST_SCALE)  # `high - low` may overflow.
    inverse = 1 / scales
    zeros = np.rint(-low * inverse)
    return _as_byte(np.rint(x * inverse) + zeros), _as_byte(zeros), scales


def _as_byte(whole: Any) -> Any:
    return np.minimum(np.where(whole > 0, whole, 0), _ROW_STEPS).astype(INT32).astype(UINT8)
