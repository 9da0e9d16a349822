"""The parts of complex numbers. A real array has them too."""

import math
from typing import Any

import numpy as np

from ..dtypes import COMPLEX
from .promotion import as_tensor, dtype_of
from .recording import implements
from .tensor import Tensor


@implements(np.real)
def real(val: Any) -> Tensor:
    x = as_tensor(val)
    return x.alias((x.apply("real") if x.dtype in COMPLEX else x).value)


@implements(np.imag)
def imag(val: Any) -> Any:
    x = as_tensor(val)
    return x.alias(x.apply("imag").value) if x.dtype in COMPLEX else np.zeros_like(x)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    x: Any = as_tensor(z)
    radians = x.apply("angle") if x.dtype in COMPLEX else np.arctan2(0, x)
    return radians * (180 / math.pi) if deg else radians


implements(np.iscomplexobj)(lambda x: dtype_of(x) in COMPLEX)
implements(np.isrealobj)(lambda x: dtype_of(x) not in COMPLEX)
