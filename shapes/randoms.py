"""Random tensors. An element is a hash of a key and its place, so they fuse as any elementwise op does.

The hash is SplitMix64, whose state is a counter. Every device gives the same bits for the same key.
"""

import math
from collections.abc import Sequence

from . import dims, idioms
from .builder import GraphBuilder
from .dims import DimLike
from .dtypes import FLOAT32, FLOAT64, UINT64, DType
from .graph import Value

_INCREMENT = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31
_DIGITS = {FLOAT32: 24, FLOAT64: 53}


def uniform(builder: GraphBuilder, shape: Sequence[DimLike], dtype: DType, seed: int | None) -> Value:
    """From 0 to 1, which is left out. `dtype` is float32 or float64."""
    return _uniform(builder, builder.add("draw_key", seed=seed), shape, dtype, 0)


def normal(builder: GraphBuilder, shape: Sequence[DimLike], dtype: DType, seed: int | None) -> Value:
    """With mean 0 and deviation 1, by the Box-Muller transform."""
    key = builder.add("draw_key", seed=seed)
    first, second = (_uniform(builder, key, shape, dtype, lane) for lane in (0, 1))
    logarithm = builder.add("log1p", builder.add("neg", first))
    radius = builder.add("sqrt", _with(builder, "mul", logarithm, -2))
    return builder.add("mul", radius, builder.add("cos", _with(builder, "mul", second, math.tau)))


def _uniform(builder: GraphBuilder, key: Value, shape: Sequence[DimLike], dtype: DType, lane: int) -> Value:
    """Each place has two counters, of which `lane` picks one."""
    places = builder.add("reshape", builder.add("iota", size=dims.mul(*shape), dtype=UINT64), shape=shape)
    start = _with(builder, "add", key, lane * _INCREMENT)
    bits = builder.add("add", _with(builder, "mul", places, 2 * _INCREMENT % 2**64), start)
    for shift, factor in _ROUNDS:
        bits = _with(builder, "mul", _folded(builder, bits, shift), factor)
    top = _with(builder, "shift_right", _folded(builder, bits, _LAST_SHIFT), 64 - _DIGITS[dtype])
    return _with(builder, "mul", idioms.cast(builder, top, dtype), 2.0 ** -_DIGITS[dtype])


def _folded(builder: GraphBuilder, bits: Value, shift: int) -> Value:
    return builder.add("xor", bits, _with(builder, "shift_right", bits, shift))


def _with(builder: GraphBuilder, op: str, x: Value, number: float) -> Value:
    return builder.add(op, x, builder.constant(number, x.dtype))
