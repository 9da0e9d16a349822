"""The contents that an op's own rule does not give: results of constants, and floats made from sizes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import contents, dims, reals
from .context import ShapeContext
from .dims import Condition, Dim
from .dtypes import BOOL, FLOATS, Array, DType
from .reals import Element
from .registry import Op, map_dims
from .tensor import TensorType

_ARITHMETIC = {"add": reals.add, "sub": reals.sub, "mul": reals.mul, "div": reals.div}
_UNARY: dict[str, Callable[[Element], Element]] = {"neg": reals.neg, "floor": reals.floor, "ceil": reals.ceil}
_COMPARISONS: dict[str, Callable[[Dim, int], Condition]] = {
    "eq": dims.eq, "ne": dims.ne, "lt": dims.lt, "le": dims.le, "gt": dims.gt, "ge": dims.ge,
}  # fmt: skip


def folded(
    ctx: ShapeContext,
    op: Op,
    operands: Sequence[TensorType],
    attributes: Mapping[str, Any],
    result: TensorType,
) -> Array | None:
    known = [operand.contents for operand in operands if operand.contents is not None]
    if len(known) < len(operands) or op.name == "weight" or not op.evaluates:
        return None
    if (shape := contents.small_shape(result.shape)) is None:
        return None
    if (evaluated := _evaluated(op, operands, attributes)) is not None:
        return evaluated
    if ctx.example is not None:  # Traced programs compute their sizes in Python.
        return None
    with np.errstate(all="ignore"):
        if op.name == "from_dims" and result.dtype in FLOATS:
            elements = [reals.of_dim(dim, result.dtype) for dim in attributes["dims"]]
        elif op.elementwise and any(x.dtype in FLOATS for x in (*operands, result)):
            columns = zip(*(np.broadcast_to(array, shape).flat for array in known), strict=True)
            elements = [_element(ctx, op.name, column, result.dtype) for column in columns]
        else:
            return None
    if result.dtype not in FLOATS:
        return contents.stored(ctx, elements, shape, result.dtype)
    return None if any(element is None for element in elements) else contents.pack(elements, shape)


def _evaluated(op: Op, operands: Sequence[TensorType], attributes: Mapping[str, Any]) -> Array | None:
    """The contents of a result of constants, for any op: run it."""
    arrays = [array for array in map(contents.to_array, operands) if array is not None]
    attribute_dims: list[Dim] = []
    map_dims(attributes, attribute_dims.append)
    if len(arrays) < len(operands) or not all(dim.is_Integer for dim in attribute_dims):
        return None
    return contents.of_array(op.evaluate(*arrays, **map_dims(attributes, int)))


def _element(ctx: ShapeContext, op: str, operands: Sequence[Any], dtype: DType) -> Element | Dim:
    """One element of an elementwise op that takes or gives floats."""
    first, last = operands[0], operands[-1]
    if op in _ARITHMETIC:
        return _ARITHMETIC[op](first, last, dtype)
    if op in _UNARY:
        return _UNARY[op](first)
    if op in _COMPARISONS:
        gap = reals.difference(ctx, first, last)
        return None if gap is None else contents.flag(ctx, _COMPARISONS[op](gap, 0))
    match op:
        case "maximum" | "minimum":
            return reals.extremum(first, last, greatest=op == "maximum")
        case "where":
            return reals.select(ctx, contents.truth(first), operands[1], last)
        case "trunc":
            whole = reals.truncated(ctx, first)
            return None if whole is None else reals.of_dim(whole, dtype)
        case "cast" if not isinstance(first, reals.Real | float):
            return reals.of_dim(first, dtype)
        case "cast" if dtype in FLOATS:
            return reals.cast(first, dtype)
        case "cast":
            return reals.difference(ctx, first, 0.0) if dtype == BOOL else reals.truncated(ctx, first)
    return None
