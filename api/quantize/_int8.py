"""The pass that multiplies by constant weights in 8 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dimfuse._custom import custom_op
from dimfuse.lowering.rewriting import Rewrite
from dimfuse.quantize._products import product_pass
from dimfuse.shapes.dtypes import FLOAT32, FLOAT64, INT8, INT32, UINT8, Array

_WEIGHT_STEPS, _ROW_STEPS = 127, 255
"""On each side of 0; and from the least element of a row to its greatest."""
_SHORTEST = 16
"""A product over fewer terms makes coordinates or angles, which need their bits, and would gain nothing."""
_LONGEST = (2**31 - 1) // (_WEIGHT_STEPS * _ROW_STEPS)
"""So many terms cannot overflow a sum."""
_LEAST_SCALE = float(np.finfo(FLOAT32).smallest_normal)
"""Stands in for that of a line of zeros."""
_BALANCE, _LEAST_GAIN = 0.75, 2.0**-10


def int8(*, when: Callable[[Any, Any], Any] | None = None) -> Rewrite:
    """A pass for `compile`, `jit` or torch.compile, which runs each ``x @ w`` with a constant `w` in 8 bits.

    Each column of `w` gets a scale now, and each row of `x` when the program runs. ``when(x, w)`` chooses
    among the products, as for `rewrite`. A matrix with an infinity or a NaN stays as it is.
    """
    return product_pass("int8", _replacement, _can_quantize, when)


def _can_quantize(w: Array) -> bool:
    return w.size > 0 and _SHORTEST <= w.shape[-2] <= _LONGEST


def _replacement(x: Any, w: Array) -> Any:
    w = w.astype(FLOAT32, copy=False)
    gains = _gains(w)
    return _product(x, gains, *_quantized_columns(w / gains[:, None]))


@custom_op("dimfuse.int8_matmul")
def _product(ctx: Any, x: Any, gains: Any, columns: Any, scales: Any) -> Any:
    """`x` times the weights ``gains[:, None] * columns * scales``."""
    *batch, _, count = columns.shape
    return x.with_shape([*ctx.broadcast(x.shape[:-2], batch), *x.shape[-2:-1], count])


@_product.decomposition
def _in_integers(x: Any, gains: Any, columns: Any, scales: Any) -> Any:
    rows, zeros, row_scales = _quantized_rows(x.astype(FLOAT32) * gains)
    total = (rows.astype(INT32) - zeros.astype(INT32)) @ columns.astype(INT32)
    if x.ndim == 1:  # The result has no axis for its one row.
        scales = scales[..., 0, :]
    return (total.astype(FLOAT32) * (scales * row_scales)).astype(x.dtype)


@_product.gradient
def _straight_through(g: Any, y: Any, x: Any, gains: Any, columns: Any, scales: Any) -> Any:
    """As if `x` were not rounded. Rounding has the gradient 0, which would leave only that of the scales."""
    rows = (g[..., None, :] if x.ndim == 1 else g) * scales
    return rows @ columns.astype(FLOAT32).mT * gains, None, None, None


def _gains(w: Array) -> Array:
    """A factor of at most 1 for each column of `x`, which its row of `w` undoes.

    A trained network meets its few huge activations with small weights. Shrunk by those, they no longer
    take all the levels of their rows. That about halves the error of a transformer, and needs no data.
    """
    sizes = np.abs(w).mean((*range(w.ndim - 2), -1), FLOAT64)
    shares = sizes / sizes.max() if sizes.any() else np.ones_like(sizes)
    return np.asarray(np.maximum(shares**_BALANCE, _LEAST_GAIN), FLOAT32)


def _quantized_columns(w: Array) -> tuple[Array, Array]:
    scales = np.maximum(np.abs(w).max(-2, keepdims=True) / _WEIGHT_STEPS, _LEAST_SCALE)
    return np.rint(w / scales).astype(INT8), scales


def _quantized_rows(x: Any) -> tuple[Any, Any, Any]:
    """The levels, and each row's zero point and scale. Its range is widened to hold 0.

    An infinity or a NaN becomes its row's scale, and all its levels are then 0. So its products are NaN.
    """
    low, high = np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0)
    scales = np.maximum(high / _ROW_STEPS - low / _ROW_STEPS, _LEAST_SCALE)  # `high - low` may overflow.
    inverse = 1 / scales
    zeros = np.rint(-low * inverse)
    return _as_byte(np.rint(x * inverse) + zeros), _as_byte(zeros), scales


def _as_byte(whole: Any) -> Any:
    return np.minimum(np.where(whole > 0, whole, 0), _ROW_STEPS).astype(INT32).astype(UINT8)
