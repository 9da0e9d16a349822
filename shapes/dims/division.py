"""Floor division and its remainder, with Python's signs.

Both give 0 when the divisor is 0, as NumPy and the core ops do. So every formula has a value everywhere,
and each rewrite keeps that value. The price: ``(n*m)//n`` becomes `m` only once ``n != 0`` is known.
"""

import math
from collections.abc import Iterator

from .arithmetic import add, neg, sub
from .intervals import ALWAYS, Bounds, floor_ratio
from .nodes import Dim, DimLike, Extremum, FloorDiv, Mod, builds, memoized
from .polynomials import Polynomial, polynomial


@builds(FloorDiv)
@memoized
def floordiv(a: DimLike, b: DimLike) -> Dim:
    """``a // b``."""
    return quotient(polynomial(a), polynomial(b), ALWAYS).dim


@builds(Mod)
@memoized
def mod(a: DimLike, b: DimLike) -> Dim:
    """``a % b``."""
    return remainder(polynomial(a), polynomial(b), ALWAYS).dim


@memoized
def ceildiv(a: DimLike, b: DimLike) -> Dim:
    """``a / b``, rounded up."""
    if ALWAYS.nonnegative(polynomial(b)):
        return floordiv(add(a, sub(b, 1)), b)
    return neg(floordiv(neg(a), b))


def quotient(x: Polynomial, d: Polynomial, known: Bounds) -> Polynomial:
    """``x // d``, as simple as what is `known` allows."""
    if not x or not d:
        return Polynomial({})
    if _all_negative(d):  # x//d == (-x)//(-d)
        return quotient(-x, -d, known)
    if d.is_constant:
        return _quotient_by_number(x, d.constant, known)

    whole, rest = _multiples(x, d)
    if whole and known.nonzero(d):  # (q*d + r)//d == q + r//d, if d != 0
        return whole + quotient(rest, d, known)
    if (period := _only_period(x, d, known)) is not None:  # x//d == k, if k*d <= x < (k + 1)*d
        return Polynomial.term(period)
    for factor, high, _ in _digits(x, d, known):
        if known.nonzero(factor):  # (f*y + z)//(f*e) == y//e, if f != 0
            return quotient(high, d.divide(factor)[0], known)
    if isinstance(x.dim, FloorDiv) and known.nonnegative(d):  # (y//e)//d == y//(e*d), if d >= 0
        y, e = map(polynomial, x.dim.args)
        return quotient(y, e * d, known)
    return polynomial(FloorDiv.verbatim(x.dim, d.dim))


def _quotient_by_number(x: Polynomial, d: int, known: Bounds) -> Polynomial:
    """``x // d``, for ``d >= 1``."""
    divisor = Polynomial.term(d)
    rest = x.where(lambda m, c: bool(m) and c % d != 0) + x.constant % d
    if rest != x:  # (q*d + r)//d == q + r//d
        return (x - rest) // d + _quotient_by_number(rest, d, known)
    if (period := _only_period(x, divisor, known)) is not None:
        return Polynomial.term(period)
    if _all_negative(x.variable_part):  # (-y)//d == -((y + d - 1)//d)
        return -_quotient_by_number(-x + (d - 1), d, known)
    for factor, high, _ in _digits(x, divisor, known):  # (f*y + z)//(f*e) == y//e, if 0 <= z < f
        return _quotient_by_number(high, d // factor.constant, known)
    if isinstance(clamp := x.lone_atom, Extremum) and x.terms[clamp,] == 1 and _is_clamp(clamp):
        # (max(y, k) + c)//d == max((y + c)//d, (k + c)//d), and likewise for min
        options = (_quotient_by_number(polynomial(y) + x.constant, d, known).dim for y in clamp.options)
        return polynomial(type(clamp).build(*options))
    inner = [atom for atom in x.atoms if isinstance(atom, FloorDiv)]
    if len(inner) == 1 and (linear := x.linear_in(inner[0])) and linear[0] == 1:
        y, e = map(polynomial, inner[0].args)
        if not (z := linear[1]) or e.is_constant:  # (y//e + z)//d == (y + e*z)//(e*d), if z == 0 or e != 0
            return quotient(y + e * z, e * d, known)
    return polynomial(FloorDiv.verbatim(x.dim, divisor.dim))


def remainder(x: Polynomial, d: Polynomial, known: Bounds) -> Polynomial:
    """``x % d``, as simple as what is `known` allows."""
    if not x or not d:
        return Polynomial({})
    if _all_negative(d):  # x%d == -((-x)%(-d))
        return -remainder(-x, -d, known)
    if (period := _only_period(x, d, known)) is not None:  # x%d == x - k*d, if k*d <= x < (k + 1)*d
        return x - d * period
    if (reduced := _congruent(x, d)) != x:
        return remainder(reduced, d, known)
    for factor, high, low in _digits(x, d, known):
        rest = d.divide(factor)[0]
        if not low or known.nonzero(rest):  # (f*y + z)%(f*e) == f*(y%e) + z, if z == 0 or e != 0
            return factor * remainder(high, rest, known) + low
    return polynomial(Mod.verbatim(x.dim, d.dim))


def _congruent(x: Polynomial, d: Polynomial) -> Polynomial:
    """A polynomial no larger than `x`, and with the same remainder."""
    for atom in x.atoms:
        # y%e differs from y by a multiple of d, if d divides e and e != 0. If e is d, 0 does no harm.
        if isinstance(atom, Mod):
            y, e = map(polynomial, atom.args)
            if (e == d or ALWAYS.nonzero(e)) and not e.divide(d)[1]:
                return x.replace(atom, y.dim)
    if not d.is_constant:
        return _multiples(x, d)[1]
    n = d.constant
    return Polynomial.collect((m, -(-c % n) if m and c < 0 else c % n) for m, c in x.terms.items())


def _multiples(x: Polynomial, d: Polynomial) -> tuple[Polynomial, Polynomial]:
    """``(q, r)`` with ``x == q*d + r``, where `r` has fewer terms than `x`, or else is `x`."""
    whole, rest = x.divide(d)
    return (
        (whole, rest) if len(rest.variable_part.terms) < len(x.variable_part.terms) else (Polynomial({}), x)
    )


def _digits(
    x: Polynomial, d: Polynomial, known: Bounds
) -> Iterator[tuple[Polynomial, Polynomial, Polynomial]]:
    """Each ``(f, y, z)`` with ``x == f*y + z`` and ``d == f*e``, where `z` is too small to change ``x//d``.

    That is so if ``z == 0``, or if ``0 <= z < f`` and ``e >= 0``. Signs matter: ``3//-2 != 1//-1``.
    """
    content = math.gcd(*d.terms.values())
    numbers = {math.gcd(content, c) for c in (x.stride, *x.variable_part.terms.values())} - {1}
    factors = [Polynomial.term(n) for n in sorted(numbers, reverse=True)]
    factors += [polynomial(atom) for atom in d.common_monomial]
    if len(d.terms) > 1:
        factors.append(d // content)
    for factor in factors:
        high, low = x.divide(factor)
        if factor.is_constant:
            carry = low.constant // factor.constant
            high, low = high + carry, low - factor * carry
        if not high:
            continue
        if not low or all(map(known.nonnegative, [low, factor - low - 1, d.divide(factor)[0]])):
            yield factor, high, low


def _only_period(x: Polynomial, d: Polynomial, known: Bounds) -> int | None:
    """The number `k`, if one is known, with ``k*d <= x < (k + 1)*d``."""
    if d.is_constant:
        low, high = (floor_ratio(end, d.constant) for end in known.interval(x))
        if low == high:
            return int(low)
        if len(x.variable_part.terms) == 1:  # Nothing beats the interval.
            return None
    fits = (k for k in (0, -1) if known.positive(d * (k + 1) - x) and known.nonnegative(x - d * k))
    return next(fits, None)


def _is_clamp(extremum: Extremum) -> bool:
    return len(extremum.options) == 2 and any(option.is_Integer for option in extremum.options)


def _all_negative(p: Polynomial) -> bool:
    return all(coefficient < 0 for coefficient in p.terms.values())
