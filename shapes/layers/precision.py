"""Formulas of several steps compute half precision in float32."""

from typing import Any

from ..dtypes import FLOATS, DType, widened
from ..from_numpy import Tensor


def widen(x: Tensor) -> Any:
    x.builder.context.common_dtype(x.value.type, among=FLOATS)
    return x.astype(widened(x.dtype))


def narrow(x: Any, dtype: DType) -> Tensor:
    """The inverse of `widen`."""
    result: Tensor = x if x.dtype == dtype else x.apply("narrow", dtype=dtype)
    return result
