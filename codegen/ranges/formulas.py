"""Dims and conditions as expressions."""

from collections.abc import Mapping
from functools import reduce

from sympy import Symbol

from ...shapes import dims
from ...shapes.dims import Condition, Dim
from ...shapes.dims.polynomials import polynomial
from .expressions import Number, apply, folded, negation


class Formulas:
    def __init__(self, symbols: Mapping[Symbol, Number]) -> None:
        self._known: dict[Dim | Condition, Number] = dict(symbols.items())

    def define(self, symbol: Symbol, value: Number) -> None:
        self._known[symbol] = value

    def knowing(self, symbols: Mapping[Symbol, Number]) -> "Formulas":
        return Formulas({**self._known, **symbols})

    def __call__(self, formula: Dim | Condition) -> Number:
        if formula not in self._known:
            is_condition = isinstance(formula, Condition)
            self._known[formula] = self._condition(formula) if is_condition else self._sum(formula)
        return self._known[formula]

    def _sum(self, dim: Dim) -> Number:
        terms = sorted(polynomial(dim).terms.items(), key=lambda term: (term[1] < 0, not term[0]))
        total: Number = 0
        for monomial, coefficient in terms:
            term = folded("mul", [*map(self._atom, monomial), abs(coefficient)])
            total = apply("add" if coefficient > 0 else "sub", total, term)
        return total

    def _atom(self, atom: Dim) -> Number:
        if atom.is_Symbol:
            return self._known[atom]
        operands = list(map(self, atom.args))
        match atom:
            case dims.Select():
                return _select(*operands)
            case dims.Broadcast():
                return reduce(lambda a, b: _select(apply("equal", a, 1), b, a), operands)
        ops = {dims.FloorDiv: "floor_div", dims.Mod: "mod", dims.Min: "min", dims.Max: "max"}
        return folded(ops[type(atom)], operands)

    def _condition(self, condition: Condition) -> Number:
        match condition:
            case dims.NonNegative():
                return negation(apply("less", self(condition.args[0]), 0))
            case dims.IsZero():
                return apply("equal", self(condition.args[0]), 0)
            case dims.NonZero():
                return negation(apply("equal", self(condition.args[0]), 0))
            case dims.AllOf() | dims.AnyOf():
                return folded(
                    "min" if isinstance(condition, dims.AllOf) else "max", map(self, condition.args)
                )
        return int(bool(condition))


def _select(condition: Number, a: Number, b: Number) -> Number:
    return apply("add", apply("mul", condition, a), apply("mul", negation(condition), b))
