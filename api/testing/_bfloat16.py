"""An array whose results stay in bfloat16.

NumPy has no rules of promotion for that type, and answers a product in float32. All that follows would then
lack the roundings that a reference in the precision of its arguments must have.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from dimfuse._jit.nesting import flatten
from dimfuse.shapes.dtypes import BFLOAT16, FLOATS, Array


def copy_keeping_type(x: Array) -> Array:
    return np.array(x).view(_StaysBfloat16) if x.dtype == BFLOAT16 else np.array(x)


class _StaysBfloat16(np.ndarray):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _rounded(getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _rounded(function, inputs, options)


def _rounded(function: Callable[..., Any], inputs: Any, options: Any) -> Any:
    arrays: list[Any] = []
    nest = flatten((inputs, options), lambda x: isinstance(x, np.ndarray | np.generic), arrays)
    inputs, options = nest.fill(x.view(np.ndarray) if isinstance(x, _StaysBfloat16) else x for x in arrays)
    result = function(*inputs, **options)
    if not isinstance(result, np.ndarray) or result.dtype not in FLOATS:
        return result
    is_narrow = {x.dtype for x in arrays} & FLOATS == {BFLOAT16} and options.get("dtype") is None
    return (result.astype(BFLOAT16, copy=False) if is_narrow else result).view(_StaysBfloat16)
