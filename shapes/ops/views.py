"""Ops that rearrange elements. Their evaluations also rearrange contents, which are object arrays."""

from collections import Counter
from dataclasses import replace

import numpy as np

from .. import contents, dims, progressions
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import Shape, TensorType, shape_text


def cancel(a: Shape, b: Shape) -> tuple[Shape, Dim, Dim]:
    """The dims that two shapes share, and the product of the rest of each."""
    ours, theirs = Counter(a), Counter(b)
    return tuple(ours & theirs), dims.mul(*(ours - theirs).elements()), dims.mul(*(theirs - ours).elements())


def _require_sizes(ctx: ShapeContext, shape: Shape) -> None:
    for dim in shape:
        if not (dim.is_Symbol and dim.is_nonnegative):
            ctx.require(dims.ge(dim, 0), f"the size {dims.to_text(dim)} must not be negative")


@infer_symbolic_shape("reshape")
def reshape(ctx: ShapeContext, x: TensorType, *, shape: Shape) -> TensorType:
    """The same elements in another shape: ``[B, S, 64] -> [B*S, 4, 16]``."""
    _require_sizes(ctx, shape)
    source = tuple(map(ctx.simplify, x.shape))
    shared, before, after = cancel(source, shape)
    if before != after:
        same_size = ctx.either(dims.eq(before, after), *(dims.eq(dim, 0) for dim in shared))
        ctx.require(same_size, f"{shape_text(source)} and {shape_text(shape)} must have the same size")
    sizes = contents.small_shape(shape)
    elements = None if x.contents is None or sizes is None else x.contents.reshape(sizes)
    return TensorType(x.dtype, shape, elements, x.bounds, progressions.reshaped(x, source, shape))


@evaluation("reshape")
def _reshape(x: Array, *, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@infer_symbolic_shape("transpose")
def transpose(ctx: ShapeContext, x: TensorType, *, permutation: tuple[int, ...]) -> TensorType:
    """Axis `k` of the result is axis `permutation[k]` of `x`."""
    if sorted(permutation) != list(range(x.rank)):
        raise ctx.error(f"{list(permutation)} is no permutation of the axes of {x}")
    elements = None if x.contents is None else x.contents.transpose(permutation)
    steps = None if x.steps is None else tuple(x.steps[axis] for axis in permutation)
    return TensorType(x.dtype, tuple(x.shape[axis] for axis in permutation), elements, x.bounds, steps)


@evaluation("transpose")
def _transpose(x: Array, *, permutation: tuple[int, ...]) -> Array:
    return x.transpose(permutation)


@infer_symbolic_shape("broadcast_to")
def broadcast_to(ctx: ShapeContext, x: TensorType, *, shape: Shape) -> TensorType:
    """Repeat along new leading axes, and along those of size 1: ``[S, 1] -> [B, S, S]``."""
    if x.rank > len(shape):
        raise ctx.error(f"{x} has more axes than {shape_text(shape)}")
    _require_sizes(ctx, shape)
    for axis, dim in enumerate(x.shape, start=len(shape) - x.rank):
        ctx.require_broadcast(dim, shape[axis], axis)
    sizes = contents.small_shape(shape)
    elements = None if x.contents is None or sizes is None else np.broadcast_to(x.contents, sizes)
    return TensorType(x.dtype, shape, elements, x.bounds, progressions.broadcast(ctx, x, shape))


@evaluation("broadcast_to")
def _broadcast_to(x: Array, *, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(x, shape)


@infer_symbolic_shape("slice")
def slice_(ctx: ShapeContext, x: TensorType, *, axis: int, start: Dim, step: int, size: Dim) -> TensorType:
    """`size` elements along `axis`, which the front end has clamped to lie inside `x`."""
    if step == 0:
        raise ctx.error("the step must not be 0")
    if start.is_Integer and size.is_Integer and size > 0:  # A proof would cost too much, but this is free.
        length = x.shape[axis]
        for place in (start, start + step * (size - 1)):
            if place < 0 or (length.is_Integer and place >= length):
                raise ctx.error(f"element {place} lies outside axis {axis} of {x}")
    result = progressions.sliced(ctx, x, axis, start, step, size)
    if x.contents is not None and start.is_Integer and size.is_Integer:
        elements = _slice(x.contents, axis=axis, start=int(start), step=step, size=int(size))
        return replace(result, contents=elements)
    return result


@evaluation("slice")
def _slice(x: Array, *, axis: int, start: int, step: int, size: int) -> Array:
    before = (slice(None),) * axis
    return x[(*before, slice(start, None, step))][(*before, slice(size))]


@infer_symbolic_shape("concat")
def concat(ctx: ShapeContext, first: TensorType, *rest: TensorType, axis: int) -> TensorType:
    """Join tensors along `axis`: ``[B, M], [B, N] -> [B, M + N]``. All other axes must match."""
    parts = (first, *rest)
    for i, part in enumerate(rest, start=1):
        if (part.dtype, part.rank) != (first.dtype, first.rank):
            raise ctx.error(f"inputs 0 and {i} must have one type and rank, got {first} and {part}")
        for k, (want, got) in enumerate(zip(first.shape, part.shape, strict=True)):
            if k != axis:
                ctx.require_equal(want, got, what=f"axis {k} of inputs 0 and {i}")
    result = first.with_dim(axis, dims.add(*(part.shape[axis] for part in parts)))
    known = [part.contents for part in parts if part.contents is not None]
    if len(known) == len(parts) and contents.small_shape(result.shape) is not None:
        return replace(result, contents=_concat(*known, axis=axis))
    return result


@evaluation("concat")
def _concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis=axis)
