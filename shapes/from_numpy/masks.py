"""Functions whose results have sizes that the values decide."""

from typing import Any

import numpy as np

from .. import dims, selections
from ..builder import GraphBuilder
from ..dims import Dim
from ..errors import UnsupportedError
from .promotion import as_tensor, lift
from .recording import implements, user_location
from .scalars import plain_dims
from .tensor import Tensor


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Tensor, ...]:
    x = as_tensor(a)
    if not x.ndim:
        raise ValueError(f"nonzero takes no 0-d array ({user_location()})")
    return tuple(Tensor(x.builder, value) for value in selections.nonzero(x.builder, x.value, _count(x)))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tensor:
    x = as_tensor(a)
    return Tensor(x.builder, selections.true_places(x.builder, x.value, _count(x)))


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    return np.stack(nonzero(a), axis=1)


@implements(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    x = as_tensor(ar)
    flat, size = x.ravel(), x.value.type.size
    count = x.builder.context.data_size("unique", low=dims.minimum(size, 1), high=size)
    groups = selections.groups(x.builder, flat.value, count, by_value=True)
    firsts, classes, counts = (Tensor(x.builder, value) for value in groups)
    wanted = (firsts, return_index), (classes.reshape(x.shape), return_inverse), (counts, return_counts)
    extras = [result for result, is_wanted in wanted if is_wanted]
    return (flat[firsts], *extras) if extras else flat[firsts]


class MaskIndex(Tensor):
    """What a mask in a key stands for on one axis, which must have the size `extent`."""

    extent: Dim


def indices_of(builder: GraphBuilder, mask: Any) -> list[MaskIndex]:
    """A mask that is a constant costs no read-back."""
    mask = mask if isinstance(mask, Tensor) else np.asarray(mask)
    if not mask.ndim:
        raise UnsupportedError(f"dimfuse cannot trace indexing by a 0-d mask ({user_location()})")
    indices = [MaskIndex(builder, lift(builder, index).value) for index in np.nonzero(mask)]
    for index, size in zip(indices, mask.shape, strict=True):
        index.extent = plain_dims(size)
    return indices


def _count(x: Tensor) -> Dim:
    """All that one mask selects has the same size."""
    context, mask = x.builder.context, x.value
    if mask not in context.true_counts:
        context.true_counts[mask] = context.data_size("nonzero", high=mask.type.size)
        selections.read_count(x.builder, mask, context.true_counts[mask])
    return context.true_counts[mask]
