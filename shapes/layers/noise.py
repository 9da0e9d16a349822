"""Random tensors that are functions of a seed and an offset."""

from typing import Any

import numpy as np

from .. import randoms
from ..dtypes import FLOAT32, FLOATS, INT64, INTEGERS
from ..from_numpy import Tensor
from ..from_numpy.creation import full
from ..from_numpy.promotion import computable
from ..from_numpy.selection import where
from .precision import narrow, widen


def random_uniform(seed: Tensor, offset: Tensor, shape: Any, dtype: Any) -> Tensor:
    return _drawn(randoms.uniform, seed, offset, shape, dtype)


def random_normal(seed: Tensor, offset: Tensor, shape: Any, dtype: Any) -> Tensor:
    return _drawn(randoms.normal, seed, offset, shape, dtype)


def dropout(x: Tensor, seed: Tensor, offset: Tensor, p: float) -> Tensor:
    if not 0 <= p <= 1:
        raise x.builder.context.error(f"p must be from 0 to 1, got {p}")
    kept = random_uniform(seed, offset, x.shape, FLOAT32) >= p
    return narrow(where(kept, widen(x) * (1 / (1 - p) if p < 1 else 0), 0), x.dtype)


def _drawn(draw: Any, seed: Tensor, offset: Tensor, shape: Any, dtype: Any) -> Tensor:
    builder = seed.builder
    for name, x in ("seed", seed), ("offset", offset):
        if x.ndim or x.dtype not in INTEGERS:
            raise builder.context.error(f"the {name} must be one integer of 64 bits, got {x.value.type}")
    if np.dtype(dtype) not in FLOATS:
        raise builder.context.error(f"dtype must be a float type, got {np.dtype(dtype)}")
    key = randoms.Key(seed.astype(INT64).value, offset.astype(INT64).value)
    return Tensor(builder, draw(builder, full(builder, shape, False).value.shape, computable(dtype), key))
