"""Functions that join arrays, cut them apart, or build a larger one from copies."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import dims
from ..errors import UnsupportedError
from .creation import full, positions
from .indexing import along, take
from .promotion import as_tensor, lift_all, result_type
from .recording import implements, user_location
from .scalars import is_size, plain_dims, size_of
from .tensor import Tensor
from .views import broadcast_to, expand_dims


@implements(np.concatenate)
def concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Tensor:
    parts = lift_all(*arrays, dtype=result_type(*arrays) if dtype is None else np.dtype(dtype))
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    return parts[0].apply("concat", *parts[1:], axis=normalize_axis_index(axis, parts[0].ndim))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tensor:
    return concatenate([expand_dims(part, axis) for part in lift_all(*arrays)], axis, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any) -> Tensor:
    parts: list[Any] = [np.atleast_1d(part) for part in lift_all(*tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


implements(np.vstack)(lambda tup: concatenate([np.atleast_2d(part) for part in lift_all(*tup)], 0))
implements(np.dstack)(lambda tup: concatenate([np.atleast_3d(part) for part in lift_all(*tup)], 2))
implements(np.append)(lambda arr, values, axis=None: concatenate(lift_all(arr, values), axis))


@implements(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in lift_all(*tup)], 1)


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if not is_size(indices_or_sections):
        return array_split(ary, indices_or_sections, axis)
    axis, count = normalize_axis_index(axis, ary.ndim), _sections(indices_or_sections)
    size = ary.shape[axis]
    ary.builder.context.require(dims.eq(plain_dims(size % count), 0), f"the {count} parts must be equal")
    return [_part(ary, axis, k * (size // count), size // count) for k in range(count)]


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis = normalize_axis_index(axis, ary.ndim)
    if is_size(indices_or_sections):
        count, size = _sections(indices_or_sections), ary.shape[axis]
        sizes = [(size + count - 1 - k) // count for k in range(count)]
        starts = itertools.accumulate(sizes, initial=0)
        return [_part(ary, axis, start, n) for start, n in zip(starts, sizes, strict=False)]
    cuts = itertools.pairwise([None, *indices_or_sections, None])
    return [ary[along(axis, slice(start, stop))] for start, stop in cuts]


def _sections(count: Any) -> int:
    if count < 1:
        raise ValueError(f"an array cannot be split into {count} parts ({user_location()})")
    return int(count)


def _part(x: Tensor, axis: int, start: Any, size: Any) -> Tensor:
    """A slice that is known to fit, and so needs no clamping."""
    part = x.apply("slice", axis=axis, start=start, step=1, size=size)
    return x.alias(part.value, along(axis, slice(start, start + size)))


implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, min(ary.ndim - 1, 1)))
implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0))
implements(np.unstack)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype == np.bool_ else later - earlier
    return a


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    x = as_tensor(a).copy()
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    shifts, axes = [shift] if is_size(shift) else list(shift), [axis] if is_size(axis) else list(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll cannot pair {len(shifts)} shifts with {len(axes)} axes")
    totals: dict[int, Any] = defaultdict(int)
    pairs = zip(shifts, axes, strict=True) if len(shifts) == len(axes) else itertools.product(shifts, axes)
    for step, k in pairs:
        totals[normalize_axis_index(k, x.ndim)] += int(step) if isinstance(step, np.integer) else step
    for k, total in totals.items():
        size = x.value.shape[k]
        moved = size_of(x.builder, dims.mod(plain_dims(total), dims.maximum(size, 1)))
        kept = x.shape[k] - moved
        x = concatenate([_part(x, k, kept, moved), _part(x, k, 0, kept)], k)
    return x


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tensor:  # noqa: N803
    x = lift_all(A, reps)[0] if not isinstance(A, Tensor) else A
    counts = (reps,) if is_size(reps) else tuple(reps)
    counts, shape = (1,) * (x.ndim - len(counts)) + counts, (1,) * (len(counts) - x.ndim) + x.shape
    spaced = x.reshape([n for size in shape for n in (1, size)])
    repeated = broadcast_to(spaced, [n for pair in zip(counts, shape, strict=True) for n in pair])
    return repeated.reshape([count * size for count, size in zip(counts, shape, strict=True)]).copy()


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    x = as_tensor(a)
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    if not is_size(repeats):
        counts = np.asarray(repeats)
        if counts.size == 1:
            return repeat(x, counts.item(), axis)
        x.builder.context.require_equal(x.value.shape[axis], counts.size, what="the axis and its repeats")
        return take(x, np.arange(counts.size).repeat(counts), axis)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeated = broadcast_to(expand_dims(x, axis + 1), (*before, size, repeats, *after))
    return repeated.reshape((*before, size * repeats, *after)).copy()


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    x = as_tensor(array).copy()
    widths, values = _pairs(pad_width, x.ndim), _pairs(constant_values, x.ndim)
    for axis, (width, value) in enumerate(zip(widths, values, strict=True)):
        if plain_dims(width) == (0, 0):
            continue
        x.builder.context.require(dims.ge(dims.minimum(*plain_dims(width)), 0), "padding cannot be negative")
        if mode == "constant":
            before, after = (
                full(x.builder, (*x.shape[:axis], n, *x.shape[axis + 1 :]), fill, x.dtype)
                for n, fill in zip(width, value, strict=True)
            )
            x = concatenate([before, x, after], axis)
        else:
            size = x.shape[axis]
            x = take(x, _fold(positions(x.builder, width[0] + size + width[1]) - width[0], size, mode), axis)
    return x


def _pairs(given: Any, rank: int) -> list[tuple[Any, Any]]:
    """A (before, after) for each axis, from any of the forms that `np.pad` takes."""
    rows = given.tolist() if isinstance(given, np.ndarray) else given
    rows = rows if isinstance(rows, tuple | list) else [rows]
    rows = rows if rows and isinstance(rows[0], tuple | list) else [rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"{given!r} is not a pair for each of {rank} axes ({user_location()})")
    return [(row[0], row[-1]) for row in rows] * (rank // len(rows))


def _fold(index: Any, size: Any, mode: str) -> Any:
    """Map positions outside an axis to those that `mode` copies them from."""
    match mode:
        case "edge":
            return index.clip(0, size - 1)
        case "wrap":
            return index % size
        case "reflect":
            return size - 1 - abs(index % (2 * size - 2) - (size - 1))
        case "symmetric":
            return np.minimum(index % (2 * size), (-1 - index) % (2 * size))
    raise UnsupportedError(f"dimfuse cannot trace padding in mode {mode!r} ({user_location()})")
