"""ATen's views, and the ops that copy elements to other places."""

import itertools
from typing import Any

import numpy as np

from .. import dims, idioms
from ..from_numpy import Tensor
from ..from_numpy.indexing import along
from ..from_numpy.scalars import plain_dims
from .call import Call, axis_of, translates


@translates("view _unsafe_view _reshape_alias unsqueeze squeeze squeeze.dim squeeze.dims")
def reshape(call: Call, x: Tensor, *how: Any) -> Tensor:
    return x.reshape(call.shape)


@translates("expand")
def expand(call: Call, x: Tensor, size: Any, *, implicit: bool = False) -> Any:
    return np.broadcast_to(x, call.shape)


@translates("transpose.int")
def transpose(call: Call, x: Tensor, dim0: int, dim1: int) -> Tensor:
    return x.swapaxes(dim0, dim1) if x.ndim else x


translates("alias detach")(lambda call, x: x)
translates("permute")(lambda call, x, order: x.transpose(order))
translates("t")(lambda call, x: x.T)
translates("select.int")(lambda call, x, dim, index: x[along(axis_of(x, dim), index)])
translates("diagonal diagonal_copy")(lambda call, x, offset=0, dim1=0, dim2=1: x.diagonal(offset, dim1, dim2))
translates("flip prims::rev")(lambda call, x, axes: np.flip(x, axes) if x.ndim else x)
translates("repeat")(lambda call, x, repeats: np.tile(x, repeats))
translates("roll")(lambda call, x, shifts, axes=(): np.roll(x, shifts, axes or None))
translates("tril")(lambda call, x, diagonal=0: np.tril(x, diagonal))
translates("triu")(lambda call, x, diagonal=0: np.triu(x, diagonal))


@translates("slice.Tensor")
def slice_tensor(
    call: Call, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Tensor:
    axis = axis_of(x, dim)
    size = call.shape[axis]
    if size == x.value.shape[axis]:
        return x
    # torch has clamped the size already, and a slice that is not empty starts before the end.
    context, first = call.builder.context, 0 if start is None or size == 0 else plain_dims(start)
    from_end = dims.maximum(dims.add(x.value.shape[axis], first), 0)
    first = context.select(dims.ge(first, 0), first, from_end)
    return x.apply("slice", axis=axis, start=first, step=int(step), size=size)


@translates("split.Tensor unsafe_split.Tensor split_with_sizes unsafe_split_with_sizes")
def split(call: Call, x: Tensor, sizes: Any, dim: int = 0) -> list[Tensor]:
    axis = axis_of(x, dim)
    lengths = [part.shape[axis] for part in call.results]
    starts = itertools.accumulate(lengths, dims.add, initial=0)
    return [
        x.apply("slice", axis=axis, start=s, step=1, size=n) for s, n in zip(starts, lengths, strict=False)
    ]


@translates("unbind.int")
def unbind(call: Call, x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x[along(axis_of(x, dim), k)] for k in range(len(call.results))]


@translates("cat")
def cat(call: Call, tensors: list[Tensor], dim: int = 0) -> Any:
    # An empty vector may stand among tensors of any rank.
    return np.concatenate([call.cast(x) for x in tensors if x.ndim == len(call.shape)], dim)


@translates("stack")
def stack(call: Call, tensors: list[Tensor], dim: int = 0) -> Any:
    return np.stack([call.cast(x) for x in tensors], dim)


@translates("constant_pad_nd")
def pad(call: Call, x: Tensor, widths: list[Any], value: Any = 0) -> Tensor:
    """`widths` has a pair for each axis, from the last one backwards."""
    flat = plain_dims(widths) + (0,) * (2 * x.ndim - len(widths))
    pairs = list(zip(flat[::2], flat[1::2], strict=True))[::-1]
    return Tensor(call.builder, idioms.pad(call.builder, x.value, pairs, call.cast(value).value))


@translates("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Tensor:
    result = x.copy()
    result[along(axis_of(x, dim), slice(start, end, step))] = source
    return result


@translates("select_scatter")
def select_scatter(call: Call, x: Tensor, source: Tensor, dim: int, index: Any) -> Tensor:
    result = x.copy()
    result[along(axis_of(x, dim), index)] = source
    return result
