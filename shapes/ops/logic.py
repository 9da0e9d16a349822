"""Comparisons, logical and bitwise ops, and selection."""

from collections.abc import Callable

import numpy as np

from .. import dims
from ..contents import flag, truth
from ..context import ShapeContext
from ..dims import Condition, Dim
from ..dtypes import BOOL, COMPUTABLE, INTEGERS, ORDERED, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .elementwise import define, result_of


def _comparison(name: str, function: np.ufunc, relation: Callable[[Dim, Dim], Condition]) -> None:
    accepts = COMPUTABLE if name in ("eq", "ne") else ORDERED
    define(
        name, function, accepts, arity=2, returns=BOOL, formula=lambda ctx, a, b: flag(ctx, relation(a, b))
    )


_comparison("eq", np.equal, dims.eq)
_comparison("ne", np.not_equal, dims.ne)
_comparison("lt", np.less, dims.lt)
_comparison("le", np.less_equal, dims.le)
_comparison("gt", np.greater, dims.gt)
_comparison("ge", np.greater_equal, dims.ge)


def _logical(name: str, function: np.ufunc, connective: Callable[..., Condition]) -> None:
    """Register an op that is logical on bool and bitwise on integers. Only the first has a formula."""

    @infer_symbolic_shape(name, elementwise=True)
    def rule(ctx: ShapeContext, *operands: TensorType) -> TensorType:
        if len(operands) != function.nin:
            raise ctx.error(f"{name} takes {function.nin} operands, got {len(operands)}")
        dtype = ctx.common_dtype(*operands, among=INTEGERS | {BOOL})
        return result_of(ctx, operands, dtype, formula if dtype == BOOL else None)

    def formula(ctx: ShapeContext, *elements: Dim) -> Dim:
        return flag(ctx, connective(*map(truth, elements)))

    evaluation(name)(function)


def _exactly_one(a: Condition, b: Condition) -> Condition:
    return dims.all_of(dims.any_of(a, b), dims.negate(dims.all_of(a, b)))


_logical("not", np.invert, dims.negate)
_logical("and", np.bitwise_and, dims.all_of)
_logical("or", np.bitwise_or, dims.any_of)
_logical("xor", np.bitwise_xor, _exactly_one)


@infer_symbolic_shape("where", elementwise=True)
def where(ctx: ShapeContext, condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    """`x` where the condition holds, else `y`; all three broadcast."""
    if condition.dtype != BOOL:
        raise ctx.error(f"the condition must be bool, got {condition}")
    dtype = ctx.common_dtype(x, y)
    return result_of(ctx, [condition, x, y], dtype, lambda _, test, a, b: ctx.select(truth(test), a, b))


@evaluation("where")
def _where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)
