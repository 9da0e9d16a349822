"""Rounds a matrix to 8 bits, in a form that also spares the rows that will be multiplied by it.

A trained network has a few huge activations, which would take all the levels of their rows. It meets them
with weights that are small, or the same in every column. So the weights tell where they are, without data.
"""

from typing import NamedTuple

import numpy as np

from dimfuse.shapes.dtypes import FLOAT32, FLOAT64, INT8, Array

STEPS = 127
"""On each side of 0."""
LEAST_SCALE = float(np.finfo(FLOAT32).smallest_normal)
"""Stands in for that of a line of zeros."""
_BALANCE, _LEAST_GAIN = 0.75, 2.0**-10


class Weights(NamedTuple):
    """They stand for ``gains[:, None] * levels * scales + means[:, None] * is_centred``."""

    gains: Array
    """At most 1. They shrink the columns of `x` that meet small weights."""
    levels: Array
    scales: Array
    """Of each column."""
    means: Array | None
    """Of each row. `x` meets them before it is rounded. None where that would gain little."""
    is_centred: Array | None
    """For each column."""


def quantized_weights(w: Array) -> Weights:
    """Of finite float32 weights, ``[..., k, n]``."""
    means, is_centred, rest = _centred(w) or (None, None, w)
    sizes = _row_means(np.abs(rest))
    shares = sizes / sizes.max() if sizes.any() else np.ones_like(sizes)
    gains = np.maximum(shares**_BALANCE, _LEAST_GAIN).astype(FLOAT32)
    columns = rest / gains[:, None]
    scales = np.maximum(np.abs(columns).max(-2, keepdims=True) / STEPS, LEAST_SCALE)
    return Weights(gains, np.rint(columns / scales).astype(INT8), scales, means, is_centred)


def _centred(w: Array) -> tuple[Array, Array, Array] | None:
    """The means, the columns that give them up, and what is left; if that halves some row.

    A column that is much smaller than the means stays as it is, since they would take all its levels.
    """
    means, sizes = _row_means(w).astype(FLOAT32), np.abs(w)
    is_centred = 2 * sizes.mean(-2, FLOAT64, keepdims=True) >= np.abs(means).mean(dtype=FLOAT64)
    rest = w - means[:, None] * is_centred
    is_worthwhile = (2 * _row_means(np.abs(rest)) < _row_means(sizes)).any()
    return (means, is_centred, rest) if is_worthwhile else None


def _row_means(w: Array) -> Array:
    """Over all the matrices of a batch."""
    return np.asarray(w.mean((*range(w.ndim - 2), -1), FLOAT64))
