"""The arguments of one call, reduced to what decides how it runs."""

import math
from typing import NamedTuple

from .dtypes import FLOAT64, FLOATS, INT64, DType
from .placements import Sharding

ALIGNMENT = 16
"""The widest access in bytes. Addresses matter only modulo this."""


class Argument(NamedTuple):
    """An array, or a host scalar that kernels receive by value."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements; they may be zero or negative.
    misalignment: int = 0  # The address of the first element, modulo ALIGNMENT.
    by_value: bool = False  # A 0-d value from the host, in no device buffer.
    integer: int | None = None  # The value of a Python int, since it may be used as a size.
    weak: bool = False  # A Python number, which yields its type to an array's. A NumPy scalar does not.
    sharding: Sharding | None = None  # Of an array on a mesh. The rest describes the whole of it.

    @property
    def passed_as(self) -> DType:
        """The type that kernels receive. A value travels in eight bytes, which hold any other exactly."""
        if not self.by_value:
            return self.dtype
        return FLOAT64 if self.dtype in FLOATS else INT64

    @property
    def nbytes(self) -> int:
        """Of its elements, however they lie."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether it is row-major, without gaps."""
        steps = zip(
            self.shape, self.strides, Argument.contiguous(self.dtype, self.shape).strides, strict=True
        )
        return all(size == 1 or ours == dense for size, ours, dense in steps)

    @staticmethod
    def contiguous(dtype: DType, shape: tuple[int, ...]) -> "Argument":
        strides, stride = [], 1
        for size in reversed(shape):
            strides.append(stride)
            stride *= max(size, 1)
        return Argument(dtype, shape, tuple(reversed(strides)))
