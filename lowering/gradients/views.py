"""Gradients of the ops that rearrange elements, and the rearrangements that other rules share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...shapes import dims, idioms
from ...shapes.dims import Dim, DimLike
from ...shapes.from_numpy import Tensor
from .registry import gradient


def reshaped(x: Any, shape: Sequence[DimLike]) -> Any:
    return x.apply("reshape", shape=tuple(shape))


def padded(x: Any, axis: int, before: DimLike, after: DimLike, fill: float = 0) -> Any:
    """A negative width crops."""
    widths = [(before, after) if k == axis else (0, 0) for k in range(x.ndim)]
    return Tensor(x.builder, idioms.pad(x.builder, x.value, widths, x.builder.constant(fill, x.dtype)))


def positions(like: Tensor, size: DimLike, axis: int, rank: int) -> Any:
    return Tensor(like.builder, idioms.positions(like.builder, size, axis, rank))


gradient("reshape")(lambda g, y, x, shape: reshaped(g, x.value.shape))
gradient("transpose")(lambda g, y, x, permutation: g.transpose(np.argsort(permutation).tolist()))
gradient("broadcast_to")(lambda g, y, x, shape: g)
gradient("reduce_as")(lambda g, y, x, shape: g.apply("broadcast_to", shape=x.value.shape))


@gradient("slice")
def slice_(g: Any, y: Any, x: Any, *, axis: int, start: Dim, step: int, size: Dim) -> Any:
    if step < 0:
        g, start = np.flip(g, axis), dims.add(start, dims.mul(dims.sub(size, 1), step))
    span = dims.mul(size, abs(step))
    if abs(step) > 1:
        spaced = padded(np.expand_dims(g, axis + 1), axis + 1, 0, abs(step) - 1)
        g = reshaped(spaced, g.value.type.with_dim(axis, span).shape)
    return padded(g, axis, start, dims.sub(x.value.shape[axis], dims.add(start, span)))


@gradient("concat")
def concat(g: Any, y: Any, *parts: Any, axis: int) -> Any:
    start, pieces = dims.ZERO, []
    for part in parts:
        size = part.value.shape[axis]
        pieces.append(g.apply("slice", axis=axis, start=start, step=1, size=size))
        start = dims.add(start, size)
    return tuple(pieces)
