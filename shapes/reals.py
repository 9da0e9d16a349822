"""Floats that are computed from sizes, as in ``floor(h * 0.7)``.

Such a float is held as a ratio of dims, with a bound on how far rounding has moved it. A ratio that is not
whole lies at least ``1/denominator`` from every integer, so a smaller error cannot change its floor or its
ceiling. Where the ratio is whole, we track on which sides the float may lie. Whatever this cannot settle is
None, for unknown, and every function here passes None on.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

from . import dims
from .context import ShapeContext
from .dims import Condition, Dim
from .dtypes import FLOAT32, FLOAT64, DType

_DIGITS = {FLOAT32: 24, FLOAT64: 53}
"""Half-precision floats run out of digits at sizes that people use, so they stay unknown."""
_MAX_DENOMINATOR = 1024
"""Of the fraction that a constant such as 0.7 is taken to stand for."""
_SPARE_DIGITS = 3
"""An inexact ratio's numerator stays this far below the precision, so each rounding costs only 1/8."""
_ORDINARY_SIZE = 512
"""A formula that holds only below this size is of no use."""


@dataclass(frozen=True, slots=True)
class Real:
    numerator: Dim
    denominator: Dim = dims.ONE  # Positive.
    error: Fraction = Fraction(0)  # The float is within error/denominator of the ratio.
    may_exceed: bool = False  # These two describe the float where the ratio is whole.
    may_fall_short: bool = False
    conditions: tuple[Condition, ...] = ()  # All of the above rests on these.


Element: TypeAlias = Real | float | None
"""One element of a float tensor."""


def of_dim(dim: Dim, dtype: DType) -> Element:
    """An integer, cast to a float type."""
    return float(dtype.type(int(dim))) if dim.is_Integer and abs(dim) < 2**64 else cast(Real(dim), dtype)


def cast(x: Element, dtype: DType) -> Element:
    """`x`, rounded to `dtype`."""
    if not isinstance(x, Real):
        return None if x is None else float(dtype.type(x))
    if (digits := _DIGITS.get(dtype)) is None:
        return None
    if not x.error and _is_power_of_two(x.denominator):
        return _within(x, 2**digits)
    return _within(
        replace(x, error=x.error + Fraction(1, 2**_SPARE_DIGITS - 1)), 2 ** (digits - _SPARE_DIGITS)
    )


def neg(x: Element) -> Element:
    if not isinstance(x, Real):
        return None if x is None else -x
    return replace(
        x, numerator=dims.neg(x.numerator), may_exceed=x.may_fall_short, may_fall_short=x.may_exceed
    )


def add(a: Element, b: Element, dtype: DType) -> Element:
    if isinstance(a, float) and isinstance(b, float):
        return cast(a + b, dtype)
    x, y = _as_real(a), _as_real(b)
    if x is None or y is None:
        return None
    if x.error or y.error:  # Only a whole addend keeps the places at which the ratio is whole.
        x, y = (x, y) if x.error else (y, x)
        if y.error or y.denominator != 1:
            return None
    left, right, denominator = _over_one_denominator(x, y)
    total = replace(x, numerator=dims.add(left, right), denominator=denominator)
    return cast(replace(total, conditions=_joint(x, y)), dtype)


def sub(a: Element, b: Element, dtype: DType) -> Element:
    return add(a, neg(b), dtype)


def mul(a: Element, b: Element, dtype: DType) -> Element:
    if isinstance(a, float):
        a, b = b, a
    if isinstance(a, float) and isinstance(b, float):
        return cast(a * b, dtype)
    if not isinstance(a, Real) or a.error:
        return None
    if isinstance(b, float):
        return _scaled(a, Fraction(b), dtype) if math.isfinite(b) else None
    if b is None or b.error:
        return None
    numerator, denominator = dims.mul(a.numerator, b.numerator), dims.mul(a.denominator, b.denominator)
    return cast(Real(numerator, denominator, conditions=_joint(a, b)), dtype)


def div(a: Element, b: Element, dtype: DType) -> Element:
    if isinstance(b, float):
        if not b or not math.isfinite(b):
            return None
        if isinstance(a, float):
            return cast(a / b, dtype)
        return None if a is None or a.error else _scaled(a, 1 / Fraction(b), dtype)
    x = _exact(a)
    if x is None or b is None or b.error:
        return None
    numerator, denominator = dims.mul(x.numerator, b.denominator), dims.mul(x.denominator, b.numerator)
    conditions = (*_joint(x, b), dims.ge(b.numerator, 1))
    return cast(Real(numerator, denominator, conditions=conditions), dtype)


def extremum(a: Element, b: Element, *, greatest: bool) -> Element:
    if isinstance(a, float):
        a, b = b, a
    if isinstance(a, Real) and isinstance(b, float) and (-b if greatest else b) >= 2**64:
        return a  # The limit of a Clip that has none.
    x, y = _exact(a), _exact(b)
    if x is None or y is None:
        return None
    left, right, denominator = _over_one_denominator(x, y)
    return Real(
        (dims.maximum if greatest else dims.minimum)(left, right), denominator, conditions=_joint(x, y)
    )


def select(ctx: ShapeContext, condition: Condition, a: Element, b: Element) -> Element:
    if (verdict := ctx.facts.proves(condition)) is not None:
        return a if verdict else b
    x, y = _exact(a), _exact(b)
    if x is None or y is None:
        return None
    left, right, denominator = _over_one_denominator(x, y)
    return Real(dims.select(condition, left, right), denominator, conditions=_joint(x, y))


def floor(x: Element) -> Element:
    if not isinstance(x, Real):
        return float(math.floor(x)) if x is not None and math.isfinite(x) else x
    if x.error >= 1 or x.may_fall_short:
        return None
    return Real(dims.floordiv(x.numerator, x.denominator), conditions=x.conditions)


def ceil(x: Element) -> Element:
    return neg(floor(neg(x)))


def truncated(ctx: ShapeContext, x: Element) -> Dim | None:
    """`x`, cast to an integer. This is where it becomes an assumption that the sizes fit their floats."""
    if isinstance(x, float):
        return dims.as_dim(int(x)) if math.isfinite(x) else None
    if x is None:
        return None
    whole = select(ctx, dims.ge(x.numerator, 0), floor(x), ceil(x))
    return whole.numerator if isinstance(whole, Real) and _assume(ctx, whole.conditions) else None


def truncated_bounds(ctx: ShapeContext, x: Element) -> tuple[Dim, Dim] | None:
    """For an `x` that is not negative, bounds on `truncated` that differ only where the ratio is whole."""
    if not isinstance(x, Real) or x.error >= 1 or not _assume(ctx, x.conditions):
        return None
    below = dims.floordiv(dims.sub(x.numerator, 1), x.denominator)
    return dims.maximum(below, 0), dims.floordiv(x.numerator, x.denominator)


def difference(ctx: ShapeContext, a: Element, b: Element) -> Dim | None:
    """A dim with the sign of ``a - b``, for comparing the two."""
    x, y = _exact(a), _exact(b)
    if x is None or y is None or not _assume(ctx, _joint(x, y)):
        return None
    left, right, _ = _over_one_denominator(x, y)
    return dims.sub(left, right)


def _scaled(x: Real, factor: Fraction, dtype: DType) -> Element:
    """The exact `x` times a number, rounded once."""
    meant = factor.limit_denominator(_MAX_DENOMINATOR)
    if (digits := _DIGITS.get(dtype)) is None or (factor and not meant):
        return None
    numerator, denominator = (
        dims.mul(x.numerator, meant.numerator),
        dims.mul(x.denominator, meant.denominator),
    )
    product = Real(numerator, denominator, conditions=x.conditions)
    if meant == factor:
        only_shifts = meant.numerator.bit_count() == meant.denominator.bit_count() == 1
        return product if only_shifts and abs(meant) <= _MAX_DENOMINATOR else cast(product, dtype)
    drift = factor / meant - 1
    product = replace(product, error=abs(drift) * 2 ** (digits - _SPARE_DIGITS))
    if abs(drift) * 2 ** (digits + 1) >= 1:  # Any less, and a whole product is rounded back to itself.
        upwards = factor > meant
        conditions = (*x.conditions, dims.ge(x.numerator, 0))
        product = replace(product, may_exceed=upwards, may_fall_short=not upwards, conditions=conditions)
    return cast(product, dtype)


def _assume(ctx: ShapeContext, conditions: tuple[Condition, ...]) -> bool:
    """Take the conditions for granted, unless one of them rules out ordinary sizes."""
    needed = [ctx.facts.simplify(condition) for condition in conditions if not ctx.proves(condition)]
    for condition in needed:
        ordinary = dict.fromkeys(dims.symbols_of(condition), _ORDINARY_SIZE)
        if ctx.facts.proves(condition) is False or not dims.holds(condition, ordinary):
            return False
    for condition in needed:
        ctx.assume(condition, "a size that is computed in floats is within their precision")
    return True


def _as_real(x: Element) -> Real | None:
    if not isinstance(x, float):
        return x
    if not math.isfinite(x):
        return None
    numerator, denominator = x.as_integer_ratio()
    return Real(dims.as_dim(numerator), dims.as_dim(denominator))


def _exact(x: Element) -> Real | None:
    real = _as_real(x)
    return None if real is None or real.error else real


def _over_one_denominator(x: Real, y: Real) -> tuple[Dim, Dim, Dim]:
    """Both numerators and the denominator, where one denominator divides the other."""
    if (factor := dims.exact_quotient(x.denominator, y.denominator)) is not None:
        return x.numerator, dims.mul(y.numerator, factor), x.denominator
    right, left, denominator = _over_one_denominator(y, x)
    return left, right, denominator


def _within(x: Real, limit: int) -> Real:
    return replace(x, conditions=(*x.conditions, dims.le(x.numerator, limit), dims.ge(x.numerator, -limit)))


def _joint(x: Real, y: Real) -> tuple[Condition, ...]:
    return tuple(dict.fromkeys((*x.conditions, *y.conditions)))


def _is_power_of_two(dim: Dim) -> bool:
    return bool(dim.is_Integer) and int(dim).bit_count() == 1
