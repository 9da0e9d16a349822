"""ATen's ops that make a tensor from sizes and numbers."""

from typing import Any

import numpy as np

from ..dtypes import FLOAT64, INT64
from ..from_numpy import Tensor
from ..from_numpy.creation import positions
from ..from_numpy.scalars import is_size
from .call import Call, is_literal, translates


def _filled(call: Call, value: Any) -> Any:
    return np.broadcast_to(call.cast(value), call.shape)


translates("zeros zeros_like new_zeros zero")(lambda call, *shape: _filled(call, 0))
translates("ones ones_like new_ones")(lambda call, *shape: _filled(call, 1))
translates("empty.memory_format empty_like new_empty empty_strided new_empty_strided")(
    lambda call, *shape: _filled(call, 0)
)
translates("full full_like fill.Scalar fill.Tensor")(lambda call, shape, value: _filled(call, value))
translates("new_full")(lambda call, like, shape, value: _filled(call, value))
translates("scalar_tensor")(_filled)
translates("arange")(lambda call, end: positions(call.builder, call.shape[0]))


@translates("arange.start arange.start_step")
def arange(call: Call, start: Any, end: Any, step: Any = 1) -> Tensor:
    dtype = INT64 if call.dtype.kind in "iu" or (is_size(start) and is_size(step)) else FLOAT64
    counted = call.cast(positions(call.builder, call.shape[0]), dtype)
    counted = counted if is_literal(step, 1) else counted * call.cast(step, dtype)
    return counted if is_literal(start, 0) else counted + call.cast(start, dtype)


@translates("prims::iota")
def iota(call: Call, length: Any, *, start: Any, step: Any, requires_grad: bool) -> Tensor:
    return arange(call, start, None, step)
