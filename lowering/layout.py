"""The pattern of an argument's strides. Each pattern is lowered once, whatever the numbers are."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from sympy import Symbol

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.signature import Argument
from ..shapes.tensor import Shape
from .case import Case
from .indexing import dense_strides


class Stride(Enum):
    DENSE = "follows the previous axis without a gap"
    FREE = "is passed with each call"


class Layout(NamedTuple):
    by_value: bool
    axes: tuple[tuple[int, Stride], ...] | None
    """The axes that move, from the innermost out; the others have stride 0. None is row-major."""
    is_aligned_vector: bool
    """cuBLAS takes no other as a bias."""


def layout_of(argument: Argument) -> Layout:
    shape, strides = argument.shape, argument.strides
    long = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1]
    moving = sorted((axis for axis in long if strides[axis]), key=lambda axis: abs(strides[axis]))
    axes, dense = [], 1
    for axis in moving:
        axes.append((axis, Stride.DENSE if strides[axis] == dense else Stride.FREE))
        dense = strides[axis] * shape[axis]
    row_major = 0 in shape or axes == [(axis, Stride.DENSE) for axis in long]
    is_aligned_vector = len(shape) == 1 and not argument.misalignment
    return Layout(argument.by_value, None if row_major else tuple(axes), is_aligned_vector)


def input_strides(
    shapes: Sequence[Shape], arguments: Sequence[Argument], case: Case
) -> tuple[list[tuple[Dim, ...]], dict[Symbol, tuple[int, int]]]:
    """A formula for each stride of each input, and the argument and axis of each symbol made for one."""
    found, free = [], {}
    for position, (shape, argument) in enumerate(zip(shapes, arguments, strict=True)):
        axes = layout_of(argument).axes
        if axes is None:
            found.append(dense_strides(shape))
            continue
        strides, dense = [dims.ZERO] * len(shape), dims.ONE
        for axis, kind in axes:
            strides[axis] = dense
            if kind is Stride.FREE:
                strides[axis] = symbol = case.fresh("stride", signed=True)
                case.declare(symbol, argument.strides[axis], typical=2 * max(case.typical(dense), 1))
                free[symbol] = position, axis
            dense = dims.mul(strides[axis], shape[axis])
        found.append(tuple(strides))
    return found, free
