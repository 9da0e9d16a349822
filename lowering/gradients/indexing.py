"""Gradients of `gather` and `scatter`, each of which is the other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...shapes import dims
from ...shapes.dtypes import INT64, widened
from ...shapes.from_numpy import Tensor
from .registry import gradient
from .scans import previous
from .views import padded, positions, reshaped


@gradient("gather")
def gather(g: Any, y: Any, x: Any, *indices: Any, wrap: bool) -> Any:
    shape = g.value.shape[: g.ndim - (x.ndim - len(indices))]
    counters = {_counted_axis(index, len(shape)): k for k, index in enumerate(indices)}
    varying = [axis for axis, size in enumerate(shape) if size != 1]
    if all(axis in counters for axis in varying):
        return _one_hot(g, x, indices, {counters[axis]: axis for axis in varying}, wrap=wrap)
    return np.zeros_like(x).apply("scatter", g, *indices, combine="add", wrap=wrap)


def _counted_axis(index: Tensor, rank: int) -> int | None:
    """The axis among `rank` along which `index` is ``0, 1, 2, ...``, if it has no other."""
    known = index.value.type
    long = [axis for axis, size in enumerate(known.shape) if size != 1]
    if len(long) != 1 or known.bounds is None or known.steps is None:
        return None
    return long[0] + rank - known.rank if known.bounds[0] == 0 and known.steps[long[0]] == 1 else None


def _one_hot(g: Any, x: Any, indices: Sequence[Any], counted: dict[int, int], *, wrap: bool) -> Any:
    """The gradient of ``x[arange(n), labels]`` as a comparison, which fuses where a scatter would not.

    `counted` has the axis of `g` for each axis of `x` whose index counts.
    """
    rank, table = g.ndim - (x.ndim - len(indices)), x.value.shape
    order = [counted[k] for k in sorted(counted)]
    order += [axis for axis in range(rank) if axis not in order]

    def as_table(tensor: Any, rest: Sequence[Any]) -> Any:
        own = tensor.value.shape
        leading = (own[counted[k]] if k in counted else 1 for k in range(len(indices)))
        return reshaped(tensor.transpose([*order, *range(rank, tensor.ndim)]), (*leading, *rest))

    spread, reached = as_table(g, table[len(indices) :]), list(table)
    for k, index in enumerate(indices):
        if k in counted:
            reached[k] = index.value.type.size
            continue
        ranked = reshaped(index.astype(INT64), (1,) * (rank - index.ndim) + index.value.shape)
        label = as_table(ranked, (1,) * (x.ndim - len(indices)))
        label = np.where(label < 0, label + x.shape[k], label) if wrap else label
        spread = np.where(positions(x, table[k], k, x.ndim) == label, spread, 0)
    result = spread.apply("reduce_as", shape=tuple(reached))
    for k in counted:
        result = padded(result, k, 0, x.builder.context.simplify(dims.sub(table[k], reached[k])))
    return result


class _Places:
    """The elements that a scatter addresses."""

    def __init__(self, indices: Sequence[Any], **attributes: bool) -> None:
        self._indices, self._attributes = indices, attributes
        self.rank = len(indices)

    def write(self, x: Any, updates: Any, combine: str | None) -> Any:
        return x.apply("scatter", updates, *self._indices, combine=combine, **self._attributes)

    def totals(self, x: Any, updates: Any, combine: str) -> Any:
        """For each update, the sum or the product of all that go to its element of `x`."""
        return self.read(self.write(np.full_like(x, int(combine == "mul")), updates, combine))

    def read(self, x: Any) -> Any:
        """An update that was dropped reads 0."""
        wrap = self._attributes["wrap"]
        if not self._attributes["drop"]:
            return x.apply("gather", *self._indices, wrap=wrap)
        places = []
        for axis, given in enumerate(self._indices):
            index, size = given.astype(INT64), x.shape[axis]
            index = np.where(index < 0, index + size, index) if wrap else index
            places.append(np.where((index >= 0) & (index < size), index, size))
            x = padded(x, axis, 0, 1)
        return x.apply("gather", *places)


@gradient("scatter")
def scatter(
    g: Any, y: Any, x: Any, updates: Any, *indices: Any, combine: str | None, **attributes: bool
) -> Any:
    places = _Places(indices, **attributes)
    if combine == "add":
        return g, places.read(g)
    if combine == "mul":
        others = 1 if attributes["distinct"] else _other_factors(places, x, updates)
        return places.write(g, updates, "mul"), places.read(g * x) * others
    if combine is not None:
        return _shared_by_ties(places, g, x, updates, combine)
    read = places.read(g)
    is_seen = True if attributes["distinct"] else _is_last(places, x, updates)
    return places.write(g, np.zeros_like(updates), None), np.where(is_seen, read, 0)


def _is_last(places: _Places, x: Any, updates: Any) -> Any:
    """Whether no later update overwrites each."""
    trailing = x.ndim - places.rank
    shape = updates.value.shape[: updates.ndim - trailing]
    turns = reshaped(positions(x, dims.mul(*shape), 0, 1), shape)
    last = places.write(np.zeros_like(x, INT64, shape=x.shape[: places.rank]), turns, None)
    return reshaped(places.read(last) == turns, shape + (1,) * trailing)


def _shared_by_ties(places: _Places, g: Any, x: Any, updates: Any, combine: str) -> Any:
    extreme, dtype = places.write(x, updates, combine), widened(x.dtype)
    stays, wins = (x == extreme).astype(dtype), (updates == places.read(extreme)).astype(dtype)
    share = g.astype(dtype) / places.write(stays, wins, "add")
    return stays * share, wins * places.read(share)


def _other_factors(places: _Places, x: Any, updates: Any) -> Any:
    """For each update, the product of the others of its element.

    Zeros cannot be divided by, so they are multiplied apart. Higher derivatives need them in the formula.
    """
    is_zero = updates == 0
    divisors, zeros = np.where(is_zero, 1, updates), np.where(is_zero, updates, 1)
    leading, rest = x.value.shape[: places.rank], x.value.shape[places.rank :]
    keys = places.read(reshaped(positions(x, dims.mul(*leading), 0, 1), leading) + 1).ravel()
    order = np.argsort(keys, stable=True)
    rows, keys = reshaped(zeros, (*keys.value.shape, dims.mul(*rest)))[order], keys[order][:, None]
    others = _before_in_run(rows, keys) * _before_in_run(rows[::-1], keys[::-1])[::-1]
    unsorted = np.zeros_like(others).apply("scatter", others, order, distinct=True)
    return places.totals(x, divisors, "mul") / divisors * reshaped(unsorted, updates.value.shape)


def _before_in_run(rows: Any, keys: Any) -> Any:
    """The product of the rows before each, as far back as its key goes. No key is negative."""
    starts = np.broadcast_to(keys != previous(keys, 0, -1), rows.shape)
    factors: Any = np.where(starts, 0, previous(rows, 0, 0))
    return factors.apply("linear_scan", starts.astype(rows.dtype), axis=0)
