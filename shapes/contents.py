"""The elements of small tensors, as formulas: see `TensorType.contents`."""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any

import numpy as np

from . import dims
from .context import ShapeContext
from .dims import Condition, Dim
from .dtypes import BOOL, FLOATS, INT32, INT64, INTEGERS, ORDERED, Array, DType
from .tensor import Shape, TensorType

MAX_ELEMENTS = 64
"""Enough for any shape, and for the pads of any shape."""


def small_shape(shape: Shape) -> tuple[int, ...] | None:
    """`shape` in integers, if a tensor of that shape can have contents."""
    if not all(dim.is_Integer for dim in shape):
        return None
    sizes = tuple(map(int, shape))
    return sizes if prod(max(size, 1) for size in sizes) <= MAX_ELEMENTS else None


def pack(elements: Iterable[Any], shape: Sequence[int]) -> Array:
    return np.fromiter(elements, dtype=object).reshape(shape)


def of_array(array: Array) -> Array | None:
    """The contents of a constant."""
    if array.size > MAX_ELEMENTS or array.dtype not in ORDERED:
        return None
    if array.dtype in FLOATS:
        return pack(map(float, array.flat), array.shape)
    return pack((dims.as_dim(int(element)) for element in array.flat), array.shape)


def to_array(tensor: TensorType) -> Array | None:
    """The value of a tensor whose contents depend on no size."""
    if tensor.contents is None:
        return None
    if tensor.dtype in FLOATS:
        if not all(isinstance(element, float) for element in tensor.contents.flat):
            return None
        return tensor.contents.astype(np.float64).astype(tensor.dtype)
    if not all(element.is_Integer for element in tensor.contents.flat):
        return None
    return np.array(list(map(int, tensor.contents.flat)), tensor.dtype).reshape(tensor.contents.shape)


def combine(
    ctx: ShapeContext, formula: Callable[..., Dim | None], operands: Sequence[TensorType], result: TensorType
) -> Array | None:
    """The contents of an elementwise op on integers and bools. `formula` may answer None, for unknown."""
    shape = small_shape(result.shape)
    known = [x.contents for x in operands if x.contents is not None and x.dtype not in FLOATS]
    if shape is None or len(known) < len(operands) or result.dtype in FLOATS:
        return None
    columns = zip(*(np.broadcast_to(array, shape).flat for array in known), strict=True)
    return stored(ctx, [formula(*column) for column in columns], shape, result.dtype)


def stored(
    ctx: ShapeContext, elements: Iterable[Dim | None], shape: Sequence[int], dtype: DType
) -> Array | None:
    """Whole numbers as a tensor of `dtype` holds them, if that is known for each."""
    held = [None if element is None else _held(ctx, element, dtype) for element in elements]
    return None if any(element is None for element in held) else pack(held, shape)


def _held(ctx: ShapeContext, element: Dim, dtype: DType) -> Dim | None:
    if dtype == BOOL:
        return flag(ctx, truth(element))
    if dtype not in INTEGERS:
        return None
    if element.is_Integer:
        limits = np.iinfo(dtype)
        return dims.as_dim((int(element) - limits.min) % 2**limits.bits + limits.min)
    if fits(ctx, element, dtype):
        return element
    if dtype == INT32 and ctx.example is None:  # Some exporters compute every size in int32.
        for limit in (dims.ge(element, -(2**31)), dims.lt(element, 2**31)):
            ctx.assume(limit, "a size that is held in int32 fits it")
        return element
    return None


def fits(ctx: ShapeContext, dim: Dim, dtype: DType) -> bool:
    """Whether `dim` is in the range of an integer type."""
    if dtype == INT64 and not dim.is_Integer:
        # Sizes are far from the limits of int64, unless one of those limits went into the formula.
        return all(abs(number) < 2**60 for number in dim.atoms() if number.is_Integer)
    limits = np.iinfo(dtype)
    return ctx.proves(dims.ge(dim, int(limits.min))) and ctx.proves(dims.le(dim, int(limits.max)))


def flag(ctx: ShapeContext, condition: Condition) -> Dim:
    """A condition as an element of a bool tensor."""
    return ctx.select(condition, 1, 0)


def truth(element: Dim) -> Condition:
    """That an element is not 0."""
    if isinstance(element, dims.Select) and element.args[1:] in ((1, 0), (0, 1)):
        condition: Condition = element.args[0]
        return condition if element.args[1] == 1 else dims.negate(condition)
    return dims.ne(element, 0)
