"""What every front end needs and no core op is: NumPy's conveniences, in terms of core ops."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from sympy import Expr

from . import dims
from .builder import GraphBuilder
from .context import ShapeContext
from .dims import Dim, DimLike
from .dtypes import INT64
from .graph import Value
from .ops.views import cancel
from .tensor import Shape, shape_text

BEYOND_ANY_SIZE = 2**62  # Exporters write the limits of int64 for an open end.


def cast(builder: GraphBuilder, x: Value, dtype: DTypeLike) -> Value:
    """`x` as `dtype`, with no node if it is that already."""
    return x if x.dtype == np.dtype(dtype) else builder.add("cast", x, dtype=dtype)


def scalar(builder: GraphBuilder, number: DimLike | float, dtype: DTypeLike) -> Value:
    """A number or a formula as a 0-d tensor."""
    if isinstance(number, Expr):
        return builder.add("from_dims", dims=(number,), shape=(), dtype=dtype)
    return builder.constant(number, dtype)


def full(builder: GraphBuilder, shape: Sequence[DimLike], fill: DimLike | float, dtype: DTypeLike) -> Value:
    return builder.add("broadcast_to", scalar(builder, fill, dtype), shape=shape)


def arange(
    builder: GraphBuilder, start: DimLike, stop: DimLike, step: DimLike = 1, dtype: DTypeLike = INT64
) -> Value:
    """Python's `range`, counted in int64 and then cast to `dtype`."""
    ctx = builder.context
    ctx.require(dims.ne(step, 0), "the step must not be 0")
    size = dims.maximum(dims.ceildiv(dims.sub(stop, start), step), 0)
    counted = builder.add("iota", size=size, dtype=INT64)
    if step != 1:
        counted = builder.add("mul", counted, scalar(builder, step, INT64))
    if start != 0:
        counted = builder.add("add", counted, scalar(builder, start, INT64))
    return cast(builder, counted, dtype)


def reshape(builder: GraphBuilder, x: Value, shape: Sequence[DimLike]) -> Value:
    """NumPy's reshape: one dim may be a literal -1, for what the others leave."""
    ctx = builder.context
    target = [ctx.simplify(dim) for dim in shape]
    if target.count(-1) > 1:
        raise ctx.error(f"only one dim of {shape_text(tuple(target))} may be -1")
    if -1 in target:
        axis = target.index(-1)
        target[axis] = leftover(ctx, x.shape, (*target[:axis], *target[axis + 1 :]))
    return builder.add("reshape", x, shape=target)


def leftover(ctx: ShapeContext, shape: Shape, others: Shape) -> Dim:
    """The size that a -1 stands for beside `others`, in a reshape from `shape`."""
    for dim in others:
        ctx.require(dims.ge(dim, 1), f"the size {dims.to_text(dim)} beside a -1 must be positive")
    _, size, divisor = cancel(tuple(map(ctx.simplify, shape)), tuple(map(ctx.simplify, others)))
    quotient = dims.exact_quotient(size, divisor)
    if quotient is not None:
        return quotient
    reason = f"the size of {shape_text(shape)} must be a multiple of that of {shape_text(others)}"
    ctx.require(dims.eq(dims.mod(size, divisor), 0), reason)
    return dims.floordiv(size, divisor)


def squeeze(builder: GraphBuilder, x: Value, axes: Sequence[int] | None = None) -> Value:
    """Drop `axes`, which must have size 1; by default, all that have."""
    ctx = builder.context
    if axes is None:
        axes = [axis for axis, dim in enumerate(x.shape) if ctx.decide(dims.eq(dim, 1))]
    dropped = {ctx.normalize_axis(axis, x.rank) for axis in axes}
    for axis in sorted(dropped):
        ctx.require(dims.eq(x.shape[axis], 1), f"axis {axis} of {x.type} must have size 1")
    return builder.add("reshape", x, shape=[dim for axis, dim in enumerate(x.shape) if axis not in dropped])


def unsqueeze(builder: GraphBuilder, x: Value, axes: Sequence[int]) -> Value:
    """Insert axes of size 1; `axes` are their places in the result."""
    rank = x.rank + len(axes)
    added = {builder.context.normalize_axis(axis, rank) for axis in axes}
    if len(added) < len(axes):
        raise builder.context.error(f"an axis is repeated in {list(axes)}")
    kept = iter(x.shape)
    return builder.add("reshape", x, shape=[1 if axis in added else next(kept) for axis in range(rank)])


def transpose(builder: GraphBuilder, x: Value, permutation: Sequence[int]) -> Value:
    """`x` transposed, with no node if no axis moves."""
    if list(permutation) == list(range(x.rank)):
        return x
    return builder.add("transpose", x, permutation=permutation)


def slice_axis(
    builder: GraphBuilder, x: Value, axis: int, start: DimLike | None, stop: DimLike | None, step: int = 1
) -> Value:
    """``x[start:stop:step]`` along `axis`, with Python's negative and clamped bounds."""
    ctx = builder.context
    if step == 0:
        raise ctx.error("the step of a slice must not be 0")
    length = ctx.simplify(x.shape[ctx.normalize_axis(axis, x.rank)])
    low, high = (dims.ZERO, length) if step > 0 else (dims.as_dim(-1), dims.sub(length, 1))

    def position(given: DimLike | None, default: Dim, *, floor: bool = True, ceiling: bool = True) -> Dim:
        if given is None:
            return default
        bound = ctx.simplify(given)
        if bound.is_Integer and abs(bound) >= BEYOND_ANY_SIZE:
            return high if bound > 0 else low
        from_end = dims.maximum(dims.add(length, bound), low) if floor else dims.add(length, bound)
        from_start = dims.minimum(bound, high) if ceiling else bound
        return ctx.simplify(ctx.select(dims.ge(bound, 0), from_start, from_end))

    # A lower end beyond the top, or an upper end below the bottom, gives an empty slice even unclamped.
    lower, upper = (start, stop) if step > 0 else (stop, start)
    span = dims.sub(position(upper, high, floor=False), position(lower, low, ceiling=False))
    span, first = ctx.simplify(dims.maximum(span, 0)), position(start, low if step > 0 else high)
    # One longer step reaches as little, and keeps index arithmetic inside int64.
    size = dims.minimum(span, 1) if abs(step) >= BEYOND_ANY_SIZE else dims.ceildiv(span, abs(step))
    stride = 1 if abs(step) >= BEYOND_ANY_SIZE else int(step)
    return builder.add("slice", x, axis=axis, start=first, step=stride, size=size)


def take(builder: GraphBuilder, x: Value, indices: Value, axis: int, *, wrap: bool = True) -> Value:
    """``np.take``: the axes of `indices` replace `axis`."""
    axis = builder.context.normalize_axis(axis, x.rank)
    leading = transpose(builder, x, [axis, *range(axis), *range(axis + 1, x.rank)])
    taken = builder.add("gather", leading, indices, wrap=wrap)
    before, after = range(indices.rank, indices.rank + axis), range(indices.rank + axis, taken.rank)
    return transpose(builder, taken, [*before, *range(indices.rank), *after])


def positions(builder: GraphBuilder, size: DimLike, axis: int, rank: int) -> Value:
    """``0, ..., size - 1`` along `axis` of a tensor whose other axes have size 1."""
    counted = builder.add("iota", size=size, dtype=INT64)
    return builder.add("reshape", counted, shape=[size if k == axis else 1 for k in range(rank)])


def take_along_axis(
    builder: GraphBuilder, x: Value, indices: Value, axis: int, *, wrap: bool = True, broadcast: bool = True
) -> Value:
    """``np.take_along_axis``. Without `broadcast` the result has the indices' shape, as in torch."""
    axis = builder.context.normalize_axis(axis, x.rank)
    if indices.rank != x.rank:
        raise builder.context.error(f"the indices must have the rank of {x.type}, got {indices.type}")
    sizes = x.shape if broadcast else indices.shape
    coordinates = [
        indices if k == axis else positions(builder, size, k, x.rank) for k, size in enumerate(sizes)
    ]
    return builder.add("gather", x, *coordinates, wrap=wrap)


def pad(builder: GraphBuilder, x: Value, widths: Sequence[tuple[DimLike, DimLike]], fill: Value) -> Value:
    """Surround each axis with `(before, after)` copies of the 0-d `fill`. A negative width crops."""
    ctx = builder.context
    if len(widths) != x.rank:
        raise ctx.error(f"{x.type} cannot take {len(widths)} pairs of widths")
    for axis, (before, after) in enumerate(widths):
        front, back = (ctx.simplify(dims.maximum(width, 0)) for width in (before, after))
        size = dims.add(x.shape[axis], before, after)
        ctx.require(dims.ge(size, 0), f"axis {axis} must not lose more elements than it has")
        parts = [
            x
            if width is None
            else builder.add("broadcast_to", fill, shape=x.type.with_dim(axis, width).shape)
            for width in (front, None, back)
            if width != 0
        ]
        if len(parts) > 1:
            x = builder.add("concat", *parts, axis=axis)
        if not ctx.proves_equal(size, x.shape[axis]):
            x = builder.add("slice", x, axis=axis, start=dims.sub(front, before), step=1, size=size)
    return x


def matmul(builder: GraphBuilder, a: Value, b: Value) -> Value:
    """``np.matmul``: a vector counts as a row on the left and as a column on the right."""
    left = unsqueeze(builder, a, [0]) if a.rank == 1 else a
    right = unsqueeze(builder, b, [1]) if b.rank == 1 else b
    product = builder.add("matmul", left, right)
    added = [axis for axis, operand in ((-2, a), (-1, b)) if operand.rank == 1]
    return squeeze(builder, product, added) if added else product
