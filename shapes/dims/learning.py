"""Adding a condition to what is known, and drawing its consequences."""

from collections.abc import Iterator

from ..errors import ShapeError
from .arithmetic import as_dim
from .conditions import eq, ge, gt, lt
from .congruences import Congruences
from .evaluation import map_arguments
from .knowledge import Knowledge, topics
from .nodes import (
    FALSE,
    TRUE,
    AllOf,
    AnyOf,
    Condition,
    Dim,
    Function,
    IsZero,
    Mod,
    NonNegative,
    NonZero,
    Relation,
    Symbol,
    depends_on_data,
    functions_in,
    order,
    symbols_of,
)
from .polynomials import Polynomial, polynomial
from .simplification import Simplifier

MAX_REVISITS = 256
"""How many older conditions one new condition may lead us to look at again."""


class ContradictionError(ShapeError):
    """A condition cannot hold together with what is already known."""


def declare(known: Knowledge, formula: Dim | Condition) -> None:
    """Give the symbols of a formula their ages, unless they have them."""
    for symbol in sorted(symbols_of(formula).difference(known.ages), key=order):
        known.ages[symbol] = len(known.ages)


def learn(known: Knowledge, condition: Condition) -> bool:
    """Add a condition. Returns False, and leaves `known` unusable, if that shows a contradiction."""
    declare(known, condition)
    pending = [condition]
    revisits = known.inequalities.steps(MAX_REVISITS)
    while pending:
        condition = _sharpened(known, Simplifier(known)(pending.pop()))
        if condition is FALSE:
            return False
        if isinstance(condition, AllOf):
            pending += reversed(condition.args)
        elif isinstance(condition, IsZero) and (solution := _solution(known, condition)):
            pending += _eliminate(known, *solution)
        elif condition is not TRUE and condition not in known.conditions:
            known.conditions[condition] = None
            if not _index(known, condition):
                return False
            if pinned := _pinned_symbol(known):
                pending += _eliminate(known, *pinned)
            elif isinstance(condition, Relation):
                pending += _consequences(known, condition, revisits)
    return True


def _sharpened(known: Knowledge, condition: Condition) -> Condition:
    """``p >= 0`` is ``p == 0`` once ``p <= 0`` is known, and then ``p != 0`` is ``p < 0``."""
    if isinstance(condition, NonNegative | NonZero):
        dim = condition.args[0]
        if known.inequalities.nonnegative(-polynomial(dim)):
            return eq(dim, 0) if isinstance(condition, NonNegative) else lt(dim, 0)
        if isinstance(condition, NonZero) and known.inequalities.nonnegative(polynomial(dim)):
            return gt(dim, 0)
    return condition


def _solution(known: Knowledge, equation: IsZero) -> tuple[Symbol, Dim] | None:
    """A symbol to replace, and its value. Sums are preferred to differences, then younger symbols go."""
    p = polynomial(equation.args[0])
    if _function_value(p) is not None:
        return None
    solutions = []
    for atom in p.atoms:
        if atom.is_Symbol and (linear := p.linear_in(atom)) and abs(linear[0]) == 1:
            value = linear[1] * -linear[0]
            if atom not in symbols_of(value.dim) and depends_on_data(atom) >= depends_on_data(value.dim):
                is_sum = all(c > 0 for c in value.variable_part.terms.values())
                solutions.append(((is_sum, known.ages[atom]), atom, value.dim))
    return max(solutions, key=lambda solution: solution[0])[1:] if solutions else None


def _function_value(p: Polynomial) -> tuple[Function, Dim] | None:
    """The two sides of ``p == 0``, if it equates a function with a number or a symbol."""
    for atom in p.atoms:
        if isinstance(atom, Function) and (linear := p.linear_in(atom)) and abs(linear[0]) == 1:
            value = (linear[1] * -linear[0]).dim
            if value.is_Integer or (value.is_Symbol and not depends_on_data(value)):
                return atom, value
    return None


def _eliminate(known: Knowledge, symbol: Symbol, value: Dim) -> list[Condition]:
    """Replace a symbol. Returns what was known about it, which has to be learnt again."""
    displaced = [condition for condition in known.conditions if symbol in symbols_of(condition)]
    known.solved[symbol] = value
    if displaced:
        known.conditions = {c: None for c in known.conditions if symbol not in symbols_of(c)}
        known.values, known.congruences = {}, Congruences()
        known.inequalities = known.inequalities.blank()
        for condition in known.conditions:
            _index(known, condition)
    return [*reversed(displaced), ge(value, 0) if symbol.is_nonnegative else TRUE]


def _index(known: Knowledge, condition: Condition) -> bool:
    """File a condition where the simplifier looks for it. Returns False on a contradiction."""
    if not isinstance(condition, NonNegative | IsZero):
        return True
    p = polynomial(condition.args[0])
    known.inequalities.add(p)
    if isinstance(condition, IsZero):
        known.inequalities.add(-p)
        if sides := _function_value(p):
            atom, value = sides
            known.values[atom] = value
            if isinstance(atom, Mod) and atom.args[1].is_Integer and value.is_Integer:
                x, modulus = polynomial(atom.args[0]), int(atom.args[1])
                congruences = known.congruences.including(x.variable_part, modulus, int(value) - x.constant)
                if congruences is None:
                    return False
                known.congruences = congruences
    return all(low <= high for low, high in known.inequalities.narrowed.values())


def _pinned_symbol(known: Knowledge) -> tuple[Symbol, Dim] | None:
    """A symbol whose range has shrunk to one number, and that number."""
    for atom, (low, high) in known.inequalities.narrowed.items():
        if low == high and atom.is_Symbol:
            return atom, as_dim(int(low))
    return None


def _consequences(known: Knowledge, news: Relation, revisits: Iterator[int]) -> Iterator[Condition]:
    """What a new relation makes of the older conditions that share a symbol with it, newest first."""
    simplify = Simplifier(known)
    for old in known.recent():
        if old is news or topics(old).isdisjoint(topics(news)):
            continue
        if isinstance(old, AnyOf | NonZero) or functions_in(old):
            if next(revisits, None) is None:
                return
            if (new := _reworded(known, old, simplify)) != old:
                if isinstance(old, AnyOf):
                    del known.conditions[old]
                yield new


def _reworded(known: Knowledge, old: Condition, simplify: Simplifier) -> Condition:
    """A known condition with its parts simplified. As a whole, it would only simplify to `TRUE`."""
    if isinstance(old, AnyOf):
        return map_arguments(old, simplify)
    p = polynomial(old.args[0]).map_atoms(lambda x: simplify.function(x) if isinstance(x, Function) else x)
    new: Condition = type(old).build(p.dim)
    return _sharpened(known, new) if isinstance(old, NonZero) else new
