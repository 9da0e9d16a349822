"""``x[key]``, ``x[key] = value`` and the `take` functions."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import dims, idioms
from ..dtypes import BOOL, INT64, INTEGERS
from .creation import positions
from .masks import MaskIndex, indices_of
from .promotion import as_tensor, builder_of, dtype_of, lift, lift_all
from .recording import implements, user_location
from .scalars import concrete, is_size, plain_dims, size_of
from .tensor import Tensor
from .views import broadcast_to, moveaxis

EVERYTHING = slice(None)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies `index` to one axis."""
    return (EVERYTHING,) * axis + (index,)


@implements(operator.getitem)
def getitem(x: Tensor, key: Any) -> Tensor:
    entries = _entries(x, key)
    result = _basic(x, entries)
    if not any(isinstance(entry, Tensor) for entry in entries):
        # With an integer for every axis NumPy returns a scalar, which is no view.
        is_view = result.ndim > 0 or any(entry is Ellipsis for entry in entries)
        return x.alias(result.value, tuple(entries)) if is_view else result.copy()

    # Beside an array an integer counts as one too, in deciding where the arrays' axes go.
    picking = [k for k, entry in enumerate(entries) if isinstance(entry, Tensor) or is_size(entry)]
    remaining = [entry for entry in entries if not is_size(entry) and entry is not Ellipsis]
    axes = [k for k, entry in enumerate(remaining) if isinstance(entry, Tensor)]
    leading = moveaxis(result, axes, range(len(axes)))
    gathered = leading.apply("gather", *(remaining[k] for k in axes), wrap=True)
    if picking[-1] - picking[0] >= len(picking):
        return gathered
    new = range(gathered.ndim - result.ndim + len(axes))
    return moveaxis(gathered, new, [axes[0] + k for k in new]).copy()


def _entries(x: Tensor, key: Any) -> list[Any]:
    """One entry for each axis and each None. An ellipsis stays, after the slices that it stood for."""
    entries = [part for entry in (key if isinstance(key, tuple) else (key,)) for part in _entry(x, entry)]
    marks = [k for k, entry in enumerate(entries) if entry is Ellipsis]
    missing = x.ndim - sum(map(_takes_axis, entries))
    if len(marks) > 1 or missing < 0:
        raise IndexError(f"too many indices or ellipses for an array of rank {x.ndim} ({user_location()})")
    at = marks[0] if marks else len(entries)
    entries[at:at] = [EVERYTHING] * missing
    for axis, entry in enumerate(filter(_takes_axis, entries)):
        if isinstance(entry, MaskIndex):
            x.builder.context.require_equal(
                entry.extent, x.value.shape[axis], what=f"axis {axis} and its mask"
            )
    return entries


def _entry(x: Tensor, entry: Any) -> list[Any]:
    if entry is None or entry is Ellipsis or isinstance(entry, slice):
        return [entry]
    if dtype_of(entry) == BOOL:
        return indices_of(x.builder, entry)
    if is_size(entry):
        return [entry]
    index = lift(x.builder, entry, INT64 if isinstance(entry, list) and not entry else None)
    if index.dtype not in INTEGERS:
        raise IndexError(f"an index must be an integer, got {index.dtype} ({user_location()})")
    return [index]


def _basic(x: Tensor, entries: list[Any]) -> Tensor:
    """Apply all entries but the arrays, whose axes stay whole."""
    shape: list[Any] = []
    axes = iter(range(x.ndim))
    for entry in entries:
        if entry is None:
            shape.append(dims.ONE)
        elif is_size(entry):
            axis = next(axes)
            x = x.apply("slice", axis=axis, start=_position(x, axis, entry), step=1, size=1)
        elif entry is not Ellipsis:
            axis = next(axes)
            x = _slice(x, axis, entry) if isinstance(entry, slice) else x
            shape.append(x.value.shape[axis])
    return x if tuple(shape) == x.value.shape else x.apply("reshape", shape=shape)


def _position(x: Tensor, axis: int, index: Any) -> dims.Dim:
    context, size, index = x.builder.context, x.value.shape[axis], plain_dims(index)
    inside = dims.all_of(dims.le(dims.neg(size), index), dims.lt(index, size))
    context.require(inside, f"index {index} must be inside axis {axis}")
    return context.simplify(dims.select(dims.lt(index, 0), dims.add(index, size), index))


def _slice(x: Tensor, axis: int, entry: slice) -> Tensor:
    if not all(bound is None or is_size(bound) for bound in (entry.start, entry.stop, entry.step)):
        raise TypeError(f"the bounds of a slice must be integers or sizes ({user_location()})")
    start, stop, step = plain_dims(entry.start), plain_dims(entry.stop), _step(entry)
    if start is None and stop is None and step == 1:
        return x
    return Tensor(x.builder, idioms.slice_axis(x.builder, x.value, axis, start, stop, step))


def _step(entry: slice) -> int:
    step = 1 if entry.step is None else operator.index(concrete(entry.step))
    if step == 0:
        raise ValueError(f"the step of a slice cannot be zero ({user_location()})")
    return step


@implements(operator.setitem)
def setitem(x: Tensor, key: Any, value: Any) -> None:
    new = lift(x.builder, value, x.dtype)
    if isinstance(key, Tensor | np.ndarray) and key.dtype == BOOL and new.ndim == 0:
        mask = lift(x.builder, key)
        for axis, size in enumerate(mask.value.shape):
            x.builder.context.require_equal(size, x.value.shape[axis], what=f"axis {axis} of mask and array")
        x.overwrite(mask[(..., *[None] * (x.ndim - mask.ndim))].apply("where", new, x))
        return
    entries = _entries(x, key)
    if any(isinstance(entry, Tensor) for entry in entries):
        x.overwrite(scattered(x, key, new))
        return
    shape = _basic(x, entries).shape
    new = broadcast_to(new.squeeze(range(new.ndim - len(shape))), shape)
    entries = list(filter(_takes_axis, entries))
    slices = []
    for axis, entry in enumerate(entries):
        start = size_of(x.builder, _position(x, axis, entry)) if is_size(entry) else None
        slices.append(entry if start is None else slice(start, start + 1))
    x.overwrite(replace_slices(x, slices, new.reshape(_basic(x, slices).shape)))


def scattered(x: Tensor, key: Any, values: Tensor, combine: str | None = None) -> Tensor:
    """A copy of `x` with ``x[key] = values``, for any key. `combine` is that of the core op."""
    entries, picked = _entries(x, key), getitem(x, key).shape
    values = broadcast_to(values.squeeze(range(values.ndim - len(picked))), picked)
    addressing = [k for k, entry in enumerate(entries) if _takes_axis(entry) and not _is_whole(entry)]
    if not addressing:
        return scattered(x[None], [0], values.reshape(1, *x.shape), combine)[0]
    rest = entries[addressing[-1] + 1 :]
    rank = len(picked) - sum(entry is not Ellipsis for entry in rest)
    indices = _coordinates(x, entries[: addressing[-1] + 1], rank)
    rows = values.reshape(picked[:rank] + x.shape[len(indices) :])
    return x.apply("scatter", rows, *indices, combine=combine, wrap=True)


def _takes_axis(entry: Any) -> bool:
    return entry is not None and entry is not Ellipsis


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


def _coordinates(x: Tensor, entries: list[Any], rank: int) -> list[Tensor]:
    """An index for each axis that `entries` address. They broadcast to the `rank` axes that those pick."""
    picking = [k for k, entry in enumerate(entries) if isinstance(entry, Tensor) or is_size(entry)]
    plain = [k for k, entry in enumerate(entries) if entry is None or isinstance(entry, slice)]
    # The arrays' axes stand where the arrays do if those are neighbours, and otherwise come first.
    first = picking[0] if picking and picking[-1] - picking[0] < len(picking) else 0
    found: list[Tensor] = []
    for k, entry in enumerate(entries):
        if isinstance(entry, slice):
            index = _slice(positions(x.builder, x.shape[len(found)]), 0, entry)
            after = sum(j > k for j in plain) + (rank - len(plain)) * (k < first)
            found.append(index.reshape(index.shape + (1,) * after))
        elif _takes_axis(entry):
            index = lift(x.builder, entry)
            found.append(index.reshape(index.shape + (1,) * sum(j >= first for j in plain)))
    leading = found[0]
    return [leading.reshape((1,) * (rank - leading.ndim) + leading.shape), *found[1:]]


def replace_slices(x: Tensor, slices: list[slice], new: Tensor, axis: int = 0) -> Tensor:
    """A copy of `x` whose part ``x[slices]`` is `new`."""
    if axis == len(slices):
        return new
    entry, old = slices[axis], _slice(x, axis, slices[axis])
    new = replace_slices(old, slices, new, axis + 1)
    if old is x:
        return new
    producer = x.builder.producer(old.value)
    assert producer is not None
    start, count, step = size_of(x.builder, producer.attributes["start"]), old.shape[axis], _step(entry)
    if step == 1:
        return x[along(axis, slice(start))].apply(
            "concat", new, x[along(axis, slice(start + count, None))], axis=axis
        )
    here = positions(x.builder, x.shape[axis])
    turn = (here - start) // step
    replaced = ((here - start) % step == 0) & (turn >= 0) & (turn < count)
    return take(x.apply("concat", new, axis=axis), np.where(replaced, x.shape[axis] + turn, here), axis)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    x = as_tensor(a) if builder_of([a]) else lift_all(a, indices)[0]
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"the mode of take must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode != "raise":
        index, size = lift(x.builder, indices, INT64), x.shape[axis]
        indices = index % size if mode == "wrap" else index.clip(0, size - 1)
    return x[along(axis, indices)].copy()


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    x, index = lift_all(arr, indices)
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    return Tensor(x.builder, idioms.take_along_axis(x.builder, x.value, index.value, axis))
