"""Ops that show the same elements in another shape or order, or repeat them."""

from typing import Any

import numpy as np

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import INT64
from ...from_numpy import Tensor
from ...from_numpy.scalars import size_of
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("reshape", "legacy_reshape")
def reshape(node: Call, x: Value, shape: list[Dim]) -> Value:
    """As in ONNX, a 0 copies the input's dim. But where the input is empty it means 0."""
    if node.ctx.proves_equal(x.type.size, 0):
        return node.onnx("Reshape", x, node.vector(shape), allowzero=1)[0]
    for axis, (dim, size) in enumerate(zip(x.shape, shape, strict=False)):
        for other in (*x.shape[:axis], *x.shape[axis + 1 :]) if size == 0 else ():
            copies = node.ctx.either(dims.ge(other, 1), dims.eq(dim, 0))
            node.ctx.assume(copies, "a 0 copies a dim, which it does not if the input is empty")
    # A computed 0 can only fit an empty input, unless it copies a dim.
    is_literal = 0 not in shape and -1 not in shape and node.ctx.proves_equal(dims.mul(*shape), x.type.size)
    if is_literal and all(node.ctx.proves(dims.ge(size, 0)) for size in shape):
        return node.emit("reshape", x, shape=shape)
    return node.onnx("Reshape", x, node.vector(shape))[0]


@translates("view_shape")
def view_shape(node: Call, x: Value, *, dims: list[Dim]) -> Value:
    return idioms.reshape(node.builder, x, dims)


@translates("flatten")
def flatten(node: Call, x: Value, *, start_axis: int, stop_axis: int) -> Value:
    shape = x.shape or (dims.ONE,)
    first, last = (node.ctx.normalize_axis(axis, len(shape)) for axis in (start_axis, stop_axis))
    if first > last:
        raise node.ctx.error(f"the axis {start_axis} must not come after the axis {stop_axis}")
    return node.emit(
        "reshape", x, shape=[*shape[:first], dims.mul(*shape[first : last + 1]), *shape[last + 1 :]]
    )


@translates("squeeze")
def squeeze(node: Call, x: Value, axis: list[int]) -> Value:
    """An axis that is not 1 stays. For a dynamic one, the program was built for one of the two ranks."""
    ctx, (saved,) = node.ctx, node.saved
    named = sorted({node.axis(k, x) for k in axis}) if axis and x.rank else range(x.rank)
    verdicts = {k: ctx.facts.proves(dims.eq(x.shape[k], 1)) for k in named}
    dropped = [k for k, verdict in verdicts.items() if verdict]
    unsettled = [k for k, verdict in verdicts.items() if verdict is None]
    drops_all = saved is not None and len(saved.shape) == x.rank - len(dropped) - len(unsettled)
    for k in unsettled:
        if drops_all:
            ctx.assume(dims.eq(x.shape[k], 1), f"axis {k} is squeezed, as in the saved program")
        else:
            ctx.assume(dims.ne(x.shape[k], 1), f"axis {k} stays, as in the saved program")
    return idioms.squeeze(node.builder, x, dropped + unsettled if drops_all else dropped)


@translates("unsqueeze")
def unsqueeze(node: Call, x: Value, axis: list[int]) -> Value:
    """The axes are inserted one after the other."""
    shape = list(x.shape)
    for place in axis:
        shape.insert(node.ctx.normalize_axis(place, len(shape) + 1), dims.ONE)
    return node.emit("reshape", x, shape=shape)


@translates("transpose")
def transpose(node: Call, x: Value, *, perm: list[int]) -> Value:
    return idioms.transpose(node.builder, x, perm)


@translates("expand")
def expand(node: Call, x: Value, shape: list[Dim]) -> Value:
    """A -1 keeps the input's dim."""
    added = len(shape) - x.rank
    if added < 0:
        raise node.ctx.error(f"{x.type} cannot be expanded to rank {len(shape)}")
    target = [x.shape[k - added] if size == -1 and k >= added else size for k, size in enumerate(shape)]
    for size in target:
        record = node.ctx.require if size.is_Integer else node.ctx.assume
        record(dims.ge(size, 0), "a size is not negative")
    return node.emit("broadcast_to", x, shape=target)


@translates("expand_as")
def expand_as(node: Call, x: Value, like: Value | None, *, target_shape: list[Dim]) -> Value:
    return expand(node, x, target_shape if like is None else list(like.shape))


@translates("broadcast_tensors")
def broadcast_tensors(node: Call, tensors: list[Tensor]) -> list[Any]:
    return list(np.broadcast_arrays(*tensors))


@translates("tile")
def tile(node: Call, x: Value, repeat_times: list[Dim]) -> Value:
    rank = max(x.rank, len(repeat_times))
    x = idioms.unsqueeze(node.builder, x, range(rank - x.rank))
    return node.onnx("Tile", x, node.vector([1] * (rank - len(repeat_times)) + repeat_times))[0]


@translates("repeat_interleave")
def repeat_interleave(node: Call, x: Tensor, *, repeats: int, axis: int) -> Tensor:
    return x.repeat(repeats, axis)


@translates("repeat_interleave_with_tensor_index")
def repeat_by_counts(node: Call, x: Value, counts: Value, *, axis: int) -> Value:
    """Each element starts a run of copies. The run of a place is the number of runs that have ended."""
    node.require_shape(counts, "the repeats", [x.shape[node.axis(axis, x)]])
    counts = node.cast(counts, INT64)
    total = node.size(node.emit("sum", counts, axes=[0]), "the sum of the repeats")
    node.ctx.require(dims.ge(total, 0), "the repeats must not be negative")
    blank, ones = (
        idioms.full(node.builder, [n], fill, INT64) for n, fill in ((total, 0), (counts.shape[0], 1))
    )
    ended = node.emit("scatter", blank, ones, node.emit("cumsum", counts, axis=0), combine="add", drop=True)
    return idioms.take(node.builder, x, node.emit("cumsum", ended, axis=0), axis, wrap=False)


@translates("flip", "reverse")
def flip(node: Call, x: Tensor, axis: list[int]) -> Any:
    return np.flip(x, tuple(axis))


@translates("roll")
def roll(node: Call, x: Tensor, shifts: list[Dim], *, axis: list[int]) -> Any:
    if len(shifts) != max(len(axis), 1):
        raise node.ctx.error(f"it needs one shift for each of the axes {axis}, got {len(shifts)}")
    steps = [size_of(node.builder, shift) for shift in shifts]
    return np.roll(x, steps, axis) if axis else np.roll(x, steps[0])


@translates("diagonal")
def diagonal(node: Call, x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return x.diagonal(offset, axis1, axis2)
