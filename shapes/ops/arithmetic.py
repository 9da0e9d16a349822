"""Elementwise arithmetic and casts. On integers, these carry formulas and bounds along."""

from collections.abc import Callable

import numpy as np

from .. import dims
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import COMPUTABLE, FLOAT32, FLOATS, HALVES, INTEGERS, NUMBERS, Array, DType
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .elementwise import Bounds, BoundsRule, Formula, define, result_of
from .numerics import widen, widening

_MAX_EXPONENT = 8  # Higher powers of a size are no sizes, and their polynomials grow.


@infer_symbolic_shape("cast", elementwise=True)
def cast(ctx: ShapeContext, x: TensorType, *, dtype: DType) -> TensorType:
    ctx.common_dtype(x)
    ctx.common_dtype(TensorType(dtype, x.shape))
    return result_of(ctx, [x], dtype, lambda _, element: element, lambda _, bounds: bounds)


@infer_symbolic_shape("narrow", elementwise=True)
def narrow(ctx: ShapeContext, x: TensorType, *, dtype: DType) -> TensorType:
    """A cast from float32 to half precision, whose rounding a kernel may put off until it stores."""
    ctx.common_dtype(x, among={FLOAT32})
    if dtype not in HALVES:
        raise ctx.error(f"the result must be float16 or bfloat16, got {dtype.name}")
    return TensorType(dtype, x.shape)


@evaluation("cast", "narrow")
def _cast(x: Array, *, dtype: DType) -> Array:
    return widen(x).astype(dtype, copy=False)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype in FLOATS:
        return np.asarray(np.power(base, exponent))
    # A negative power of 1 or -1 depends only on the exponent's parity; any other rounds to 0.
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


def _truncated_quotient(a: Array, b: Array) -> Array:
    return np.asarray(np.trunc(a / b) if a.dtype in FLOATS else (a - np.fmod(a, b)) // b)


def _plain(function: Callable[..., Dim]) -> Formula:
    return lambda ctx, *elements: function(*elements)


def _increasing(function: Callable[..., Dim]) -> BoundsRule:
    """The bounds of a function that never falls when an operand grows."""
    return lambda ctx, a, b: (function(a[0], b[0]), function(a[1], b[1]))


def _dividing(formula: Formula) -> Formula:
    """Give up where the divisor may be 0, at which a formula has no value."""
    return lambda ctx, a, b: formula(ctx, a, b) if ctx.proves(dims.ne(b, 0)) else None


def _abs_formula(ctx: ShapeContext, a: Dim) -> Dim:
    return ctx.select(dims.ge(a, 0), a, dims.neg(a))


def _sign_formula(ctx: ShapeContext, a: Dim) -> Dim:
    return dims.maximum(dims.minimum(a, 1), -1)


def _pow_formula(ctx: ShapeContext, base: Dim, exponent: Dim) -> Dim | None:
    return (
        dims.mul(*[base] * int(exponent)) if exponent.is_Integer and 0 <= exponent <= _MAX_EXPONENT else None
    )


def _truncdiv_formula(ctx: ShapeContext, a: Dim, b: Dim) -> Dim:
    down = dims.floordiv(a, b)
    if ctx.proves(dims.ge(a, 0)) and ctx.proves(dims.ge(b, 0)):
        return down
    return ctx.select(
        dims.ge(a if ctx.proves(dims.gt(b, 0)) else dims.mul(a, b), 0), down, dims.ceildiv(a, b)
    )


def _fmod_formula(ctx: ShapeContext, a: Dim, b: Dim) -> Dim:
    size = _abs_formula(ctx, b)
    return ctx.select(dims.ge(a, 0), dims.mod(a, size), dims.neg(dims.mod(dims.neg(a), size)))


def _neg_bounds(ctx: ShapeContext, a: Bounds) -> Bounds:
    return dims.neg(a[1]), dims.neg(a[0])


def _sub_bounds(ctx: ShapeContext, a: Bounds, b: Bounds) -> Bounds:
    return dims.sub(a[0], b[1]), dims.sub(a[1], b[0])


def _mul_bounds(ctx: ShapeContext, a: Bounds, b: Bounds) -> Bounds | None:
    for (low, high), (factor, same) in ((a, b), (b, a)):
        if factor == same and ctx.proves(dims.ge(factor, 0)):
            return dims.mul(low, factor), dims.mul(high, factor)
        if factor == same and ctx.proves(dims.le(factor, 0)):
            return dims.mul(high, factor), dims.mul(low, factor)
    return None


define("neg", widening(np.negative), NUMBERS, arity=1, formula=_plain(dims.neg), bounds=_neg_bounds)
define("abs", widening(np.abs), NUMBERS, arity=1, formula=_abs_formula)
define("sign", widening(np.sign), NUMBERS, arity=1, formula=_sign_formula)
define("add", widening(np.add), NUMBERS, arity=2, formula=_plain(dims.add), bounds=_increasing(dims.add))
define("sub", widening(np.subtract), NUMBERS, arity=2, formula=_plain(dims.sub), bounds=_sub_bounds)
define("mul", widening(np.multiply), NUMBERS, arity=2, formula=_plain(dims.mul), bounds=_mul_bounds)
define("pow", widening(_power), NUMBERS, arity=2, formula=_pow_formula)
define("floordiv", widening(np.floor_divide), NUMBERS, arity=2, formula=_dividing(_plain(dims.floordiv)))
define("mod", widening(np.remainder), NUMBERS, arity=2, formula=_dividing(_plain(dims.mod)))
define("truncdiv", widening(_truncated_quotient), NUMBERS, arity=2, formula=_dividing(_truncdiv_formula))
define("fmod", widening(np.fmod), NUMBERS, arity=2, formula=_dividing(_fmod_formula))
define("shift_left", np.left_shift, INTEGERS, arity=2)
define("shift_right", np.right_shift, INTEGERS, arity=2)

for name, function, extreme in (("maximum", np.maximum, dims.maximum), ("minimum", np.minimum, dims.minimum)):
    define(
        name, widening(function), COMPUTABLE, arity=2, formula=_plain(extreme), bounds=_increasing(extreme)
    )
