"""Functions that make an array from sizes."""

from typing import Any

import numpy as np

from ..builder import GraphBuilder
from ..dtypes import INT64
from .promotion import builder_of, computable, lift, lift_all
from .recording import implements
from .scalars import plain_dims
from .tensor import Tensor
from .views import broadcast_to, shape_of


def positions(builder: GraphBuilder, size: Any) -> Tensor:
    """``0, 1, ..., size - 1``."""
    return Tensor(builder, builder.add("iota", size=plain_dims(size), dtype=INT64))


def full(builder: GraphBuilder, shape: Any, value: Any, dtype: Any = None) -> Tensor:
    element = lift(builder, value, None if dtype is None else computable(dtype))
    return broadcast_to(element, shape_of(shape)).copy()


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    x = lift_all(a, fill_value)[0] if builder_of([a]) is None else lift_all(a)[0]
    return full(
        x.builder, x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, shape=shape)


def diagonal_numbers(builder: GraphBuilder, rows: Any, columns: Any) -> Tensor:
    """Column minus row, for each element of a matrix."""
    return positions(builder, columns) - positions(builder, rows)[:, None]


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    x = lift_all(m, k)[0]
    return np.where(diagonal_numbers(x.builder, *(x.shape * 2)[-2:]) <= k, x, False)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    x = lift_all(m, k)[0]
    return np.where(diagonal_numbers(x.builder, *(x.shape * 2)[-2:]) >= k, x, False)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim != 1:
        return v.diagonal(k)
    columns = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(diagonal_numbers(v.builder, *columns.shape * 2) == k, columns, False)


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Tensor, ...]:
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        x.reshape([x.size if k == axis else 1 for k in range(len(xi))])
        for x, axis in zip(lift_all(*xi), axes, strict=True)
    ]
    return tuple(grid.copy() for grid in np.broadcast_arrays(*lines))  # type: ignore[misc]
