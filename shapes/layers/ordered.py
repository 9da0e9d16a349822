"""Ops that depend on the order of elements."""

from typing import Any

import numpy as np

from ..from_numpy import Tensor, masks
from ..from_numpy.indexing import along, take_along_axis
from ..from_numpy.ordered import order_of
from ..from_numpy.views import reshape


def _line(x: Tensor, axis: int) -> tuple[Any, int]:
    """A 0-d tensor counts as a vector."""
    return x if x.ndim else x[None], x.builder.context.normalize_axis(axis, x.ndim or 1)


def argsort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    """Ties keep their order in both directions, and NaN is the greatest."""
    return order_of(*_line(x, axis), descending=descending).reshape(x.shape)


def sort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    line, axis = _line(x, axis)
    return take_along_axis(line, argsort(line, axis, descending), axis).reshape(x.shape)


def cumprod(
    x: Tensor, dim: int | None = None, dtype: Any = None, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """Running products in `dtype`, or that of `x`. Without `dim`, those of all elements as one vector."""
    x = x if dtype is None else x.astype(dtype)
    x, dim = (x.ravel(), 0) if dim is None else (x, dim)
    line, axis = _line(x, dim)
    line = np.flip(line, axis) if reverse else line
    if exclusive:
        widths = [(int(k == axis), 0) for k in range(line.ndim)]
        line = np.pad(line, widths, constant_values=1)[along(axis, slice(-1))]
    products: Any = line.cumprod(axis, x.dtype)
    return reshape(np.flip(products, axis) if reverse else products, x.shape).copy()


def nonzero(x: Tensor) -> Tensor:
    """The coordinates of the elements that are not 0, one row each."""
    result: Tensor = masks.argwhere(x)
    return result
