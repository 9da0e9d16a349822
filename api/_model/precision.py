"""The `dtype` of `compile`, and the arguments that it lets a model take in either precision."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from dimfuse._jit.function import jit
from dimfuse.runtime.device import Device
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Value

_CHOICES = {dtype.name: dtype for dtype in (FLOAT32, FLOAT16, BFLOAT16)}


def half_type(request: Any) -> DType | None:
    """None if the file's own types are to be used. `request` is a name, or a type of NumPy's or torch's."""
    name = "float32" if request is None else getattr(request, "__name__", None) or _name(request)
    if name not in _CHOICES:
        raise InputError(f"dtype must be 'float16', 'bfloat16' or 'float32', not {request!r}")
    return None if name == "float32" else _CHOICES[name]


class EitherPrecision:
    """Converts each argument that is float32 where the graph takes `half`, or the other way round."""

    def __init__(self, inputs: Sequence[Value], half: DType, device: str | Device | None) -> None:
        other = {FLOAT32: half, half: FLOAT32}
        self._floats = [(k, other[x.dtype].name, x.dtype) for k, x in enumerate(inputs) if x.dtype in other]
        self._convert = jit(lambda x, name: x.astype(_CHOICES[name]), device=device)
        self._name = cache(_name)

    def __call__(self, arrays: list[Any]) -> list[Any]:
        for position, unwanted, wanted in self._floats:
            x = arrays[position]
            if self._name(getattr(x, "dtype", None)) == unwanted:
                on_host = isinstance(x, np.ndarray | np.generic)
                arrays[position] = x.astype(wanted) if on_host else self._convert(x, wanted.name)
        return arrays


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")
