"""Ops that make a tensor out of attributes and sizes."""

import math

from onnx import SparseTensorProto, TensorProto

from ... import dims, idioms, reals
from ...dtypes import FLOAT32, FLOAT64, INT64, INTEGERS, STRING
from ...graph import Value
from ..call import Call
from ..registry import translates
from ..tensors import stored_value


@translates("Constant")
def constant(
    node: Call,
    *,
    value: TensorProto | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_string: str | None = None,
    value_strings: list[bytes] | None = None,
    sparse_value: SparseTensorProto | None = None,
) -> Value:
    spelled = (
        (value_int, INT64), (value_ints, INT64), (value_float, FLOAT32), (value_floats, FLOAT32),
        (value_string, STRING), (value_strings, STRING),
    )  # fmt: skip
    found = [node.builder.constant(numbers, dtype) for numbers, dtype in spelled if numbers is not None]
    if value is not None:
        found.append(stored_value(node.builder, value, node.model))
    if sparse_value is not None:
        found.append(node.opaque(node.dtype(sparse_value.values.data_type), sparse_value.dims))
    if len(found) != 1:
        raise node.ctx.error(f"a constant must have one value, got {len(found)}")
    return found[0]


@translates("ConstantOfShape")
def constant_of_shape(node: Call, shape: Value, *, value: TensorProto | None = None) -> Value:
    fill = (
        node.builder.constant(0, FLOAT32) if value is None else stored_value(node.builder, value, node.model)
    )
    return node.emit("broadcast_to", node.scalar(fill, "the value"), shape=node.sizes(shape, "the shape"))


@translates("Shape")
def shape(node: Call, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    part = x.shape[start:end]
    return node.emit("from_dims", dims=part, shape=[len(part)], dtype=INT64)


@translates("Size")
def size(node: Call, x: Value) -> Value:
    return idioms.scalar(node.builder, x.type.size, INT64)


@translates("Range")
def range_(node: Call, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    dtype = node.ctx.common_dtype(start.type, limit.type, delta.type)
    names = ("the start", "the limit", "the step")
    operands = [(node.scalar(x, what), what) for x, what in zip((start, limit, delta), names, strict=True)]
    if dtype in INTEGERS:
        first, stop, step = (node.sizes(x, what)[0] for x, what in operands)
        return idioms.arange(node.builder, first, stop, step, dtype)
    start, limit, delta = (node.widen(x) for x, _ in operands)
    first, stop, step = (
        None if x.type.contents is None else x.type.contents.item() for x in (start, limit, delta)
    )
    if step == 0 or any(isinstance(x, float) and not math.isfinite(x) for x in (first, stop)):
        raise node.ctx.error("the limits must be finite, and the step must not be 0")
    count = reals.truncated(node.ctx, reals.ceil(reals.div(reals.sub(stop, first, FLOAT64), step, FLOAT64)))
    size = node.ctx.data_size("range") if count is None else dims.maximum(count, 0)
    if count is None and not node.shapes_only:
        begin, end, stride = (node.cast(x, FLOAT64) for x in (start, limit, delta))
        steps = node.emit("ceil", node.emit("div", node.emit("sub", end, begin), stride))
        is_valid = node.emit("lt", node.emit("abs", steps), 2.0**62)  # Which a step of 0 and a NaN are not.
        checked = node.emit("where", is_valid, node.emit("maximum", steps, 0), -1)
        node.builder.read_back(node.cast(checked, INT64), size)
    counted = node.emit("iota", size=size, dtype=FLOAT64 if size.is_Integer and size > 2**24 else start.dtype)
    step_size, offset = (node.cast(x, counted.dtype) for x in (delta, start))
    return node.narrow(node.emit("add", node.emit("mul", counted, step_size), offset), dtype)


@translates("EyeLike")
def eye_like(node: Call, x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    if x.rank != 2:
        raise node.ctx.error(f"the input must be a matrix, got {x.type}")
    ones = node.emit("eq", diagonals(node, x), dims.as_dim(k))
    return node.cast(ones, x.dtype if dtype is None else node.dtype(dtype))


@translates("Trilu")
def trilu(node: Call, x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    if x.rank < 2:
        raise node.ctx.error(f"the input must have rank 2 or more, got {x.type}")
    kept = node.emit("ge" if upper else "le", diagonals(node, x), 0 if k is None else node.scalar(k, "k"))
    return node.emit("where", kept, x, 0)


def diagonals(node: Call, x: Value) -> Value:
    """``column - row``, for the last two axes of `x`."""
    rows, columns = (idioms.positions(node.builder, x.shape[axis - 2], axis, 2) for axis in (0, 1))
    return node.emit("sub", columns, rows)


@translates("OneHot")
def one_hot(node: Call, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    """An index outside ``[-depth, depth)`` selects no class."""
    depth = node.scalar(depth, "the depth")
    (classes,) = node.sizes(node.cast(depth, INT64), "the depth")
    node.ctx.require(dims.ge(classes, 1), "the depth must be positive")
    if values.rank != 1:
        raise node.ctx.error(f"the values must be a vector, got {values.type}")
    node.ctx.require_equal(values.shape[0], 2, what="the number of values and 2")
    index = idioms.unsqueeze(node.builder, node.cast(indices, INT64), [axis])
    index = node.emit("where", node.emit("lt", index, 0), node.emit("add", index, classes), index)
    hot = node.emit("eq", index, idioms.positions(node.builder, classes, node.axis(axis, index), index.rank))
    off, on = (idioms.slice_axis(node.builder, values, 0, k, k + 1) for k in (0, 1))
    return node.emit("where", hot, on, off)
