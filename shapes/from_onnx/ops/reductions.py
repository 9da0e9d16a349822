"""Reductions."""

from collections.abc import Sequence

from ... import dims, idioms
from ...dtypes import FLOAT64, FLOATS
from ...graph import Value
from ..call import Call, Integers
from ..registry import translates

_STEPS: dict[str, tuple[str | None, str, str | None]] = {
    # What is done to each element, how they are combined, and what is done to the result.
    "ReduceSum": (None, "sum", None),
    "ReduceProd": (None, "prod", None),
    "ReduceMax": (None, "max", None),
    "ReduceMin": (None, "min", None),
    "ReduceMean": (None, "mean", None),
    "ReduceLogSumExp": (None, "logsumexp", None),
    "ReduceLogSum": (None, "sum", "log"),
    "ReduceL1": ("abs", "sum", None),
    "ReduceSumSquare": ("square", "sum", None),
    "ReduceL2": ("square", "sum", "sqrt"),
}


@translates(*_STEPS)
def reduce(
    node: Call, x: Value, axes: Integers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    before, combine, after = _STEPS[node.op]
    if isinstance(axes, Value) and not node.is_fixed(axes):
        return _over_unseen_axes(node, x, axes, bool(keepdims))
    listed = [] if axes is None else node.integers(axes, "the axes")
    reduced = {node.axis(axis, x) for axis in listed} if listed or noop_with_empty_axes else range(x.rank)
    needs_floats = after is not None or combine in ("mean", "logsumexp")
    result = node.cast(x, FLOAT64) if needs_floats and x.dtype not in FLOATS else node.widen(x)
    if before is not None:
        result = node.emit("mul", result, result) if before == "square" else node.emit(before, result)
    result = _combine(node, combine, result, sorted(reduced), bool(keepdims))
    return node.narrow(result if after is None else node.emit(after, result), x.dtype)


def _over_unseen_axes(node: Call, x: Value, axes: Value, keepdims: bool) -> Value:
    """With `keepdims`, the rank is known although the axes are not."""
    if not keepdims:
        raise node.ctx.unsupported("the axes are not known before the model runs")
    listed = node.sizes(axes, "the axes")
    hits = (
        dims.any_of(*(dims.eq(axis, k - shift) for axis in listed for shift in (0, x.rank)))
        for k in range(x.rank)
    )
    return node.opaque(
        x.dtype, [node.ctx.select(hit, 1, size) for hit, size in zip(hits, x.shape, strict=True)]
    )


def _combine(node: Call, op: str, x: Value, axes: Sequence[int], keepdims: bool) -> Value:
    if not axes:
        return x
    if op in ("max", "min"):
        return node.emit(op, x, axes=axes, keepdims=keepdims, allow_empty=True)
    return node.emit(op, x, axes=axes, keepdims=keepdims)


@translates("ArgMax", "ArgMin")
def position_of_extreme(
    node: Call, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    if not select_last_index:
        return node.emit(node.op.lower(), x, axis=axis, keepdims=bool(keepdims))
    backwards = idioms.slice_axis(node.builder, x, axis, None, None, -1)
    from_end = node.emit(node.op.lower(), backwards, axis=axis, keepdims=bool(keepdims))
    return node.emit("sub", dims.sub(x.shape[axis], 1), from_end)
