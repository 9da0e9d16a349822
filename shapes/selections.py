"""Selecting elements by their values, in terms of running totals, scatters and sorts.

The caller makes the symbol that counts what is selected, since it knows the best bounds and name.
"""

from typing import NamedTuple

from . import control, dims, idioms
from .builder import GraphBuilder
from .dims import Dim
from .dtypes import BOOL, FLOATS, INT64
from .graph import Value


def read_count(builder: GraphBuilder, x: Value, count: Dim) -> None:
    """Bind the new data size `count` to the number of elements of `x` that are not 0."""
    ones = idioms.cast(builder, idioms.cast(builder, x, BOOL), INT64)
    builder.read_back(builder.add("sum", ones, axes=range(x.rank)), count)


def true_places(builder: GraphBuilder, x: Value, count: Dim) -> Value:
    """The row-major places of the `count` elements of `x` that are not 0."""
    mask = idioms.reshape(builder, idioms.cast(builder, x, BOOL), [x.type.size])
    ranks = builder.add("where", mask, _ranks(builder, mask), builder.constant(-1, INT64))
    places = builder.add("iota", size=mask.shape[0], dtype=INT64)
    blank = idioms.full(builder, [count], 0, INT64)
    return builder.add("scatter", blank, places, ranks, distinct=True, drop=True)


def nonzero(builder: GraphBuilder, x: Value, count: Dim) -> list[Value]:
    """For each axis, the coordinates of the elements that are not 0. A scalar counts as a vector."""
    rest, inner = true_places(builder, x, count), []
    for dim in reversed(x.shape[1:]):
        size = idioms.scalar(builder, dim, INT64)
        inner.append(builder.add("mod", rest, size))
        rest = builder.add("floordiv", rest, size)
    return [rest, *reversed(inner)]


class Groups(NamedTuple):
    """The classes of equal slices of a tensor."""

    firsts: Value  # Where each class first occurs.
    classes: Value  # Of each slice.
    counts: Value


def groups(builder: GraphBuilder, x: Value, count: Dim, *, by_value: bool) -> Groups:
    """The `count` classes along axis 0, sorted by value or else by first occurrence. It binds `count`."""
    length = x.shape[0]
    rows = idioms.cast(builder, x, INT64) if x.dtype == BOOL else x
    rows = idioms.reshape(builder, rows, [length, dims.mul(*x.shape[1:])])
    order = _lexical_order(builder, rows)
    places, one = builder.add("iota", size=length, dtype=INT64), builder.constant(1, INT64)
    previous = builder.add("gather", order, builder.add("sub", places, one), wrap=True)
    pair = [builder.add("gather", rows, index) for index in (order, previous)]
    differs = builder.add("ne", *pair)
    if rows.dtype in FLOATS:  # All NaNs are one class, as in NumPy.
        are_nans = builder.add("and", *(builder.add("isnan", side) for side in pair))
        differs = builder.add("xor", differs, are_nans)
    is_first = builder.add("lt", places, one)
    begins = builder.add("or", is_first, builder.add("max", differs, axes=[1], allow_empty=True))
    read_count(builder, begins, count)
    starts = true_places(builder, begins, count)
    stops = idioms.pad(builder, starts, [(-1, 1)], idioms.scalar(builder, length, INT64))
    firsts, counts = builder.add("gather", order, starts), builder.add("sub", stops, starts)
    classes = _unsorted(builder, _ranks(builder, begins), order)
    if by_value:
        return Groups(firsts, classes, counts)
    by_place = builder.add("argsort", firsts, axis=0)
    numbers = _unsorted(builder, builder.add("iota", size=count, dtype=INT64), by_place)
    pairs = (firsts, by_place), (numbers, classes), (counts, by_place)
    return Groups(*(builder.add("gather", table, index) for table, index in pairs))


def _ranks(builder: GraphBuilder, mask: Value) -> Value:
    """For each element, the number of the latest true one."""
    totals = builder.add("cumsum", idioms.cast(builder, mask, INT64), axis=0)
    return builder.add("sub", totals, builder.constant(1, INT64))


def _unsorted(builder: GraphBuilder, x: Value, order: Value) -> Value:
    """The tensor of which `x` is the elements in `order`."""
    return builder.add("scatter", idioms.full(builder, x.shape, 0, x.dtype), x, order, distinct=True)


def _lexical_order(builder: GraphBuilder, rows: Value) -> Value:
    """The places of a matrix's rows in sorted order: a stable sort by each column, from the last one on."""
    length, width = rows.shape
    if width == 1:
        return builder.add("argsort", idioms.reshape(builder, rows, [length]), axis=0)
    unsorted = builder.add("iota", size=length, dtype=INT64)
    if builder.context.proves_equal(width, 0):
        return unsorted
    loop, final = control.counted_loop(builder, width), Value(unsorted.type.with_shape((length,)))
    before = loop.state(final.type)
    with builder.inside(loop.body):
        column = idioms.scalar(builder, dims.sub(dims.sub(width, 1), loop.turn), INT64)
        keys = builder.add("gather", rows, before, column)
        after = builder.add("gather", before, builder.add("argsort", keys, axis=0))
    loop.carry(unsorted, before, after, final)
    loop.close(width)
    return final
