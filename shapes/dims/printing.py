"""Dims and conditions as Python expressions: ``+ - * // %``, `min`, `max`, comparisons and conditionals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple

import sympy

from .intervals import ALWAYS
from .nodes import (
    AllOf,
    Broadcast,
    Condition,
    Dim,
    DimLike,
    Division,
    Extremum,
    FloorDiv,
    IsZero,
    Junction,
    Max,
    Mod,
    Node,
    NonNegative,
    Relation,
    Select,
    Symbol,
)
from .polynomials import Monomial, Polynomial, monomial_order, polynomial

_LONG = 60
"""Past this many characters, being short matters more to a formula than being plain."""
_PATH = re.compile(r"[^\W\d]\w*(\.\w+|\[[^]]*\])*")
"""A name such as ``x.shape[0]``, which nobody takes for a formula."""


def to_python(formula: DimLike | Condition, name_of: Callable[[Symbol], str]) -> str:
    """An expression with the formula's value at every size. `name_of` gives each symbol's identifier."""
    return _Printer(name_of).formula(formula).text


def to_text(formula: DimLike | Condition) -> str:
    """The formula in Python's syntax, for people. A name such as ``'past + 1'`` is in quotes."""
    if isinstance(formula, sympy.Symbol) and _PATH.fullmatch(formula.name):
        return str(formula.name)
    return _brief(formula, _quoted_name)


def to_stored_text(formula: DimLike | Condition) -> str:
    """The formula for a model or for JSON, where names are as the model spells them. Never `eval` it."""
    return str(formula.name) if isinstance(formula, sympy.Symbol) else _brief(formula, _own_name)


def to_operand_text(node: Node) -> str:
    """Text that SymPy's printer can put inside a sum."""
    code = _Printer(_own_name).formula(node)
    return code.text if isinstance(node, Condition) else code.at(Binding.SUM)


def to_lambdified(node: Node, printer: Any, *, on_arrays: bool) -> str:
    """Text that one of SymPy's code printers, and so `sympy.lambdify`, can use as any operand."""
    ours = _ArrayPrinter(printer._print, printer._module_format) if on_arrays else _Printer(printer._print)
    return ours.formula(node).at(Binding.ATOM)


def _brief(formula: DimLike | Condition, name_of: Callable[[Symbol], str]) -> str:
    text = to_python(formula, name_of)
    return text if len(text) <= _LONG else _TersePrinter(name_of).formula(formula).text


def _quoted_name(symbol: Symbol) -> str:
    return _own_name(symbol) if _PATH.fullmatch(symbol.name) else repr(symbol.name)


def _own_name(symbol: Symbol) -> str:
    """A name such as ``past + 1`` is one operand, so it gets brackets."""
    name: str = symbol.name
    return name if name.isidentifier() else f"({name})"


class Binding(IntEnum):
    """How tightly Python's operators hold their operands."""

    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    COMPARISON = auto()
    SUM = auto()
    QUOTIENT = auto()  # Python ranks it with products, but 2*(a//b) needs its brackets.
    PRODUCT = auto()
    ATOM = auto()


class Code(NamedTuple):
    text: str
    binding: Binding

    def at(self, needed: Binding) -> str:
        """The text, in brackets if it binds less tightly than is needed."""
        return self.text if self.binding >= needed else f"({self.text})"


@dataclass(frozen=True)
class _Printer:
    name_of: Callable[[Symbol], str]

    def formula(self, formula: DimLike | Condition) -> Code:
        return self.condition(formula) if isinstance(formula, Condition) else self.sum(polynomial(formula))

    def sum(self, p: Polynomial) -> Code:
        if p.is_constant:
            return Code(str(p.constant), Binding.ATOM if p.constant >= 0 else Binding.SUM)
        terms = sorted(p.terms.items(), key=lambda term: (not term[0], term[1] < 0, monomial_order(term[0])))
        if terms[0][1] < 0 < p.constant:  # 512 - n, not -n + 512.
            terms.insert(0, terms.pop())
        (monomial, coefficient), *rest = terms
        first = self.product(monomial, abs(coefficient))
        if coefficient > 0 and not rest:
            return first
        text = first.at(Binding.SUM) if coefficient > 0 else "-" + first.at(Binding.PRODUCT)
        for monomial, coefficient in rest:
            text += " + " if coefficient > 0 else " - "
            text += self.product(monomial, abs(coefficient)).at(Binding.QUOTIENT)
        return Code(text, Binding.SUM)

    def product(self, monomial: Monomial, coefficient: int) -> Code:
        factors = [self.atom(atom) for atom in monomial]
        if coefficient != 1 or not factors:
            factors.insert(0, Code(str(coefficient), Binding.ATOM))
        if len(factors) == 1:
            return factors[0]
        return Code("*".join(factor.at(Binding.ATOM) for factor in factors), Binding.PRODUCT)

    def atom(self, atom: Dim) -> Code:
        if atom.is_Symbol:
            return Code(self.name_of(atom), Binding.ATOM)
        args = [self.formula(arg) for arg in atom.args]
        match atom:
            case Division():
                x, d = (arg.at(Binding.ATOM) for arg in args)
                text = f"{x}//{d}" if isinstance(atom, FloorDiv) else f"{x} % {d}"
                if ALWAYS.nonzero(polynomial(atom.args[1])):
                    return Code(text, Binding.QUOTIENT)
                return Code(f"{text} if {args[1].at(Binding.OR)} else 0", Binding.CONDITIONAL)
            case Extremum():
                name = "max" if isinstance(atom, Max) else "min"
                return Code(f"{name}({', '.join(arg.text for arg in args)})", Binding.ATOM)
            case Select():
                condition, a, b = (arg.at(Binding.OR) for arg in args)
                return Code(f"{a} if {condition} else {b}", Binding.CONDITIONAL)
        assert isinstance(atom, Broadcast)  # Not max: 0 broadcasts with 1 to give 0.
        *tested, last = (arg.at(Binding.SUM) for arg in args)
        return Code("".join(f"{size} if {size} != 1 else " for size in tested) + last, Binding.CONDITIONAL)

    def condition(self, condition: Condition) -> Code:
        if isinstance(condition, Relation):
            return self.relation(condition)
        if isinstance(condition, Junction):
            word, binding = (" and ", Binding.AND) if isinstance(condition, AllOf) else (" or ", Binding.OR)
            operands = _in_reading_order(condition)
            return Code(word.join(self.condition(c).at(Binding.COMPARISON) for c in operands), binding)
        return Code(str(bool(condition)), Binding.ATOM)

    def relation(self, relation: Relation) -> Code:
        """Each term goes to the side where it is positive, and the shorter side comes first."""
        p = polynomial(relation.args[0])
        left = p.where(lambda monomial, coefficient: bool(monomial) and coefficient > 0)
        right = left - p
        sign = ">=" if isinstance(relation, NonNegative) else "==" if isinstance(relation, IsZero) else "!="
        if sign == ">=" and right.constant == 1:
            if not right.is_constant:
                sign, right = ">", right - 1
            elif isinstance(left.dim, Mod) and ALWAYS.nonnegative(left):
                sign, right = "!=", right - 1
        if not left or 0 < len(right.variable_part.terms) < len(left.terms):
            left, right, sign = right.variable_part, left - right.constant, sign.replace(">", "<")
        return Code(
            f"{self.sum(left).at(Binding.SUM)} {sign} {self.sum(right).at(Binding.SUM)}", Binding.COMPARISON
        )


def _in_reading_order(junction: Junction) -> Sequence[Condition]:
    """A list of the values of one formula ascends."""
    operands: tuple[Condition, ...] = junction.args
    if not all(isinstance(operand, IsZero) for operand in operands):
        return operands
    sides = [polynomial(operand.args[0]) for operand in operands]
    is_list = len({side.variable_part for side in sides}) == 1
    return sorted(operands, key=lambda x: -polynomial(x.args[0]).constant) if is_list else operands


class _TersePrinter(_Printer):
    """Writes a product of quotients that are rounded up as ``(-h//4)*(-w//4)``, in which the signs cancel."""

    def product(self, monomial: Monomial, coefficient: int) -> Code:
        ceilings = [k for k, atom in enumerate(monomial) if _is_ceiling(atom)]
        if not (paired := ceilings[: len(ceilings) // 2 * 2]):
            return super().product(monomial, coefficient)
        factors = [] if coefficient == 1 else [str(coefficient)]
        for k, atom in enumerate(monomial):
            if k in paired:
                dividend = self.sum(polynomial(atom.args[0]).variable_part).at(Binding.ATOM)
                factors.append(f"(-{dividend}//{atom.args[1]})")
            else:
                factors.append(self.atom(atom).at(Binding.ATOM))
        return Code("*".join(factors), Binding.PRODUCT)


def _is_ceiling(atom: Dim) -> bool:
    """Whether it is ``(x + d - 1)//d``, for a number ``d >= 2``."""
    if not isinstance(atom, FloorDiv) or not atom.args[1].is_Integer:
        return False
    return polynomial(atom.args[0]).constant == int(atom.args[1]) - 1 > 0


@dataclass(frozen=True)
class _ArrayPrinter(_Printer):
    """Code without branches, so that a symbol may stand for a NumPy array of sizes."""

    imported: Callable[[str], str]
    """Makes a dotted name available to the code, and says what to call it there."""

    def atom(self, atom: Dim) -> Code:
        if atom.is_Symbol or (isinstance(atom, Division) and ALWAYS.nonzero(polynomial(atom.args[1]))):
            return super().atom(atom)
        args = [self.formula(arg).at(Binding.ATOM) for arg in atom.args]
        match atom:
            case FloorDiv():
                x, d = args
                return Code(f"({d} != 0)*{x}//({d} + ({d} == 0))", Binding.QUOTIENT)
            case Mod():
                x, d = args
                return Code(f"{x} % ({d} + ({d} == 0))", Binding.QUOTIENT)
            case Extremum():
                pairwise = self.imported("numpy.maximum" if isinstance(atom, Max) else "numpy.minimum")
                return Code(
                    f"{self.imported('functools.reduce')}({pairwise}, [{', '.join(args)}])", Binding.ATOM
                )
            case Select():
                return self.first_that_holds(args[:1], args[1:])
        return self.first_that_holds([f"{size} != 1" for size in args[:-1]], args)

    def first_that_holds(self, tests: list[str], options: list[str]) -> Code:
        """The last option has no test. Indexing by ``()`` turns an array of rank 0 into a number."""
        arguments = f"[{', '.join(tests)}], [{', '.join(options[:-1])}], {options[-1]}"
        return Code(f"{self.imported('numpy.select')}({arguments})[()]", Binding.ATOM)

    def condition(self, condition: Condition) -> Code:
        if not isinstance(condition, Junction):
            return super().condition(condition)
        sign, binding = (" & ", Binding.AND) if isinstance(condition, AllOf) else (" | ", Binding.OR)
        return Code(sign.join(self.condition(c).at(Binding.ATOM) for c in condition.args), binding)
