"""NumPy's ufuncs. NumPy itself chooses the types; the formulas here see operands that are already cast."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..builder import GraphBuilder
from ..dtypes import BOOL, COMPLEX, FLOAT32, FLOAT64, FLOATS, HALVES, INT64, INTEGERS, DType
from ..errors import TraceError
from .promotion import builder_of, computable, dtype_of, lift, lift_all, result_type
from .recording import implements, user_location
from .scalars import Size, is_weak
from .tensor import Tensor

Formula = Callable[..., Any]

COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}
_ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide}


def _core(op: str, *, on_bool: str | None = None) -> Formula:
    return lambda x, *others: x.apply(on_bool if on_bool and x.dtype == BOOL else op, *others)


def _logical(op: str) -> Formula:
    return lambda *operands: _core(op)(*(x.astype(BOOL) for x in operands))


def _of_floats(op: str, otherwise: Formula) -> Formula:
    return lambda x: x.apply(op) if x.dtype in FLOATS else otherwise(x)


def _in_any_part(op: str) -> Formula:
    def holds(x: Tensor) -> Any:
        if x.dtype in COMPLEX:
            return x.real.apply(op) | x.imag.apply(op)
        return x.apply(op) if x.dtype in FLOATS else np.zeros_like(x, BOOL)

    return holds


def _compare(op: str, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == b.dtype:
        return a.apply(op, b)
    # Only int64 and uint64 arrive here unequal: no type holds both, and float64 would round them.
    negative = (a if a.dtype == INT64 else b) < 0
    roughly = a.astype(FLOAT64).apply(op, b.astype(FLOAT64))
    return negative.apply("where", roughly, a.astype(np.uint64).apply(op, b.astype(np.uint64)))


def _ordered(a: Tensor, b: Tensor, a_first: Tensor) -> tuple[Any, Any]:
    """Unlike `maximum` and `minimum` it does not average at a tie, which would spoil second derivatives."""
    return np.where(a_first, a, b), np.where(a_first, b, a)


def _log_add_exp(a: Tensor, b: Tensor) -> Any:
    high, low = _ordered(a, b, a > b)
    gap = np.where(np.isinf(a) & (a == b), 0, low - high)  # Equal infinities have no difference.
    return high + np.log1p(np.exp(gap))


def _hypotenuse(a: Tensor, b: Tensor) -> Any:
    long, short = _ordered(a, b, abs(a) > abs(b))
    ratio = short / np.where(long == 0, 1, long)  # Squaring the sides themselves could overflow.
    return np.where(np.isinf(a) | np.isinf(b), math.inf, abs(long) * np.sqrt(1 + ratio * ratio))


def _ignoring_nan(op: str) -> Formula:
    return lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, a.apply(op, b)))


_SAME_NAME = "sign exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh maximum minimum fmod"

FORMULAS: dict[np.ufunc, Formula] = {
    **{getattr(np, name): _core(name) for name in _SAME_NAME.split()},
    **{
        getattr(np, name): _core(name)
        for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2")
    },
    **{getattr(np, name): _of_floats(name, np.copy) for name in ("floor", "ceil", "trunc")},
    **{ufunc: partial(_compare, op) for ufunc, op in COMPARISONS.items()},
    np.add: _core("add", on_bool="or"),
    np.subtract: _core("sub"),
    np.multiply: _core("mul", on_bool="and"),
    np.divide: _core("div"),
    np.floor_divide: _core("floordiv"),
    np.remainder: _core("mod"),
    np.divmod: lambda a, b: (a // b, a % b),
    np.power: _core("pow"),
    np.float_power: _core("pow"),
    np.negative: _core("neg"),
    np.positive: np.copy,
    np.conjugate: lambda x: x.apply("conj") if x.dtype in COMPLEX else x.copy(),
    np.absolute: lambda x: x.copy() if x.dtype == BOOL else x.apply("abs"),
    np.fabs: _core("abs"),
    np.rint: _core("round"),
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: np.ones_like(x, shape=()).apply("truncdiv" if x.dtype in INTEGERS else "div", x),  # type: ignore[attr-defined]
    np.exp2: lambda x: 2**x,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.logaddexp: _log_add_exp,
    np.hypot: _hypotenuse,
    np.heaviside: lambda x, at_zero: np.where(x == 0, at_zero, np.where(x < 0, 0, np.sign(x))),
    np.fmax: _ignoring_nan("maximum"),
    np.fmin: _ignoring_nan("minimum"),
    np.isnan: _in_any_part("isnan"),
    np.isinf: _in_any_part("isinf"),
    np.isfinite: lambda x: ~(np.isnan(x) | np.isinf(x)),
    np.invert: _core("not"),
    np.bitwise_and: _core("and"),
    np.bitwise_or: _core("or"),
    np.bitwise_xor: _core("xor"),
    np.left_shift: _core("shift_left"),
    np.right_shift: _core("shift_right"),
    np.logical_not: _logical("not"),
    np.logical_and: _logical("and"),
    np.logical_or: _logical("or"),
    np.logical_xor: _logical("xor"),
}


def _call(ufunc: np.ufunc, *operands: Any, dtype: Any = None, out: tuple[Any, ...] | None = None) -> Any:
    loop = _loop_dtypes(ufunc, operands, dtype)
    if ufunc is np.power and loop[1] in INTEGERS and type(operands[1]) is int and operands[1] < 0:
        raise ValueError("NumPy allows no negative integer powers of integers")
    builder = builder_of([operands, out])
    assert builder is not None
    convert = _arithmetic_operand if ufunc in _ARITHMETIC else lift
    tensors = [convert(builder, operand, wanted) for operand, wanted in zip(operands, loop, strict=False)]
    return deliver(FORMULAS[ufunc](*tensors), out)


def _arithmetic_operand(builder: GraphBuilder, operand: Any, dtype: DType) -> Tensor:
    """Kernels hold halves in float32, so they need not round a Python number to half precision."""
    if dtype in HALVES and is_weak(operand):
        return lift(builder, operand, FLOAT32).apply("narrow", dtype=dtype)
    return lift(builder, operand, dtype)


def _loop_dtypes(ufunc: np.ufunc, operands: tuple[Any, ...], dtype: Any) -> list[DType]:
    common = result_type(*operands)
    given = [_weak_dtype(ufunc, x, common) if is_weak(x) else dtype_of(x) for x in operands]
    results = (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    signature = (None,) * ufunc.nin + results
    loop = ufunc.resolve_dtypes((*given, *(None,) * ufunc.nout), signature=signature)
    return [computable(operand) for operand in loop]


def _weak_dtype(ufunc: np.ufunc, scalar: Any, common: DType) -> DType:
    """The type that a Python number takes on beside operands whose common type is `common`."""
    if ufunc.__name__.startswith("logical_") or type(scalar) is bool:
        return BOOL
    if ufunc in COMPARISONS and common in INTEGERS:
        # NumPy compares with any Python int, also one that the array's type cannot hold.
        limits = np.iinfo(common)
        if isinstance(scalar, Size) or not limits.min <= scalar <= limits.max:
            return INT64
    if ufunc is np.divide and common in INTEGERS:
        return FLOAT64
    return common


def deliver(result: Any, out: tuple[Any, ...] | None) -> Any:
    """`result`, or the array of a ufunc's `out` once it holds `result`."""
    if out is None:
        return result
    target = out[0]
    if len(out) != 1 or not isinstance(target, Tensor):
        raise TraceError(
            f"a traced result cannot be written to a NumPy array ({user_location()}); "
            "write `x = x + y` for `x += y`"
        )
    if (
        not np.can_cast(result.dtype, target.dtype, "same_kind")
        and not {result.dtype, target.dtype} <= FLOATS
    ):
        raise TraceError(
            f"cannot write a {result.dtype} result to a {target.dtype} array ({user_location()})"
        )
    target.overwrite(np.broadcast_to(result.astype(target.dtype), target.shape))  # type: ignore[arg-type]
    return target


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = lift_all(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


for _ufunc in FORMULAS:
    implements(_ufunc)(partial(_call, _ufunc))
