"""ATen's ops that read or write at indices. An index out of range is an error, as in torch."""

from typing import Any

import numpy as np

from .. import idioms
from ..dtypes import BOOL
from ..from_numpy import Tensor
from ..from_numpy.indexing import scattered
from ..from_numpy.selection import where
from ..graph import Value
from .call import Call, axis_of, is_literal, translates

_ATOMICS = "torch's atomics add single elements faster than we sort them"


@translates("index.Tensor _unsafe_index.Tensor")
def index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return x[_key(call, indices)]


def _key(call: Call, indices: list[Tensor | None]) -> tuple[Any, ...]:
    if any(entry is not None and entry.dtype.kind != "i" for entry in indices):
        raise call.builder.context.unsupported("the values of a mask decide the size of the result")
    return tuple(slice(None) if entry is None else entry for entry in indices)


@translates("embedding")
def embedding(call: Call, weight: Tensor, indices: Tensor, *for_backward: Any) -> Tensor:
    return weight.apply("gather", indices, wrap=False)


@translates("embedding_dense_backward")
def embedding_backward(
    call: Call, gradient: Tensor, indices: Tensor, rows: Any, padding_idx: Any, scale_grad_by_freq: bool
) -> Tensor:
    if scale_grad_by_freq:
        raise call.builder.context.unsupported("counting the uses of each row is left to torch")
    if not is_literal(padding_idx, -1):
        gradient = where((indices == padding_idx)[..., None], 0, gradient)
    zeros = call.cast(0).apply("broadcast_to", shape=call.shape)
    return zeros.apply("scatter", gradient, indices, combine="add")


@translates("index_select")
def index_select(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    taken = idioms.take(call.builder, _at_least_1d(x), index.value, axis_of(x, dim), wrap=False)
    return Tensor(call.builder, taken).reshape(call.shape)


@translates("gather")
def gather(call: Call, x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    taken = idioms.take_along_axis(
        call.builder, _at_least_1d(x), _at_least_1d(index), axis_of(x, dim), wrap=False, broadcast=False
    )
    return Tensor(call.builder, taken).reshape(call.shape)


@translates("index_put _unsafe_index_put")
def index_put(
    call: Call, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    values, mask = call.cast(values), indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype == BOOL and values.ndim == 0:
        return np.where(mask[(..., *[None] * (x.ndim - mask.ndim))], x + values if accumulate else values, x)
    return scattered(x, _key(call, indices), values, "add" if accumulate else None)


@translates("scatter.src scatter.value")
def scatter(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Any, combine: str | None = None
) -> Tensor:
    """Each element of `source` within the shape of `index` goes to that place along `dim`."""
    places, updates = Tensor(call.builder, _at_least_1d(index)), call.cast(source)
    for axis, size in enumerate(places.shape[: updates.ndim]):
        updates = updates.apply("slice", axis=axis, start=0, step=1, size=size)
    updates = updates.apply("broadcast_to", shape=places.shape)
    return _written(call, x, axis_of(x, dim), places, updates, combine)


@translates("scatter_add")
def scatter_add(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Where updates cannot collide, as in the gradient of a gather by labels."""
    if _at_least_1d(index).shape[axis_of(x, dim)] != 1:
        raise call.builder.context.unsupported(_ATOMICS)
    return scatter(call, x, dim, index, source, "add")


@translates("index_copy")
def index_copy(
    call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, combine: str | None = None
) -> Tensor:
    axis = axis_of(x, dim)
    updates = Tensor(call.builder, _at_least_1d(source))
    return _written(call, x, axis, index.reshape((1,) * axis + (index.size,)), updates, combine)


@translates("index_add")
def index_add(call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    if axis_of(x, dim) >= x.ndim - 1:
        raise call.builder.context.unsupported(_ATOMICS)
    return index_copy(
        call, x, dim, index, source if is_literal(alpha, 1) else call.cast(source * alpha), "add"
    )


def _written(
    call: Call, x: Tensor, axis: int, places: Tensor, updates: Tensor, combine: str | None
) -> Tensor:
    """`x` with `updates` at `places` along `axis`, and where they are on the other axes that `places` has."""
    indices = [
        places if k == axis else Tensor(call.builder, idioms.positions(call.builder, size, k, places.ndim))
        for k, size in enumerate(updates.value.shape[: places.ndim])
    ]
    line = Tensor(call.builder, _at_least_1d(x))
    return line.apply("scatter", updates, *indices, combine=combine).reshape(call.shape)


def _at_least_1d(x: Tensor) -> Value:
    return (x if x.ndim else x[None]).value
