"""Ops that make a tensor out of attributes and sizes."""

from typing import Any

import numpy as np

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import FLOAT32, FLOAT64, INT32, INT64, INTEGERS, DType
from ...errors import ModelError
from ...from_numpy import Tensor
from ...from_numpy.creation import diagonal_numbers
from ...graph import Value
from ..call import Call
from ..registry import translates


def constant(node: Call, numbers: Any, dtype: DType) -> Value:
    """Paddle saves most numbers as doubles, so the greatest int64 comes back as one beyond it."""
    listed = numbers if isinstance(numbers, list) else [numbers]
    if not all(isinstance(x, int | float | complex) for x in listed):
        raise ModelError(f"{node.ctx.source}: its values must be numbers")
    if dtype == INT64:
        listed = [int(min(max(x.real, -(2**63)), 2**63 - 1)) for x in listed]
    with np.errstate(all="ignore"):
        array = np.array(listed).astype(dtype)
    return node.builder.constant(array if isinstance(numbers, list) else array[0])


def filled(node: Call, element: Value, shape: Any) -> Value:
    for size in shape:
        node.ctx.require(dims.ge(size, 0), "a size must not be negative")
    return node.emit("broadcast_to", element, shape=shape) if shape else element


@translates("full")
def full(node: Call, output: Value | None = None, *, shape: list[Dim], value: Any, dtype: DType) -> Value:
    return filled(node, constant(node, value, dtype), shape)


@translates("full_int_array")
def full_int_array(node: Call, *, value: Any, dtype: DType) -> Value:
    return constant(node, value, dtype)


@translates("assign_value")
def assign_value(
    node: Call, output: Value | None = None, *, shape: list[Dim], values: Any, dtype: DType
) -> Value:
    flat = constant(node, values, dtype)
    return node.builder.constant(node.constant(flat, "its values").reshape(tuple(map(int, shape))))


@translates("full_with_tensor")
def full_with_tensor(node: Call, value: Value, shape: list[Dim], *, dtype: DType) -> Value:
    return filled(node, node.cast(node.scalar(value, "the value"), dtype), shape)


@translates("full_like", "fill")
def full_like(node: Call, x: Value, value: Value, *, dtype: DType | None = None) -> Value:
    return full_with_tensor(node, value, list(x.shape), dtype=x.dtype if dtype is None else dtype)


@translates("full_batch_size_like")
def full_batch_size_like(
    node: Call,
    x: Value,
    *,
    shape: list[Dim],
    dtype: DType,
    value: Any,
    input_dim_idx: int,
    output_dim_idx: int,
) -> Value:
    shape[output_dim_idx] = x.shape[input_dim_idx]
    return full(node, shape=shape, value=value, dtype=dtype)


@translates("empty")
def empty(node: Call, shape: list[Dim], *, dtype: DType) -> Value:
    return full(node, shape=shape, value=0, dtype=dtype)


@translates("empty_like")
def empty_like(node: Call, x: Value, *, dtype: DType | None = None) -> Value:
    return full(node, shape=list(x.shape), value=0, dtype=x.dtype if dtype is None else dtype)


@translates("shape", "shape64")
def shape(node: Call, x: Value) -> Value:
    return node.cast(node.vector(x.shape), INT64 if node.op == "shape64" else INT32)


@translates("numel")
def numel(node: Call, x: Value) -> Value:
    return idioms.scalar(node.builder, x.type.size, INT64)


@translates("is_empty")
def is_empty(node: Call, x: Value) -> Value:
    return node.emit("eq", numel(node, x), 0)


@translates("arange")
def arange(node: Call, start: Value, end: Value, step: Value, *, dtype: DType) -> Value:
    """The limits may have other types than the result. Those that are whole numbers give an exact size."""
    limits = [node.integral(x) for x in (start, end, step)]
    common = INT64 if all(x.dtype in INTEGERS for x in limits) else FLOAT64
    (counted,) = node.onnx("Range", *(node.cast(x, common) for x in limits))
    return node.cast(counted, dtype)


@translates("linspace")
def linspace(node: Call, start: Value, stop: Value, number: Dim, *, dtype: DType) -> Value:
    """As in Paddle, the second half is counted back from the end."""
    node.ctx.require(dims.ge(number, 0), "the number of points must not be negative")
    first, last = (
        node.tensor(node.cast(node.cast(node.scalar(x, "a limit"), dtype), FLOAT64)) for x in (start, stop)
    )
    places = node.tensor(node.emit("iota", size=number, dtype=FLOAT64))
    gaps, half = (
        node.tensor(idioms.scalar(node.builder, x, FLOAT64))
        for x in (dims.maximum(number - 1, 1), dims.maximum(dims.floordiv(number, 2), 1))
    )
    step = (last - first) / gaps
    points = (places < half).apply("where", first + step * places, last - step * (gaps - places))
    return node.cast(points.value, dtype)


@translates("eye")
def eye(node: Call, rows: Dim, columns: Dim, *, dtype: DType) -> Tensor:
    columns = rows if columns == -1 else columns
    return (diagonal_numbers(node.builder, rows, columns) == 0).astype(dtype)


@translates("tril", "triu")
def triangle(node: Call, x: Value, *, diagonal: int = 0) -> Value:
    return node.onnx("Trilu", x, node.builder.constant(diagonal), upper=node.op == "triu")[0]


@translates("diag")
def diag(node: Call, x: Tensor, *, offset: int = 0, padding_value: float = 0) -> Any:
    node.require_rank(x.value, "the input", 0, 2)
    if x.ndim == 2:
        return x.diagonal(offset)
    matrix: Any = np.diag(x.ravel(), offset)
    return np.where(
        diagonal_numbers(node.builder, *matrix.shape) == offset, matrix, x.dtype.type(padding_value)
    )


@translates("diag_embed")
def diag_embed(node: Call, x: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    columns: Any = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(max(offset, 0), max(-offset, 0))])
    is_diagonal = diagonal_numbers(node.builder, *columns.shape[-1:] * 2) == offset
    return np.moveaxis(np.where(is_diagonal, columns[..., None, :], False), (-2, -1), (dim1, dim2))


@translates("meshgrid")
def meshgrid(node: Call, lines: list[Tensor]) -> list[Any]:
    return list(np.meshgrid(*lines, indexing="ij"))


@translates("one_hot")
def one_hot(node: Call, x: Value, classes: Dim) -> Value:
    node.ctx.require(dims.ge(classes, 1), "the number of classes must be positive")
    return node.cast(_against_positions(node, "eq", x, classes), FLOAT32)


@translates("sequence_mask")
def sequence_mask(node: Call, lengths: Value, max_len: Dim, *, out_dtype: DType) -> Value:
    if node.ctx.proves(dims.lt(max_len, 0)):
        longest = node.emit("max", lengths, axes=range(lengths.rank), allow_empty=True)
        max_len = dims.maximum(node.size(node.whole(longest), "the longest length"), 0)
    return node.cast(_against_positions(node, "gt", lengths, max_len), out_dtype)


def _against_positions(node: Call, comparison: str, x: Value, count: Dim) -> Value:
    column = idioms.unsqueeze(node.builder, node.cast(x, INT64), [-1])
    return node.emit(comparison, column, idioms.arange(node.builder, 0, count))
