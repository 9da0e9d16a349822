"""Complex numbers, and their parts."""

from typing import Any

import numpy as np

from ...from_numpy import Tensor
from ...graph import Value
from ..call import Call
from ..registry import translates

_PARTS = {"real": np.real, "imag": np.imag, "conj": np.conj, "angle": np.angle}


@translates("complex")
def complex_(node: Call, real: Value, imaginary: Value) -> Value:
    return node.emit("complex", real, imaginary)


@translates(*_PARTS)
def part(node: Call, z: Tensor) -> Any:
    function: Any = _PARTS[node.op]
    return function(z)


@translates("as_real")
def as_real(node: Call, z: Tensor) -> Any:
    return np.stack([np.real(z), np.imag(z)], -1)


@translates("as_complex")
def as_complex(node: Call, pairs: Tensor) -> Tensor:
    node.ctx.require_equal(pairs.value.shape[-1], 2, what="the last axis and 2")
    return pairs[..., 0].apply("complex", pairs[..., 1])
