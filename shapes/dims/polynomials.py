"""Polynomials with integer coefficients over atoms: the form in which all arithmetic is done.

An atom is a symbol or one of our functions. SymPy's `Add` and `Mul` spend their time on assumptions and
flattening, so we compute on dictionaries and only assemble the result, in SymPy's own argument order.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cmp_to_key, reduce
from itertools import groupby
from typing import Any

import sympy

from .limits import MAX_DEGREE, MAX_PARTS, TooLargeError
from .nodes import Dim, DimLike, FloorDiv, Function, Max, Min, Mod, memoized, order

Monomial = tuple[Dim, ...]
"""Atoms in `order`, each as often as its power. The empty monomial is 1."""


@memoized
def monomial_product(a: Monomial, b: Monomial) -> Monomial:
    if len(a) + len(b) > MAX_DEGREE:
        raise TooLargeError
    return tuple(sorted(a + b, key=order))


@memoized
def monomial_quotient(a: Monomial, b: Monomial) -> Monomial | None:
    """``a / b``, if `b` divides `a`."""
    rest = list(a)
    for atom in b:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


@memoized
def monomial_order(monomial: Monomial) -> tuple[Any, ...]:
    """Higher degrees first. Multiplication keeps this order, which is why long division ends."""
    return -len(monomial), tuple(map(order, monomial))


class Polynomial:
    """An immutable sum of terms. No coefficient is 0."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None

    @staticmethod
    def term(coefficient: int, monomial: Monomial = ()) -> "Polynomial":
        return Polynomial({monomial: coefficient} if coefficient else {})

    @staticmethod
    def collect(terms: Iterable[tuple[Monomial, int]]) -> "Polynomial":
        total: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            total[monomial] = total.get(monomial, 0) + coefficient
        return Polynomial(total if all(total.values()) else {m: c for m, c in total.items() if c})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Polynomial, (self.terms,)  # Hashes differ between processes.

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, other: "Polynomial | int") -> "Polynomial":
        total = self.terms.copy()
        for monomial, coefficient in [((), other)] if isinstance(other, int) else other.terms.items():
            if coefficient := coefficient + total.pop(monomial, 0):
                total[monomial] = coefficient
        return Polynomial(total)

    def __neg__(self) -> "Polynomial":
        return self * -1

    def __sub__(self, other: "Polynomial | int") -> "Polynomial":
        return self + -other

    def __mul__(self, other: "Polynomial | int") -> "Polynomial":
        if isinstance(other, int):
            if other == 1:
                return self
            return Polynomial({m: c * other for m, c in self.terms.items()} if other else {})
        if len(self.terms) * len(other.terms) > MAX_PARTS:
            raise TooLargeError
        return Polynomial.collect(
            (monomial_product(m, n), c * d) for m, c in self.terms.items() for n, d in other.terms.items()
        )

    def __floordiv__(self, divisor: int) -> "Polynomial":
        """Each coefficient divided and rounded down."""
        return self if divisor == 1 else Polynomial.collect((m, c // divisor) for m, c in self.terms.items())

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def is_constant(self) -> bool:
        return not any(self.terms)

    @property
    def variable_part(self) -> "Polynomial":
        return self - self.constant if () in self.terms else self

    @property
    def stride(self) -> int:
        """The gcd of all coefficients but the constant: any two values differ by a multiple of it."""
        return math.gcd(*[c for m, c in self.terms.items() if m])

    @property
    def leading(self) -> tuple[Monomial, int]:
        monomial = min(self.terms, key=monomial_order)
        return monomial, self.terms[monomial]

    @property
    def atoms(self) -> tuple[Dim, ...]:
        return tuple(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    @property
    def lone_atom(self) -> Dim | None:
        """The `x` of ``a*x + b``, for integers `a` and `b`."""
        monomials = [monomial for monomial in self.terms if monomial]
        return monomials[0][0] if len(monomials) == 1 and len(monomials[0]) == 1 else None

    @property
    def common_monomial(self) -> Monomial:
        """The greatest monomial that divides every term."""
        common: Monomial = ()
        for atom in min(self.terms, key=len, default=()):
            larger = (*common, atom)
            if all(monomial_quotient(monomial, larger) is not None for monomial in self.terms):
                common = larger
        return common

    def where(self, keep: Callable[[Monomial, int], bool]) -> "Polynomial":
        return Polynomial({m: c for m, c in self.terms.items() if keep(m, c)})

    def split(self, factor: Monomial) -> tuple["Polynomial", "Polynomial"]:
        """``(q, r)`` with ``self == q*factor + r``, where `factor` divides no term of `r`."""
        multiples, rest = {}, {}
        for monomial, coefficient in self.terms.items():
            if (cofactor := monomial_quotient(monomial, factor)) is None:
                rest[monomial] = coefficient
            else:
                multiples[cofactor] = coefficient
        return Polynomial(multiples), Polynomial(rest)

    def linear_in(self, atom: Dim) -> tuple[int, "Polynomial"] | None:
        """``(k, r)`` with ``self == k*atom + r``, if no term of `r` has `atom` as a factor."""
        coefficient, rest = self.split((atom,))
        return (coefficient.constant, rest) if coefficient and coefficient.is_constant else None

    def divide(self, divisor: "Polynomial") -> tuple["Polynomial", "Polynomial"]:
        """``(q, r)`` with ``self == q*divisor + r``, where the divisor's leading term divides none of `r`."""
        lead, lead_coefficient = divisor.leading
        quotient, rest = Polynomial({}), self
        while step := rest.split(lead)[0].where(lambda _, c: c % lead_coefficient == 0):
            step //= lead_coefficient
            quotient, rest = quotient + step, rest - step * divisor
        return quotient, rest

    def map_atoms(self, image: Callable[[Dim], DimLike]) -> "Polynomial":
        images = {atom: new for atom in self.atoms if (new := image(atom)) is not atom}
        if not images:
            return self
        terms: list[tuple[Monomial, int]] = []
        for monomial, coefficient in self.terms.items():
            factors = (polynomial(images.get(atom, atom)) for atom in monomial)
            terms += reduce(operator.mul, factors, Polynomial.term(coefficient)).terms.items()
        return Polynomial.collect(terms)

    def replace(self, atom: Dim, value: DimLike) -> "Polynomial":
        """With `value` wherever `atom` is a factor. The insides of other atoms stay as they are."""
        return self.map_atoms(lambda other: value if other == atom else other)

    @property
    def dim(self) -> Dim:
        return _assemble(self)


@memoized
def polynomial(x: DimLike) -> Polynomial:
    """Expand a dim, an integer, or what SymPy's operators make of them."""
    if isinstance(x, sympy.Symbol | Function):
        return Polynomial({(x,): 1})
    if isinstance(x, sympy.Add):
        return Polynomial.collect(term for arg in x.args for term in polynomial(arg).terms.items())
    if isinstance(x, sympy.Mul):
        return reduce(operator.mul, map(polynomial, x.args))
    if isinstance(x, sympy.Pow) and x.exp.is_Integer and x.exp.p > 0:
        return reduce(operator.mul, [polynomial(x.base)] * x.exp.p)
    if isinstance(x, sympy.floor):
        return polynomial(FloorDiv(*x.args[0].as_numer_denom()))
    if isinstance(x, sympy.ceiling):
        return -polynomial(FloorDiv(*(-x.args[0]).as_numer_denom()))
    if ours := {sympy.Mod: Mod, sympy.Min: Min, sympy.Max: Max}.get(type(x)):
        return polynomial(ours(*x.args))  # type: ignore[union-attr]
    try:
        return Polynomial.term(int(operator.index(x)))
    except TypeError:
        raise TypeError(f"a dim is an integer or a formula in integers, not {x!r}") from None


_sympy_order = cmp_to_key(memoized(sympy.Basic.compare))


def _join(operation: type[sympy.Expr], number: int, args: list[Dim]) -> Dim:
    """What ``operation(number, *args)`` gives, when no arguments combine."""
    args.sort(key=_sympy_order)
    if number != operation.identity.p:
        args.insert(0, sympy.Integer(number))
    return operation._from_args(args, is_commutative=True)


@memoized
def _assemble_term(monomial: Monomial, coefficient: int) -> Dim:
    powers = [(atom, len(list(repeats))) for atom, repeats in groupby(monomial)]
    factors = [atom if n == 1 else sympy.Pow(atom, n, evaluate=False) for atom, n in powers]
    return _join(sympy.Mul, coefficient, factors)


@memoized
def _assemble(p: Polynomial) -> Dim:
    return _join(sympy.Add, p.constant, [_assemble_term(m, c) for m, c in p.terms.items() if m])
