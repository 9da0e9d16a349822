"""What each line of a program gives in float64, and how far rounding may move that."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from dimfuse import ops
from dimfuse._agreement import in_float64
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS, Array

_FLOAT_NAMES = {"f16": FLOAT16, "bf16": BFLOAT16, "f32": FLOAT32, "f64": FLOAT64}
_LARGEST = 1e4  # Far from the end of float16.
_MOST_AXES = 6
_INNER_MEAN = re.compile(r"(?<=- )v\d+\.mean\(.*?keepdims=True\)")
_REFUSALS = ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError, MemoryError


class Line(NamedTuple):
    name: str
    expression: str
    rounds: bool  # Whether it may round even where its operands and its result are exact.

    @property
    def operands(self) -> list[str]:
        return sorted(set(re.findall(r"\bv\d+\b", self.expression)))


class Value(NamedTuple):
    name: str
    arrays: list[Array]
    """For each call, with floats in float64."""
    epsilon: float
    """Of the coarsest type that it has passed through."""
    exact: bool
    """Whether no rounding can have changed it. Only such values may be compared or truncated."""


def extent(shape: Sequence[int]) -> int:
    """What counts against a budget. An empty tensor may still give a large product, or a large sum."""
    return math.prod(max(size, 1) for size in shape)


def namespace(*, float64: bool) -> dict[str, Any]:
    """The names that programs use."""
    return {"np": np, "ops": ops, **(dict.fromkeys(_FLOAT_NAMES, FLOAT64) if float64 else _FLOAT_NAMES)}


def input_value(name: str, arrays: Sequence[Array]) -> Value:
    return Value(name, list(map(in_float64, arrays)), _epsilon(arrays[0].dtype), exact=True)


def value_of(line: Line, values: Mapping[str, Value]) -> Value | None:
    """None if NumPy refuses the line in some call, or if its result is too large to be judged."""
    operands = [values[name] for name in line.operands]
    calls = range(len(next(iter(values.values())).arrays))
    try:
        arrays = [_run(line, {x.name: x.arrays[call] for x in operands}) for call in calls]
    except _REFUSALS:
        return None
    if arrays[0].ndim > _MOST_AXES:
        return None
    if arrays[0].dtype not in FLOATS:
        return Value(line.name, arrays, 0, exact=True)
    may_be_infinite = "np.inf" in line.expression
    if any(((np.abs(x) > _LARGEST) & ~(np.isinf(x) & may_be_infinite)).any() for x in arrays):
        return None
    named = [dtype for name, dtype in _FLOAT_NAMES.items() if re.search(rf"\b{name}\b", line.expression)]
    epsilon = max([*(x.epsilon for x in operands), *map(_epsilon, [FLOAT64, *named])])
    coarsest = BFLOAT16 if epsilon > _epsilon(FLOAT32) else FLOAT32
    exact = (
        not line.rounds
        and all(x.exact for x in operands)
        and all(np.array_equal(x, np.round(x * 64).astype(coarsest).astype(float) / 64) for x in arrays)
    )
    return Value(line.name, arrays, epsilon, exact)


def rounded_run(lines: Sequence[Line], values: Mapping[str, Value], call: int, seed: int) -> dict[str, Array]:
    """A reference that is never lucky: it disturbs each inexact value whenever it is written or read."""
    random, found = np.random.default_rng(seed), {name: x.arrays[call] for name, x in values.items()}

    def disturbed(x: Array, value: Value) -> Array:
        if value.exact:
            return x
        scale = np.abs(np.nan_to_num(x, posinf=0, neginf=0)) + 0.25
        return np.asarray(x + value.epsilon * scale * random.choice([-3, -2, 2, 3], x.shape))

    for line in lines:
        if not (value := values[line.name]).exact:
            operands = {name: disturbed(found[name], values[name]) for name in line.operands}
            # A mean inside a line is rounded too. All elements share that error, so a sum multiplies it.
            inner = line._replace(expression=_INNER_MEAN.sub(r"rounded(\g<0>)", line.expression))
            result = _run(inner, {**operands, "rounded": partial(disturbed, value=value)})
            found[line.name] = disturbed(result, value)
    return found


def _run(line: Line, operands: Mapping[str, Any]) -> Array:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return np.asarray(eval(line.expression, {**namespace(float64=True), **operands}))


def _epsilon(dtype: DTypeLike) -> float:
    """Long sums lose a few bits more than one rounding does."""
    if (dtype := np.dtype(dtype)) not in FLOATS:
        return 0
    return float(ml_dtypes.finfo(dtype).eps) * (1 if dtype.itemsize == 2 else 16)
