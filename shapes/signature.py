"""The arguments of one call, reduced to what decides how it runs."""

from typing import NamedTuple

from .dtypes import DType

ALIGNMENT = 16
"""The widest access in bytes. Addresses matter only modulo this."""


class Argument(NamedTuple):
    """An array, or a host scalar that kernels receive by value."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements; they may be zero or negative.
    misalignment: int = 0  # The address of the first element, modulo ALIGNMENT.
    by_value: bool = False  # A 0-d float64 or int64, in no device buffer.
    integer: int | None = None  # The value of an int64 passed by value, since it may be used as a size.

    @staticmethod
    def contiguous(dtype: DType, shape: tuple[int, ...]) -> "Argument":
        strides, stride = [], 1
        for size in reversed(shape):
            strides.append(stride)
            stride *= max(size, 1)
        return Argument(dtype, shape, tuple(reversed(strides)))
