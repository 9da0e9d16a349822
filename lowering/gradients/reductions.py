"""Gradients of the primitive reductions."""

from typing import Any

import numpy as np

from ...shapes import dims
from ...shapes.dtypes import widened
from ...shapes.ops.reductions import Axes, reduced
from .registry import gradient
from .scans import products_before
from .views import reshaped


def kept(g: Any, x: Any, axes: Axes) -> Any:
    """What a reduction of `x` gave, with the reduced axes back in place."""
    return g if g.ndim == x.ndim else reshaped(g, reduced(x.value.type, axes, keepdims=True).shape)


@gradient("sum")
def total(g: Any, y: Any, x: Any, *, axes: Axes, keepdims: bool) -> Any:
    return kept(g, x, axes).apply("broadcast_to", shape=x.value.shape)


def _extreme(op: str) -> None:
    @gradient(op)
    def shared_by_ties(g: Any, y: Any, x: Any, *, axes: Axes, **attributes: Any) -> Any:
        # Not `y`: a pullback that computes `x` again may round it otherwise, and would then find no equal.
        is_extreme = x == kept(x.apply(op, axes=axes, **attributes), x, axes)
        hits = is_extreme.astype(widened(x.dtype))
        return hits * (kept(g, x, axes).astype(hits.dtype) / hits.sum(axes, keepdims=True))


_extreme("max")
_extreme("min")


@gradient("prod", wide=True)
def product(g: Any, y: Any, x: Any, *, axes: Axes, keepdims: bool) -> Any:
    """The product of all other elements, with no division: it is right with zeros, and in every order."""
    order = [*(k for k in range(x.ndim) if k not in axes), *axes]
    moved, last = x.transpose(order), x.ndim - len(axes)
    shape = moved.value.shape
    lines = reshaped(moved, (*shape[:last], dims.mul(*shape[last:])))
    others = products_before(lines, last) * np.flip(products_before(np.flip(lines, last), last), last)
    return kept(g, x, axes) * reshaped(others, shape).transpose(np.argsort(order).tolist())
