"""Random tensors. An element is a function of a key and its place, so they fuse as any elementwise op does.

Every device gives the same bits for the same key.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import ml_dtypes

from . import dims, idioms
from .builder import GraphBuilder
from .dims import DimLike
from .dtypes import FLOAT64, INT64, UINT64, DType, widened
from .graph import Value

_OTHER_SEED = 0x2545F4914F6CDD1D
"""Added to the seed for each further word that an element needs, so that words stay in step with places."""


class Key(NamedTuple):
    """Two int64 scalars. Each pair has a stream of its own."""

    seed: Value
    offset: Value


Source = Key | int | None
"""A number, or None, stands for a key that is new at each call, from a sequence that starts at that seed."""


def uniform(builder: GraphBuilder, shape: Sequence[DimLike], dtype: DType, source: Source) -> Value:
    """From 0 to 1, which is left out."""
    return _uniform(builder, _key(builder, source), shape, dtype, 0)


def normal(builder: GraphBuilder, shape: Sequence[DimLike], dtype: DType, source: Source) -> Value:
    """With mean 0 and deviation 1, by the Box-Muller transform."""
    key = _key(builder, source)
    first, second = (_uniform(builder, key, shape, widened(dtype), word) for word in (0, 2))
    logarithm = builder.add("log", builder.add("sub", builder.constant(1, first.dtype), first))
    radius = builder.add("sqrt", _with(builder, "mul", logarithm, -2))
    angle = _with(builder, "mul", second, math.tau)
    return idioms.cast(builder, builder.add("mul", radius, builder.add("cos", angle)), dtype)


def exponential(builder: GraphBuilder, shape: Sequence[DimLike], dtype: DType, source: Source) -> Value:
    """With mean 1, in float32 or float64. Never 0 or infinite, so that a weight of 0 loses every race."""
    unit = _with(builder, "maximum", uniform(builder, shape, dtype, source), 2.0**-60)
    return builder.add("neg", builder.add("log", unit))


def integers(
    builder: GraphBuilder, shape: Sequence[DimLike], low: Value, high: Value, source: Source
) -> Value:
    """From `low` to `high`, which is left out. All are int64."""
    span = idioms.cast(builder, builder.add("sub", high, low), UINT64)
    drawn = builder.add("mod", _two_words(builder, _key(builder, source), shape, 0), span)
    return builder.add("add", idioms.cast(builder, drawn, INT64), low)


def _key(builder: GraphBuilder, source: Source) -> Key:
    if isinstance(source, Key):
        return source
    return Key(idioms.cast(builder, builder.add("draw_key", seed=source), INT64), builder.constant(0, INT64))


def _uniform(builder: GraphBuilder, key: Key, shape: Sequence[DimLike], dtype: DType, word: int) -> Value:
    """With only as many digits as `dtype` has, since more could round up to 1."""
    bits = (_two_words if dtype == FLOAT64 else _word)(builder, key, shape, word)
    digits = ml_dtypes.finfo(dtype).nmant + 1
    top = _with(builder, "shift_right", bits, 8 * bits.dtype.itemsize - digits)
    wide = idioms.cast(builder, top, widened(dtype))
    return idioms.cast(builder, _with(builder, "mul", wide, 2.0**-digits), dtype)


def _two_words(builder: GraphBuilder, key: Key, shape: Sequence[DimLike], word: int) -> Value:
    high, low = (idioms.cast(builder, _word(builder, key, shape, word + k), UINT64) for k in (0, 1))
    return builder.add("or", _with(builder, "shift_left", high, 32), low)


def _word(builder: GraphBuilder, key: Key, shape: Sequence[DimLike], word: int) -> Value:
    places = builder.add("reshape", builder.add("iota", size=dims.mul(*shape), dtype=INT64), shape=shape)
    seed = _with(builder, "add", key.seed, word * _OTHER_SEED) if word else key.seed
    return builder.add("philox", seed, key.offset, places)


def _with(builder: GraphBuilder, op: str, x: Value, number: float) -> Value:
    return builder.add(op, x, builder.constant(number, x.dtype))
