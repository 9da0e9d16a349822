"""Reductions, and pooling over whole images."""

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
    listed = [] if axes is None else node.integers(axes, "the axes")
    reduced = {node.axis(axis, x) for axis in listed} if listed or noop_with_empty_axes else range(x.rank)
    needs_floats = after is not None or combine in ("mean", "logsumexp")
    result = node.cast(x, FLOAT64) if needs_floats and x.dtype not in FLOATS else node.widen(x)
    if before is not None:
        result = node.emit("mul", result, result) if before == "square" else node.emit(before, result)
    result = _combine(node, combine, result, sorted(reduced), bool(keepdims))
    return node.narrow(result if after is None else node.emit(after, result), x.dtype)


def _combine(node: Call, op: str, x: Value, axes: Sequence[int], keepdims: bool) -> Value:
    if not axes:
        return x
    if op in ("max", "min"):
        return node.emit(op, x, axes=axes, keepdims=keepdims, allow_empty=True)
    return node.emit(op, x, axes=axes, keepdims=keepdims)


@translates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Call, x: Value) -> Value:
    if x.rank < 3:
        raise node.ctx.error(f"the input must have rank 3 or more, got {x.type}")
    return node.emit("max" if node.op == "GlobalMaxPool" else "mean", x, axes=range(2, x.rank), keepdims=True)


@translates("ArgMax", "ArgMin")
def position_of_extreme(
    node: Call, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    if not select_last_index:
        return node.emit(node.op.lower(), x, axis=axis, keepdims=bool(keepdims))
    backwards = idioms.slice_axis(node.builder, x, axis, None, None, -1)
    from_end = node.emit(node.op.lower(), backwards, axis=axis, keepdims=bool(keepdims))
    return node.emit("sub", dims.sub(x.shape[axis], 1), from_end)
