"""Arithmetic, comparisons, logic and casts."""

from functools import partial, reduce

from ... import dims, idioms
from ...dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT64, INTEGERS
from ...graph import Value
from ..call import Call
from ..registry import translates

_CORE_OPS = {
    "Neg": "neg", "Abs": "abs", "Sign": "sign", "Add": "add", "Sub": "sub", "Mul": "mul",
    "Exp": "exp", "Expm1": "expm1", "Log": "log", "Log1p": "log1p",
    "Sqrt": "sqrt", "Erf": "erf", "Sigmoid": "sigmoid",
    "Sin": "sin", "Cos": "cos", "Tan": "tan", "Asin": "asin", "Acos": "acos", "Atan": "atan",
    "Sinh": "sinh", "Cosh": "cosh", "Tanh": "tanh", "Asinh": "asinh", "Acosh": "acosh", "Atanh": "atanh",
    "Floor": "floor", "Ceil": "ceil", "Round": "round", "IsNaN": "isnan",
    "Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge",
    "Not": "not", "And": "and", "Or": "or", "Xor": "xor", "Where": "where",
    "BitwiseNot": "not", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
}  # fmt: skip
_FOLDS = {"Sum": "add", "Max": "maximum", "Min": "minimum"}


@translates(*_CORE_OPS)
def core_op(node: Call, *operands: Value) -> Value:
    if node.op == "Erf" and operands[0].dtype in INTEGERS:
        return node.cast(node.emit("erf", node.cast(operands[0], FLOAT64)), operands[0].dtype)
    return node.emit(_CORE_OPS[node.op], *operands)


@translates(*_FOLDS)
def fold(node: Call, *operands: Value) -> Value:
    return reduce(partial(node.emit, _FOLDS[node.op]), operands)


@translates("Mean")
def mean(node: Call, *operands: Value) -> Value:
    total = reduce(partial(node.emit, "add"), map(node.widen, operands))
    return node.narrow(node.emit("div", total, len(operands)), operands[0].dtype)


@translates("Div")
def div(node: Call, a: Value, b: Value) -> Value:
    _require_divisor(node, b)
    return node.emit("div" if a.dtype in FLOATS else "truncdiv", a, b)


@translates("Mod")
def mod(node: Call, a: Value, b: Value, *, fmod: int = 0) -> Value:
    _require_divisor(node, b)
    return node.emit("fmod" if fmod else "mod", a, b)


def _require_divisor(node: Call, divisor: Value) -> None:
    """onnxruntime refuses an integer divisor that holds a 0, even if the result is empty."""
    if divisor.dtype in INTEGERS:
        known = divisor.type.contents
        empty = [dims.eq(dim, 0) for dim in divisor.shape]
        for element in (divisor.type.bounds or ()) if known is None else known.flat:
            node.ctx.require(node.ctx.either(dims.ne(element, 0), *empty), "the divisor must not be 0")


@translates("Reciprocal")
def reciprocal(node: Call, x: Value) -> Value:
    return node.emit("div", 1, x)


@translates("Pow")
def power(node: Call, base: Value, exponent: Value) -> Value:
    """The result has the base's type, whatever the exponent's is."""
    if base.dtype == exponent.dtype:
        return node.emit("pow", base, exponent)
    if base.dtype in INTEGERS:
        common = INT64 if exponent.dtype in INTEGERS else FLOAT64
    else:
        common = FLOAT64 if FLOAT64 in (base.dtype, exponent.dtype) else FLOAT32
    return node.narrow(node.emit("pow", node.cast(base, common), node.cast(exponent, common)), base.dtype)


@translates("BitShift")
def bit_shift(node: Call, x: Value, count: Value, *, direction: str) -> Value:
    if direction not in ("LEFT", "RIGHT"):
        raise node.ctx.error(f"the direction must be LEFT or RIGHT, got {direction!r}")
    return node.emit(f"shift_{direction.lower()}", x, count)


@translates("IsInf")
def is_inf(node: Call, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return node.emit("isinf", x)
    if detect_negative or detect_positive:
        return node.emit("eq", x, float("inf" if detect_positive else "-inf"))
    return idioms.full(node.builder, x.shape, False, BOOL)


@translates("Clip")
def clip(node: Call, x: Value, min: Value | float | None = None, max: Value | float | None = None) -> Value:
    """Where the limits cross, `max` wins."""
    for op, limit in (("maximum", min), ("minimum", max)):
        if limit is not None:
            x = node.emit(op, x, node.scalar(limit, "a limit") if isinstance(limit, Value) else limit)
    return x


@translates("Cast")
def cast(node: Call, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """`saturate` and `round_mode` apply only to 8-bit floats, whose casts have a shape rule only."""
    return node.cast(x, node.dtype(to))


@translates("CastLike")
def cast_like(node: Call, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return node.cast(x, like.dtype)


@translates("Identity")
def identity(node: Call, x: Value) -> Value:
    return x


@translates("Dropout", since=10)
def dropout(
    node: Call, x: Value, ratio: Value | float | None = None, training: Value | None = None, *, seed: int = 0
) -> list[Value]:
    if training is not None and ((mode := node.known(training)) is None or mode.any()):
        return [node.like(x), node.opaque(BOOL, x.shape)]
    return [x, idioms.full(node.builder, x.shape, True, BOOL)]


@translates("Dropout")
def dropout_with_float_mask(node: Call, x: Value, *, ratio: float = 0.5) -> list[Value]:
    return [x, idioms.full(node.builder, x.shape, 1, x.dtype)]
