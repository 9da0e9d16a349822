"""Gradients of running totals. All are linear recurrences that run backwards, so none needs a division."""

from typing import Any

import numpy as np

from .registry import gradient
from .views import padded


def previous(x: Any, axis: int, first: float) -> Any:
    """For each element, the one before it."""
    return padded(x, axis, 1, -1, first)


def products_before(x: Any, axis: int) -> Any:
    return previous(x, axis, 1).apply("cumprod", axis=axis)


def _backwards(factors: Any, g: Any, axis: int) -> Any:
    """``s[i] = g[i] + factors[i + 1] * s[i + 1]``."""
    following = previous(np.flip(factors, axis), axis, 0)
    return np.flip(following.apply("linear_scan", np.flip(g, axis), axis=axis), axis)


@gradient("cumsum")
def cumsum(g: Any, y: Any, x: Any, *, axis: int) -> Any:
    return np.flip(np.flip(g, axis).cumsum(axis), axis)


@gradient("cumprod", wide=True)
def cumprod(g: Any, y: Any, x: Any, *, axis: int) -> Any:
    return previous(y, axis, 1) * _backwards(x, g, axis)


@gradient("logcumsumexp", wide=True)
def logcumsumexp(g: Any, y: Any, x: Any, *, axis: int) -> Any:
    y = x.apply("logcumsumexp", axis=axis)  # Unrounded, if `x` was half precision.
    shift = np.where(y == -np.inf, 0, y)
    return np.exp(x - shift) * _backwards(np.exp(previous(y, axis, -np.inf) - shift), g, axis)


@gradient("linear_scan")
def linear_scan(g: Any, y: Any, factors: Any, terms: Any, *, axis: int) -> Any:
    by_terms = _backwards(factors, g, axis)
    return by_terms * previous(y, axis, 0), by_terms
