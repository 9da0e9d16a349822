"""The shape rule that all elementwise ops share. Each op adds what it knows about values."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from .. import contents, dims, progressions
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import INTEGERS, DType
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import Shape, Steps, TensorType

Bounds: TypeAlias = tuple[Dim, Dim]
Formula: TypeAlias = Callable[..., Dim | None]
"""``(ctx, *elements)``: one element of the result, for integers or bools. None if unknown."""
BoundsRule: TypeAlias = Callable[..., Bounds | None]
"""``(ctx, *ranges)``: the result's bounds, given that every pairing of the operands' elements occurs."""


class Range(NamedTuple):
    """The bounds of an operand."""

    low: Dim
    high: Dim
    consecutive: bool  # Every integer between them occurs too.


def define(
    name: str,
    function: Callable[..., Any],
    accepts: Collection[DType],
    *,
    arity: int,
    returns: DType | Callable[[DType], DType] | None = None,
    formula: Formula | None = None,
    bounds: BoundsRule | None = None,
    affine: bool = False,
) -> None:
    """Register an op on operands of one type: ``[B, 1], [N] -> [B, N]``.

    `affine` says that `formula` is of degree one in the operands that vary, wherever `bounds` answers.
    """

    @infer_symbolic_shape(name, elementwise=True)
    def rule(ctx: ShapeContext, *operands: TensorType) -> TensorType:
        if len(operands) != arity:
            raise ctx.error(f"{name} takes {arity} operands, got {len(operands)}")
        dtype = ctx.common_dtype(*operands, among=accepts)
        if returns is not None:
            dtype = returns(dtype) if callable(returns) else returns
        return result_of(ctx, operands, dtype, formula, bounds, affine=affine)

    evaluation(name)(function)


def result_of(
    ctx: ShapeContext,
    operands: Sequence[TensorType],
    dtype: DType,
    formula: Formula | None = None,
    bounds: BoundsRule | None = None,
    *,
    affine: bool = False,
) -> TensorType:
    result = TensorType(dtype, ctx.broadcast(*(x.shape for x in operands)))
    if formula is not None:
        elements = contents.combine(ctx, lambda *column: formula(ctx, *column), operands, result)
        result = replace(result, contents=elements)
    known = [Range(*x.bounds, progressions.is_consecutive(x)) for x in operands if x.bounds is not None]
    if bounds is not None and dtype in INTEGERS and len(known) == len(operands) and _independent(operands):
        limits = bounds(ctx, *known)
        if limits is not None and all(contents.fits(ctx, limit, dtype) for limit in limits):
            result = replace(result, bounds=limits)
            if affine and formula is not None and limits[0] != limits[1]:
                lows = [x.low for x in known]
                result = replace(result, steps=_steps(ctx, formula, operands, lows, result.shape))
    return result


def _steps(
    ctx: ShapeContext, formula: Formula, operands: Sequence[TensorType], point: Sequence[Dim], shape: Shape
) -> Steps | None:
    """How an affine `formula` changes along each axis, which is the same at any `point`."""
    spread = [steps for x in operands if (steps := progressions.broadcast(ctx, x, shape)) is not None]
    if len(spread) < len(operands):
        return None
    here = formula(ctx, *point)
    moved = (formula(ctx, *map(dims.add, point, column)) for column in zip(*spread, strict=True))
    return tuple(dims.sub(there, here) for there in moved)


def _independent(operands: Sequence[TensorType]) -> bool:
    """Whether every element of one operand meets every element of the others: no two vary along one axis."""
    varying = [
        axis - x.rank
        for x in operands
        if x.bounds is None or x.bounds[0] != x.bounds[1]
        for axis, dim in enumerate(x.shape)
        if dim != 1
    ]
    return len(varying) == len(set(varying))
