"""Elementwise arithmetic and casts. On integers, these carry formulas and bounds along."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .. import dims
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import (
    BOOL,
    COMPLEX,
    FLOAT32,
    FLOATS,
    HALVES,
    INEXACT,
    INTEGERS,
    NUMBERS,
    ORDERED,
    SUMMABLE,
    Array,
    DType,
    real_of,
)
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .elementwise import Bounds, BoundsRule, Formula, Range, define, result_of
from .numerics import widen, widening

_MAX_EXPONENT = 8  # Higher powers of a size are no sizes, and their polynomials grow.


@infer_symbolic_shape("cast", elementwise=True)
def cast(ctx: ShapeContext, x: TensorType, *, dtype: DType) -> TensorType:
    ctx.common_dtype(x)
    ctx.common_dtype(TensorType(dtype, x.shape))
    return result_of(ctx, [x], dtype, lambda _, element: element, lambda _, a: (a.low, a.high), affine=True)


@infer_symbolic_shape("narrow", elementwise=True)
def narrow(ctx: ShapeContext, x: TensorType, *, dtype: DType) -> TensorType:
    """A cast from float32 to half precision, whose rounding a kernel may put off until it stores."""
    ctx.common_dtype(x, among={FLOAT32})
    if dtype not in HALVES:
        raise ctx.error(f"the result must be float16 or bfloat16, got {dtype.name}")
    return TensorType(dtype, x.shape)


@evaluation("cast", "narrow")
def _cast(x: Array, *, dtype: DType) -> Array:
    drops_imaginary = x.dtype in COMPLEX and dtype not in COMPLEX and dtype != BOOL
    return widen(x.real if drops_imaginary else x).astype(dtype, copy=False)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype == np.complex64:  # As in kernels: single precision loses large and small powers.
        return np.asarray(np.power(base, exponent, dtype=np.complex128), base.dtype)
    if base.dtype in INEXACT:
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
    return lambda ctx, a, b: (function(a.low, b.low), function(a.high, b.high))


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


def _neg_bounds(ctx: ShapeContext, a: Range) -> Bounds:
    return dims.neg(a.high), dims.neg(a.low)


def _abs_bounds(ctx: ShapeContext, a: Range) -> Bounds | None:
    if ctx.proves(dims.ge(a.low, 0)):
        return a.low, a.high
    low, high = _neg_bounds(ctx, a)
    if ctx.proves(dims.ge(low, 0)):
        return low, high
    return (dims.maximum(a.low, low, 0), dims.maximum(a.high, high)) if a.consecutive else None


def _sub_bounds(ctx: ShapeContext, a: Range, b: Range) -> Bounds:
    return dims.sub(a.low, b.high), dims.sub(a.high, b.low)


def _mul_bounds(ctx: ShapeContext, a: Range, b: Range) -> Bounds | None:
    return _scaled(ctx, dims.mul, a, b) or _scaled(ctx, dims.mul, b, a)


def _scaled(ctx: ShapeContext, function: Callable[[Dim, Dim], Dim], a: Range, by: Range) -> Bounds | None:
    """The bounds of a product or a quotient with one number, which keeps the order of `a` or reverses it."""
    if by.low == by.high and ctx.proves(dims.ge(by.low, 0)):
        return function(a.low, by.low), function(a.high, by.low)
    if by.low == by.high and ctx.proves(dims.le(by.low, 0)):
        return function(a.high, by.low), function(a.low, by.low)
    return None


def _floordiv_bounds(ctx: ShapeContext, a: Range, b: Range) -> Bounds | None:
    return _scaled(ctx, dims.floordiv, a, b)


def _truncdiv_bounds(ctx: ShapeContext, a: Range, b: Range) -> Bounds | None:
    if ctx.proves(dims.ge(a.low, 0)) and ctx.proves(dims.ge(b.low, 0)):
        return _floordiv_bounds(ctx, a, b)
    return _scaled(ctx, partial(_truncdiv_formula, ctx), a, b)


def _mod_bounds(ctx: ShapeContext, a: Range, b: Range) -> Bounds | None:
    """Consecutive numbers keep their order, unless they pass a multiple: then they reach both ends."""
    if not (a.consecutive and b.low == b.high and b.low.is_Integer and b.low > 0):
        return None
    first = dims.mod(a.low, b.low)
    last = dims.add(first, dims.sub(a.high, a.low))
    return ctx.select(dims.lt(last, b.low), first, 0), dims.minimum(last, b.low - 1)


def _fmod_bounds(ctx: ShapeContext, a: Range, b: Range) -> Bounds | None:
    return _mod_bounds(ctx, a, b) if ctx.proves(dims.ge(a.low, 0)) else None


_unary = partial(define, accepts=SUMMABLE, arity=1)
_ring = partial(define, accepts=SUMMABLE, arity=2)
_binary = partial(define, accepts=NUMBERS, arity=2)

_unary("neg", widening(np.negative), formula=_plain(dims.neg), bounds=_neg_bounds, affine=True)
_unary("abs", np.abs, returns=real_of, formula=_abs_formula, bounds=_abs_bounds)
define("sign", widening(np.sign), NUMBERS, arity=1, formula=_sign_formula)
_ring("add", widening(np.add), formula=_plain(dims.add), bounds=_increasing(dims.add), affine=True)
_ring("sub", widening(np.subtract), formula=_plain(dims.sub), bounds=_sub_bounds, affine=True)
_ring("mul", widening(np.multiply), formula=_plain(dims.mul), bounds=_mul_bounds, affine=True)
_ring("pow", widening(_power), formula=_pow_formula)
# An integer divisor of 0 gives 0, in these ops as in their formulas.
_binary("floordiv", widening(np.floor_divide), formula=_plain(dims.floordiv), bounds=_floordiv_bounds)
_binary("mod", widening(np.remainder), formula=_plain(dims.mod), bounds=_mod_bounds)
_binary("truncdiv", widening(_truncated_quotient), formula=_truncdiv_formula, bounds=_truncdiv_bounds)
_binary("fmod", widening(np.fmod), formula=_fmod_formula, bounds=_fmod_bounds)
define("shift_left", np.left_shift, INTEGERS, arity=2)
define("shift_right", np.right_shift, INTEGERS, arity=2)

for name, function, extreme in (("maximum", np.maximum, dims.maximum), ("minimum", np.minimum, dims.minimum)):
    define(name, widening(function), ORDERED, arity=2, formula=_plain(extreme), bounds=_increasing(extreme))
