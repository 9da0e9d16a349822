"""The element types that programs compute in."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)
STRING: DType = np.dtype(object)  # It only passes through inference.
LIST: DType = np.dtype(np.void)  # Of tensors: see `ops.lists`.

HALVES = frozenset({FLOAT16, BFLOAT16})
FLOATS = HALVES | {FLOAT32, FLOAT64}
INTEGERS: frozenset[DType] = frozenset(
    np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
)
BYTES = frozenset({INT8, UINT8})
NUMBERS = FLOATS | INTEGERS
ORDERED = NUMBERS | {BOOL}
COMPLEX = frozenset({COMPLEX64, COMPLEX128})
INEXACT = FLOATS | COMPLEX
SUMMABLE = NUMBERS | COMPLEX
COMPUTABLE = ORDERED | COMPLEX


def widened(dtype: DType) -> DType:
    """The type in which values of `dtype` are computed and accumulated."""
    return FLOAT32 if dtype in HALVES else dtype


def real_of(dtype: DType) -> DType:
    """The type of the parts of a complex type. Any other is its own."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    """The least complex type that holds an inexact one."""
    return COMPLEX128 if real_of(dtype) == FLOAT64 else COMPLEX64
