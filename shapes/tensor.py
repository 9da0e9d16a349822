"""What is known about a tensor before any input is seen."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from . import dims
from .dims import Dim
from .dtypes import Array, DType

Shape = tuple[Dim, ...]
Steps = tuple[Dim, ...]


def shape_text(shape: Shape) -> str:
    return f"[{', '.join(map(dims.to_text, shape))}]"


@dataclass(frozen=True, slots=True)
class TensorType:
    """An element type and a formula for each dim; for some tensors, facts about the values too."""

    dtype: DType
    shape: Shape
    contents: Array | None = field(default=None, compare=False)
    """Every element of a small tensor of fixed shape, as an object array: exporters compute sizes in these.

    Integers are dims, bools are dims that are 0 or 1, and floats are Python floats or `reals.Real`.
    """
    bounds: tuple[Dim, Dim] | None = field(default=None, compare=False)
    """The least and the greatest element of an integer tensor. Both occur in it, unless it is empty."""
    steps: Steps | None = field(default=None, compare=False)
    """For a tensor with bounds: the difference between neighbours on each axis, if all are the same."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return dims.mul(*self.shape)

    def with_shape(self, shape: Shape) -> "TensorType":
        """A tensor of the same element type, about whose values nothing is known."""
        return TensorType(self.dtype, shape)

    def with_dim(self, axis: int, dim: Dim) -> "TensorType":
        shape = list(self.shape)
        shape[axis] = dim
        return self.with_shape(tuple(shape))

    def with_dtype(self, dtype: DTypeLike) -> "TensorType":
        return TensorType(np.dtype(dtype), self.shape)

    def __str__(self) -> str:
        return np.dtype(self.dtype).name + shape_text(self.shape)
