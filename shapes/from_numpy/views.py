"""Functions that rearrange or repeat the elements of one array, and that NumPy answers with a view."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import dims, idioms
from .promotion import as_tensor, lift_all
from .recording import implements
from .scalars import is_size, plain_dims
from .tensor import Tensor


def shape_of(shape: Any) -> tuple[Any, ...]:
    """NumPy's `shape` argument, which may be a single size, as dims."""
    sizes = [shape] if is_size(shape) else list(shape)
    if not all(is_size(size) or isinstance(size, dims.Dim) for size in sizes):
        raise TypeError(f"a shape must consist of integers, got {shape!r}")
    return tuple(map(dims.as_dim, plain_dims(sizes)))


implements(np.shape)(lambda a: as_tensor(a).shape)
implements(np.ndim)(lambda a: as_tensor(a).ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])


@implements(np.reshape)
def reshape(a: Any, /, shape: Any) -> Tensor:
    x = as_tensor(a)
    if x.value.shape == shape_of(shape):
        return x.alias(x.value)
    return x.alias(idioms.reshape(x.builder, x.value, shape_of(shape)))


@implements(np.ravel)
def ravel(a: Any) -> Tensor:
    return reshape(a, as_tensor(a).size)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tensor:
    x = as_tensor(a)
    return x.alias(idioms.unsqueeze(x.builder, x.value, [axis] if is_size(axis) else axis))


@implements(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Tensor:
    x = as_tensor(a)
    return x.alias(idioms.squeeze(x.builder, x.value, [axis] if is_size(axis) else axis))


def _at_least(*patterns: tuple[Any, ...]) -> Any:
    def at_least(*arrays: Any) -> Any:
        results = [x[patterns[x.ndim]] if x.ndim < len(patterns) else x for x in lift_all(*arrays)]
        return results[0] if len(results) == 1 else tuple(results)

    return at_least


implements(np.atleast_1d)(_at_least((None,)))
implements(np.atleast_2d)(_at_least((None, None), (None,)))
implements(np.atleast_3d)(_at_least((None, None, None), (None, ..., None), (..., None)))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tensor:
    x = as_tensor(a)
    permutation = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    return x.alias(idioms.transpose(x.builder, x.value, permutation))


@implements(np.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    return transpose(a, [{i: j, j: i}.get(k, k) for k in range(a.ndim)])


@implements(np.matrix_transpose)
def matrix_transpose(x: Any, /) -> Tensor:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    sources, destinations = normalize_axis_tuple(source, a.ndim), normalize_axis_tuple(destination, a.ndim)
    moved = dict(zip(destinations, sources, strict=True))
    rest = (k for k in range(a.ndim) if k not in sources)
    return transpose(a, [moved[k] if k in moved else next(rest) for k in range(a.ndim)])


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tensor:
    x = as_tensor(array)
    if x.value.shape == shape_of(shape):
        return x.alias(x.value)
    return x.alias(x.apply("broadcast_to", shape=shape_of(shape)).value)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    tensors = lift_all(*args)
    shape = tensors[0].builder.context.broadcast(*(x.value.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Any:
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m[...]


@implements(np.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moveaxis(a, (axis1, axis2), (-2, -1))
    x = x[..., offset:] if offset >= 0 else x[..., -offset:, :]
    steps = x.builder.add("iota", size=dims.minimum(*x.value.shape[-2:]), dtype=np.dtype(np.int64))
    index = Tensor(x.builder, steps)
    return x.alias(x[..., index, index].value)


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)
