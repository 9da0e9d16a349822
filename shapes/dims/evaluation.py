"""Putting numbers or other formulas in the place of symbols, and deciding choices."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, cast

from .arithmetic import as_dim
from .conditions import eq, ge, le
from .nodes import (
    AllOf,
    AnyOf,
    Broadcast,
    Condition,
    Dim,
    DimLike,
    FloorDiv,
    Formula,
    IsZero,
    Max,
    Min,
    Mod,
    Node,
    NonNegative,
    NonZero,
    Select,
    Symbol,
    Truth,
)
from .polynomials import polynomial


def evaluate(dim: DimLike, sizes: Mapping[Symbol, int]) -> int:
    """The value of a dim. A symbol that is needed and missing raises `KeyError`."""
    terms = polynomial(dim).terms.items()
    return sum(c * math.prod([_atom_value(atom, sizes) for atom in monomial]) for monomial, c in terms)


def _atom_value(atom: Dim, sizes: Mapping[Symbol, int]) -> int:
    if atom.is_Symbol:
        return operator.index(sizes[atom])
    if isinstance(atom, Select):
        condition, a, b = atom.args
        return evaluate(a if holds(condition, sizes) else b, sizes)
    values = [evaluate(arg, sizes) for arg in atom.args]
    match atom:
        case FloorDiv():
            return values[0] // values[1] if values[1] else 0
        case Mod():
            return values[0] % values[1] if values[1] else 0
        case Min():
            return min(values)
        case Max():
            return max(values)
    return next((value for value in values if value != 1), 1)


def holds(condition: Condition, sizes: Mapping[Symbol, int]) -> bool:
    """Whether a condition is true at these sizes."""
    match condition:
        case NonNegative():
            return evaluate(condition.args[0], sizes) >= 0
        case IsZero():
            return evaluate(condition.args[0], sizes) == 0
        case NonZero():
            return evaluate(condition.args[0], sizes) != 0
        case AllOf():
            return all(holds(operand, sizes) for operand in condition.args)
        case AnyOf():
            return any(holds(operand, sizes) for operand in condition.args)
    return bool(condition)


def map_arguments(formula: Formula, image: Callable[[Formula], Formula]) -> Formula:
    """Rebuild a formula from the images of its parts: a node's arguments, or a polynomial's atoms."""
    if isinstance(formula, Truth) or getattr(formula, "is_Symbol", False):
        return formula
    if isinstance(formula, Node):
        args = tuple(map(image, formula.args))
        return formula if args == formula.args else type(formula).build(*args)
    return cast(Formula, polynomial(formula).map_atoms(image).dim)


def substitute(formula: Formula, replacements: Mapping[Dim, DimLike]) -> Formula:
    """Replace symbols or whole atoms, all at once, and simplify what results."""

    @cache
    def image(part: Any) -> Any:
        return as_dim(replacements[part]) if part in replacements else map_arguments(part, image)

    result: Formula = image(formula)
    return result


def resolve(dim: DimLike, decide: Callable[[Condition], bool]) -> Dim:
    """Remove every Min, Max, Select and Broadcast, from the inside out, by asking `decide`."""

    def ask(condition: Condition) -> bool:
        return bool(condition) if isinstance(condition, Truth) else decide(condition)

    def winner(kind: type, a: Dim, b: Dim) -> Dim:
        if kind is Broadcast:
            return a if ask(eq(a, b)) or not ask(eq(a, 1)) else b
        return a if ask(le(a, b) if kind is Min else ge(a, b)) else b

    @cache
    def image(part: Dim) -> Dim:
        if isinstance(part, Select):  # Nothing is asked about the side that is not taken.
            condition, a, b = part.args
            return image(a if ask(image(condition)) else b)
        if isinstance(part, Min | Max | Broadcast):
            best, *others = map(image, part.args)
            for other in others:
                best = winner(type(part), best, other)
            return best
        return map_arguments(part, image)

    return image(as_dim(dim))
