"""ATen's ops that read at the indices in a tensor. An index out of range is an error, as in torch."""

from typing import Any

from .. import idioms
from ..from_numpy import Tensor
from ..graph import Value
from .call import Call, axis_of, translates


@translates("index.Tensor _unsafe_index.Tensor")
def index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    if any(entry is not None and entry.dtype.kind != "i" for entry in indices):
        raise call.builder.context.unsupported("the values of a mask decide the size of the result")
    return x[tuple(slice(None) if entry is None else entry for entry in indices)]


@translates("embedding")
def embedding(call: Call, weight: Tensor, indices: Tensor, *for_backward: Any) -> Tensor:
    return weight.apply("gather", indices, wrap=False)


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


def _at_least_1d(x: Tensor) -> Value:
    return (x if x.ndim else x[None]).value
