"""Symbols, sums and products. Results are expanded, so equal polynomials are ``==``."""

import operator
from functools import reduce

import sympy

from .limits import MAX_NUMBER, TooLargeError
from .nodes import DataSymbol, Dim, DimLike, Symbol, memoized
from .polynomials import Polynomial, polynomial

ZERO: Dim = sympy.S.Zero
ONE: Dim = sympy.S.One


@memoized
def symbol(name: str) -> Symbol:
    """An unknown size: an integer that is 0 or more. Any text is a legal name."""
    return sympy.Symbol(name, integer=True, nonnegative=True)


@memoized
def signed_symbol(name: str) -> Symbol:
    """An unknown integer of either sign."""
    return sympy.Symbol(name, integer=True)


def data_symbol(name: str, *, signed: bool = False) -> Symbol:
    """An integer that depends on the inputs' elements. No equation replaces an input size by one of these."""
    return DataSymbol(name, integer=True) if signed else DataSymbol(name, integer=True, nonnegative=True)


@memoized
def as_dim(x: DimLike) -> Dim:
    """The canonical form of an integer or a formula. Anything else raises `TypeError`."""
    return polynomial(x).dim


@memoized
def add(*xs: DimLike) -> Dim:
    return Polynomial.collect(term for x in xs for term in polynomial(x).terms.items()).dim


@memoized
def sub(a: DimLike, b: DimLike) -> Dim:
    return (polynomial(a) - polynomial(b)).dim


def neg(a: DimLike) -> Dim:
    return sub(0, a)


@memoized
def mul(*xs: DimLike) -> Dim:
    product = reduce(operator.mul, map(polynomial, xs), Polynomial.term(1))
    if any(abs(coefficient) > MAX_NUMBER for coefficient in product.terms.values()):
        raise TooLargeError
    return product.dim


@memoized
def exact_quotient(a: DimLike, b: DimLike) -> Dim | None:
    """The `q` with ``a == b*q`` as polynomials, or None if there is none or `b` is the number 0."""
    if not (divisor := polynomial(b)):
        return None
    quotient, rest = polynomial(a).divide(divisor)
    return None if rest else quotient.dim
