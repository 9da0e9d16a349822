"""Ops that run along one axis: running totals, sorting and reversal."""

import math

from ... import dims, idioms
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("CumSum", "CumProd")
def running(node: Call, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    node.require_rank(x, "the input", 1, math.inf)
    node.require_shape(axis, "the axis", [1] * min(axis.rank, 1))
    if not node.is_fixed(axis):
        return node.like(x)
    along = node.axis(node.integers(axis, "the axis")[0], x)

    def oriented(y: Value) -> Value:
        return idioms.slice_axis(node.builder, y, along, None, None, -1) if reverse else y

    terms = oriented(x)
    if exclusive:
        neutral = node.builder.constant(node.op == "CumProd", x.dtype)
        terms = idioms.pad(
            node.builder, terms, [(1, -1) if k == along else (0, 0) for k in range(x.rank)], neutral
        )
    return oriented(node.emit(node.op.lower(), terms, axis=along))


@translates("LogCumSumExp")
def log_running_sum(node: Call, x: Value, *, axis: int = 0) -> Value:
    return node.emit("logcumsumexp", x, axis=axis)


@translates("TopK")
def top_k(
    node: Call, x: Value, k: Value | int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    """The results are always sorted."""
    if isinstance(k, Value):
        node.require_shape(k, "k", [1])
    (count,) = node.sizes(k if isinstance(k, Value) else [k], "k")
    node.ctx.require(dims.ge(count, 0), "k must not be negative")
    node.ctx.require(
        dims.le(count, x.shape[node.axis(axis, x)]), f"k must not exceed the size of axis {axis}"
    )
    order = node.emit("argsort", x, axis=axis, descending=bool(largest))
    indices = node.emit("slice", order, axis=axis, start=0, step=1, size=count)
    return [idioms.take_along_axis(node.builder, x, indices, axis, wrap=False), indices]


@translates("ReverseSequence")
def reverse_sequence(
    node: Call, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0
) -> Value:
    """Reverse the first `lengths` steps of each sample."""
    node.require_rank(x, "the input", 2, math.inf)
    if {batch_axis, time_axis} != {0, 1}:
        raise node.ctx.error(f"the batch and time axes must be 0 and 1, got {batch_axis} and {time_axis}")
    node.require_shape(lengths, "the lengths", [x.shape[batch_axis]])
    indices = [idioms.positions(node.builder, x.shape[axis], axis, 2) for axis in (0, 1)]
    ends, steps = idioms.unsqueeze(node.builder, lengths, [time_axis]), indices[time_axis]
    mirrored = node.emit("sub", node.emit("sub", ends, 1), steps)
    indices[time_axis] = node.emit("where", node.emit("lt", steps, ends), mirrored, steps)
    return node.emit("gather", x, *indices)
