"""Which updates of a scatter can address the same element, as far as the formulas of its indices tell."""

from collections.abc import Sequence

import numpy as np

from ...shapes import dims
from ...shapes.dims import Dim
from ..formula import Workspace
from ..ir import Apply, Axis, Constant, Expr, Load, Position
from .sort import distinct_run


def separating_axes(
    space: Workspace, indices: Sequence[Expr], bounds: Sequence[Dim], wrap: bool
) -> set[Axis]:
    """Axes of the updates such that two which differ on one of them cannot collide."""
    found: set[Axis] = set()
    while True:
        before = len(found)
        for index, bound in zip(indices, bounds, strict=True):
            if len(open_axes := index.axes - found) == 1:
                (axis,) = open_axes
                if _is_from_one_order(space, index, axis) or _is_progression(space, index, axis, bound, wrap):
                    found.add(axis)
        if len(found) == before:
            return found


def _is_from_one_order(space: Workspace, index: Expr, axis: Axis) -> bool:
    """Whether moving along `axis` reads other places of the same row of an `argsort`."""
    if not isinstance(index, Load) or (run := distinct_run(space, index.buffer)) is None:
        return False
    row = space.indexing.divide(index.offset, run)
    return bool(_step(space, Position.of(index.offset), axis)) and axis not in row.axes


def _is_progression(space: Workspace, index: Expr, axis: Axis, bound: Dim, wrap: bool) -> bool:
    step = abs(_step(space, index, axis))
    if not (step and wrap) or (isinstance(index, Position) and space.indexing.within(index.index, bound)):
        return bool(step)
    # Counted from the end, a negative index meets the one that is `bound` greater.
    return space.case.decide(dims.le(dims.mul(axis.size, step), bound))


def _step(space: Workspace, index: Expr, axis: Axis) -> int:
    """How much `index` grows with each step along `axis`; 0 unless that is always the same."""
    if index.dtype.itemsize < 4:  # It may well wrap around.
        return 0
    match index:
        case Position(index=position):
            others = (variable for variable, _ in position.terms if variable is not axis)
            step = position.coefficient(axis)
            return int(step) if step.is_Integer and not any(axis in other.axes for other in others) else 0
        case Load(buffer=buffer, offset=offset) if (
            buffer in space.memory.constants and len(offset.terms) == 1
        ):
            numbers = offset.constant, offset.coefficient(axis), axis.size
            if offset.is_affine and all(number.is_Integer for number in numbers):
                start, stride, size = map(int, numbers)
                steps = np.diff(space.memory.constants[buffer].take(start + stride * np.arange(size)))
                return int(steps[0]) if np.all(steps == steps[0]) else 0
        case Apply(op="cast", operands=[operand]) if operand.dtype.kind in "iu":
            return _step(space, operand, axis)
        case Apply(op="add" | "sub" as op, operands=[left, right]):
            if axis not in right.axes:
                return _step(space, left, axis)
            if axis not in left.axes:
                return _step(space, right, axis) * (1 if op == "add" else -1)
        case Apply(op="mul", operands=[left, Constant() as factor] | [Constant() as factor, left]):
            return _step(space, left, axis) * int(factor.value) if abs(factor.value) < 2**16 else 0
    return 0
