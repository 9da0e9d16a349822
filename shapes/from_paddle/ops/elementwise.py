"""Arithmetic, comparisons, logic and casts."""

from functools import partial, reduce
from typing import Any

import numpy as np

from ... import contents, layers
from ...dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INTEGERS, DType
from ...from_numpy import Tensor
from ...graph import Value
from ..call import Call
from ..registry import translates
from .creation import constant

_OF_FLOATS = (
    "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "rsqrt", "erf", "sigmoid",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
)  # fmt: skip
_BINARY = {
    "add": "add", "subtract": "sub", "multiply": "mul", "elementwise_pow": "pow",
    "maximum": "maximum", "minimum": "minimum", "floor_divide": "floordiv", "remainder": "mod",
    "trunc_divide": "truncdiv", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
    "equal": "eq", "not_equal": "ne", "less_than": "lt", "less_equal": "le",
    "greater_than": "gt", "greater_equal": "ge",
}  # fmt: skip
_ON_BOOLS = {"add": "or", "mul": "and"}
_AS_IN_NUMPY = {
    "isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite, "fmax": np.fmax, "fmin": np.fmin,
    "logical_not": np.logical_not, "logical_and": np.logical_and,
    "logical_or": np.logical_or, "logical_xor": np.logical_xor, "bitwise_not": np.invert,
    "abs": np.absolute, "sign": np.sign, "square": np.square,
}  # fmt: skip


def inexact(node: Call, x: Value) -> Value:
    """Paddle's functions of floats take integers as float32."""
    return node.cast(x, FLOAT32) if x.dtype.kind in "biu" else x


def promoted(node: Call, x: Value, y: Value) -> tuple[Value, Value]:
    """Paddle's executor inserts these casts. A 0-d tensor yields to another of its kind."""
    if x.dtype == y.dtype:
        return x, y
    ranked = sorted((x, y), key=lambda z: _level(z.dtype))
    low, high = (z.dtype for z in ranked)
    if _level(low) == _level(high) and (x.rank == 0) != (y.rank == 0):
        dtype = x.dtype if x.rank else y.dtype
    elif low in FLOATS:
        dtype = np.result_type(*(FLOAT32 if z.itemsize == 2 else z for z in (low, high)))
    else:
        dtype = np.result_type(low, high) if high in INTEGERS else high
    return node.cast(x, dtype), node.cast(y, dtype)


def _level(dtype: DType) -> int:
    return 0 if dtype == BOOL else 1 if dtype in INTEGERS else 2 if dtype in FLOATS else 3


@translates(*_OF_FLOATS)
def of_float(node: Call, x: Value) -> Value:
    return node.emit(node.op, inexact(node, x))


@translates(*_AS_IN_NUMPY)
def as_in_numpy(node: Call, *operands: Tensor) -> Any:
    function = _AS_IN_NUMPY[node.op]
    node.ctx.require_equal(len(operands), function.nin, what="the numbers of operands given and expected")
    return function(*operands)


@translates(*_BINARY)
def binary(node: Call, x: Value, y: Value) -> Value:
    (x, y), op = promoted(node, x, y), _BINARY[node.op]
    return node.emit(_ON_BOOLS.get(op, op) if x.dtype == BOOL else op, x, y)


@translates("divide")
def divide(node: Call, x: Value, y: Value) -> Value:
    x, y = promoted(node, x, y)
    return node.emit("truncdiv" if x.dtype in INTEGERS else "div", x, y)


@translates("atan2")
def atan2(node: Call, x: Value, y: Value) -> Value:
    return node.emit(
        "atan2", *(z if z.dtype in FLOATS else node.cast(z, FLOAT64) for z in promoted(node, x, y))
    )


@translates("bitwise_left_shift", "bitwise_right_shift")
def shift(node: Call, x: Value, count: Value, *, is_arithmetic: bool = True) -> Value:
    bits = x.dtype if is_arithmetic else np.dtype(f"u{x.dtype.itemsize}")
    op = "shift_left" if node.op == "bitwise_left_shift" else "shift_right"
    return node.cast(node.emit(op, node.cast(x, bits), node.cast(count, bits)), x.dtype)


@translates("floor", "ceil", "trunc", "rint")
def to_whole(node: Call, x: Value) -> Value:
    return x if x.dtype in INTEGERS else node.emit("round" if node.op == "rint" else node.op, x)


@translates("round")
def round_(node: Call, x: Tensor, *, decimals: int = 0) -> Tensor:
    return x if x.dtype in INTEGERS else x.round(decimals)


@translates("reciprocal")
def reciprocal(node: Call, x: Value) -> Value:
    return node.emit("div", 1, inexact(node, x))


@translates("pow")
def power(node: Call, x: Value, *, y: Any = 1) -> Value:
    return node.emit("pow", x, constant(node, y, x.dtype))


@translates("scale")
def scale(node: Call, x: Value, scale: Value, *, bias: Any = 0, bias_after_scale: bool = True) -> Value:
    """All arithmetic with a Python number is this op. On integers, both numbers are truncated first."""
    result = node.widen(x)
    steps = [("mul", node.cast(node.scalar(scale, "the scale"), result.dtype), 1)]
    steps.insert(bias_after_scale, ("add", constant(node, bias, result.dtype), 0))
    for op, operand, neutral in steps:
        if contents.to_array(operand.type) != neutral:
            result = node.emit(op, result, operand)
    return node.narrow(result, x.dtype)


@translates("increment")
def increment(node: Call, x: Value, *, value: float = 1) -> Value:
    return node.emit("add", x, constant(node, value, x.dtype))


@translates("add_n")
def add_n(node: Call, terms: list[Value]) -> Value:
    for term in terms:
        node.require_shape(term, "a term", terms[0].shape)
    return reduce(partial(node.emit, "add"), terms[1:], terms[0])


@translates("cast")
def cast(node: Call, x: Value, *, dtype: DType) -> Value:
    return node.cast(x, dtype)


@translates("clip")
def clip(node: Call, x: Value, low: Value, high: Value) -> Value | Tensor:
    limits = (_limit(node, node.scalar(limit, "a limit"), x.dtype) for limit in (low, high))
    if x.dtype in INTEGERS:  # In this form, formulas of sizes pass through.
        return node.onnx("Clip", x, *limits)[0]
    return layers.clip(node.tensor(x), *map(node.tensor, limits))


def _limit(node: Call, limit: Value, dtype: DType) -> Value:
    """One that was left out is saved as a float, which may lie just beyond the integers of `dtype`."""
    known = contents.to_array(limit.type)
    if known is None or dtype not in INTEGERS:
        return node.cast(limit, dtype)
    return node.builder.constant(int(min(max(known.item(), np.iinfo(dtype).min), np.iinfo(dtype).max)), dtype)


@translates("where")
def where(node: Call, condition: Value, x: Value, y: Value) -> Value:
    return node.emit("where", condition, *promoted(node, x, y))


@translates("masked_fill")
def masked_fill(node: Call, x: Value, mask: Value, value: Value) -> Value:
    return node.emit("where", mask, node.cast(value, x.dtype), x)


@translates("lerp")
def lerp(node: Call, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    return x + weight * (y - x)


@translates("heaviside")
def heaviside(node: Call, x: Tensor, y: Tensor) -> Tensor:
    return (x == 0).apply("where", y, (x > 0).astype(x.dtype))


@translates("logit")
def logit(node: Call, x: Value, *, eps: float = 1e-6) -> Value:
    wide = node.tensor(node.widen(x))
    inside = wide.clip(eps, 1 - eps) if eps else wide
    return node.narrow((inside / (1 - inside)).apply("log").value, x.dtype)


@translates("isclose", "allclose")
def isclose(node: Call, x: Tensor, y: Tensor, rtol: float, atol: float, *, equal_nan: bool = False) -> Any:
    close = np.isclose(x, y, rtol, atol, equal_nan)
    return close if node.op == "isclose" else close.all()
