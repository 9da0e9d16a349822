"""Types, constants and elementwise ops in CUDA C++."""

import math

import numpy as np

from ...lowering.ir import Apply, Buffer, Constant
from ...shapes.dtypes import BOOL, COMPLEX, FLOAT32, FLOATS, HALVES, INTEGERS, DType, real_of, widened

_STORED = {"float16": "Half", "bfloat16": "BFloat", "bool": "Bool", "float32": "float", "float64": "double"}

# In these templates, {f} is the suffix of the C library's float32 functions.
_ANY_TYPE = {
    "eq": "{0} == {1}", "ne": "{0} != {1}", "lt": "{0} < {1}", "le": "{0} <= {1}", "gt": "{0} > {1}",
    "ge": "{0} >= {1}", "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "where": "{0} ? {1} : {2}",
    "maximum": "maximum({0}, {1})", "minimum": "minimum({0}, {1})", "sign": "sign({0})",
    "floordiv": "floor_quotient({0}, {1})", "mod": "floor_remainder({0}, {1})",
    "fmod": "truncated_remainder({0}, {1})",
}  # fmt: skip
_INTEGER = {
    "add": "plus({0}, {1})", "sub": "minus({0}, {1})", "mul": "times({0}, {1})", "neg": "negative({0})",
    "abs": "absolute({0})", "pow": "power({0}, {1})", "truncdiv": "truncated_quotient({0}, {1})",
    "not": "~{0}", "shift_left": "shift_left({0}, {1})", "shift_right": "shift_right({0}, {1})",
    "philox": "philox({0}, {1}, {2})",
}  # fmt: skip
_LIBRARY = (
    "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "rsqrt", "erf", "floor", "ceil", "trunc",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
)  # fmt: skip
_FLOAT = {name: name + "{f}({0})" for name in _LIBRARY} | {
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "mul_rn({0}, {1})", "div": "{0} / {1}", "neg": "-{0}",
    "fma": "fma{f}({0}, {1}, {2})", "abs": "fabs{f}({0})", "round": "rint{f}({0})", "pow": "pow{f}({0}, {1})",
    "atan2": "atan2{f}({0}, {1})", "truncdiv": "trunc{f}({0} / {1})",
    "isnan": "isnan({0})", "isinf": "isinf({0})",
    "fast_exp": "fast_exp({0})", "fast_divide": "fast_divide({0}, {1})",
    "fast_reciprocal": "fast_reciprocal({0})", "quick_tanh": "quick_tanh({0})",
    "one_plus_erf": "one_plus_erf({0})", "fast_erf": "fast_erf({0})", "fast_log": "fast_log({0})",
    "fast_sqrt": "fast_sqrt({0})", "fast_sin": "fast_sin({0})", "fast_cos": "fast_cos({0})",
    "complex": "{t}({0}, {1})",
}  # fmt: skip
_COMPLEX = (
    {name: _INTEGER[name] for name in ("add", "sub", "mul", "neg")}
    | {
        name: f"complex::{name}({{0}})"
        for name in ("conj", "abs", "angle", "sqrt", "rsqrt", "exp", "log", "tanh")
    }
    | {"div": "complex::div({0}, {1})", "pow": "complex::pow({0}, {1})", "real": "{0}.re", "imag": "{0}.im"}
)


def stored_type(dtype: DType) -> str:
    return _STORED.get(dtype.name, dtype.name)


def computed_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else stored_type(widened(dtype))


def buffer_name(buffer: Buffer) -> str:
    return f"b{buffer.number}"


def literal(constant: Constant) -> str:
    """Exact, and fit to stand next to any operator."""
    value, ctype = constant.value, computed_type(constant.dtype)
    if constant.dtype == BOOL:
        return "true" if value else "false"
    if constant.dtype in INTEGERS:
        return f"{ctype}({value})" if abs(value) < 2**31 else f"{ctype}({value % 2**64:#x}ull)"
    if constant.dtype in COMPLEX:
        parts = (literal(Constant.of(part, real_of(constant.dtype))) for part in (value.real, value.imag))
        return f"{ctype}({', '.join(parts)})"
    if math.isnan(value):
        return f"{ctype}(bit_cast<float>(0x7fc00000u))"
    size = abs(value)
    text = (
        f"infinity<{ctype}>()"
        if math.isinf(size)
        else f"{np.float32(size)!s}f"
        if ctype == "float"
        else repr(size)
    )
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def operation(term: Apply, operands: list[str]) -> str:
    """The expression for `term`. Where there is nothing to do, it is the operand itself."""
    dtype = term.operands[-1].dtype
    if term.op in ("cast", "narrow"):
        return _conversion(term, operands[0])
    if dtype == BOOL and term.op == "not":
        return f"!{operands[0]}"
    family = _FLOAT if dtype in FLOATS else _COMPLEX if dtype in COMPLEX else _INTEGER
    template = _ANY_TYPE.get(term.op) or family[term.op]
    return template.format(*operands, f="f" if widened(dtype) == FLOAT32 else "", t=computed_type(term.dtype))


def _conversion(term: Apply, operand: str) -> str:
    source, target = term.operands[0].dtype, computed_type(term.dtype)
    if source in COMPLEX and term.dtype == BOOL:
        return f"{operand} != {computed_type(source)}(0)"
    if source in COMPLEX and term.dtype not in COMPLEX:
        source, operand = real_of(source), f"{operand}.re"
    if term.op == "cast" and term.dtype in HALVES:
        return f"round_to<{stored_type(term.dtype)}>({operand})"
    if computed_type(source) == target:
        return operand
    # A GPU saturates on the way to a narrow integer, where NumPy and torch wrap around.
    through_int64 = (
        source in FLOATS and term.dtype in INTEGERS and term.dtype.name not in ("int32", "int64", "uint64")
    )
    return f"{target}(int64({operand}))" if through_int64 else f"{target}({operand})"
