"""Comparisons of dims, and their conjunctions and disjunctions, in a canonical form.

Every rewrite here is an equivalence at all values of the symbols.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanAtom

from .division import floordiv, mod
from .inequalities import MAX_OPTIONS, tightened
from .intervals import ALWAYS, Interval
from .nodes import (
    FALSE,
    AllOf,
    AnyOf,
    Choice,
    Condition,
    DimLike,
    Extremum,
    FloorDiv,
    IsZero,
    Junction,
    Mod,
    NonNegative,
    NonZero,
    Relation,
    Select,
    Truth,
    builds,
    memoized,
    order,
    truth,
)
from .polynomials import Polynomial, polynomial


@memoized
def ge(a: DimLike, b: DimLike) -> Condition:
    return _nonnegative(polynomial(a) - polynomial(b))


@memoized
def gt(a: DimLike, b: DimLike) -> Condition:
    return _nonnegative(polynomial(a) - polynomial(b) - 1)


def le(a: DimLike, b: DimLike) -> Condition:
    return ge(b, a)


def lt(a: DimLike, b: DimLike) -> Condition:
    return gt(b, a)


@memoized
def eq(a: DimLike, b: DimLike) -> Condition:
    return _zero(polynomial(a) - polynomial(b))


def ne(a: DimLike, b: DimLike) -> Condition:
    return negate(eq(a, b))


builds(NonNegative)(lambda x: ge(x, 0))
builds(IsZero)(lambda x: eq(x, 0))
builds(NonZero)(lambda x: ne(x, 0))


@builds(AllOf)
def all_of(*conditions: Condition | bool) -> Condition:
    return _join(AllOf, conditions)


@builds(AnyOf)
def any_of(*conditions: Condition | bool) -> Condition:
    return _join(AnyOf, conditions)


@memoized
def negate(condition: Condition) -> Condition:
    match condition:
        case NonNegative():
            return lt(condition.args[0], 0)
        case NonZero():
            return eq(condition.args[0], 0)
        case IsZero():
            p = polynomial(condition.args[0])
            low, high = ALWAYS.interval(p)
            if low == 0 or high == 0:  # At the end of a range, only one side is left.
                return _nonnegative((p if low == 0 else -p) - 1)
            return NonZero.verbatim(p.dim)
        case AllOf():
            return any_of(*map(negate, condition.args))
        case AnyOf():
            return all_of(*map(negate, condition.args))
    return truth(not condition)


def as_condition(x: Any) -> Condition:
    """Our form of a condition, a bool, or what SymPy's comparisons and ``& | ~`` make."""
    if isinstance(x, Condition):
        return x
    if isinstance(x, bool | BooleanAtom):
        return truth(x)
    comparisons: dict[type, Callable[[DimLike, DimLike], Condition]]
    comparisons = {sympy.Eq: eq, sympy.Ne: ne, sympy.Le: le, sympy.Lt: lt, sympy.Ge: ge, sympy.Gt: gt}
    if compare := comparisons.get(type(x)):
        return compare(*x.args)
    if isinstance(x, sympy.And | sympy.Or):
        return (all_of if isinstance(x, sympy.And) else any_of)(*x.args)
    if isinstance(x, sympy.Not):
        return negate(as_condition(x.args[0]))
    raise TypeError(f"a condition compares dims, as le(n, 512) does, but got {x!r}")


def _nonnegative(p: Polynomial) -> Condition:
    """``p >= 0``."""
    p = tightened(p)
    low, high = ALWAYS.interval(p)
    if low >= 0 or high < 0:
        return truth(low >= 0)
    atom = p.lone_atom
    if isinstance(atom, FloorDiv) and atom.args[1].is_Integer:
        # x//d + c >= 0 is x + c*d >= 0, and c - x//d >= 0 is (c + 1)*d > x, if d >= 1.
        x, d = map(polynomial, atom.args)
        return _nonnegative(x + d * p.constant if p.terms[atom,] > 0 else d * (p.constant + 1) - x - 1)
    if (opened := _without_choice(p, _nonnegative)) is not None:
        return opened
    if high == 0:
        return _zero(p)
    if low == -1 and len(p.terms) == 2 and len((p + 1).common_monomial) > 1:
        return negate(_zero(p + 1))  # x*y >= 1 is x*y != 0, if it is never negative.
    return NonNegative.verbatim(p.dim)


def _zero(p: Polynomial) -> Condition:
    """``p == 0``."""
    if p.is_constant:
        return truth(not p)
    if p.constant % p.stride or not ALWAYS.interval(p).includes(0):
        return FALSE
    p //= p.stride if p.leading[1] > 0 else -p.stride
    if (common := p.common_monomial) and p.lone_atom is None:  # x*y == 0 is x == 0 or y == 0.
        return any_of(*(eq(atom, 0) for atom in common), _zero(p.split(common)[0]))
    atom = p.lone_atom
    if isinstance(atom, FloorDiv | Mod) and atom.args[1].is_Integer:
        x, d, value = polynomial(atom.args[0]), int(atom.args[1]), -p.constant
        if isinstance(atom, FloorDiv):  # x//d == v is v*d <= x < (v + 1)*d.
            return all_of(_nonnegative(x - value * d), _nonnegative(-x + (value * d + d - 1)))
        if x.constant:  # (y + c)%d == v is y%d == (v - c)%d, if 0 <= v < d.
            return eq(mod(x.variable_part.dim, d), (value - x.constant) % d)
    if (opened := _without_choice(p, _zero)) is not None:
        return opened
    if (congruence := _as_congruence(p)) is not None:
        return congruence
    return IsZero.verbatim(p.dim)


def _as_congruence(p: Polynomial) -> Condition | None:
    """``y - d*((y + c)//d) + k == 0`` is ``(y + c)%d == c - k``."""
    for atom in p.atoms:
        if isinstance(atom, FloorDiv) and (linear := p.linear_in(atom)) and abs(linear[0]) > 1:
            d = abs(linear[0])
            y = linear[1] * (-1 if linear[0] > 0 else 1)  # The equation is y == d*atom.
            for shift in (0, d - 1) if d > MAX_OPTIONS else range(d):
                offset = polynomial(floordiv((y.variable_part + shift).dim, d)) - polynomial(atom)
                if offset.is_constant:
                    left_over = shift - y.constant - d * offset.constant
                    return eq(mod((y.variable_part + shift).dim, d), left_over)
    return None


def _without_choice(p: Polynomial, relation: Callable[[Polynomial], Condition]) -> Condition | None:
    """``relation(p)`` in terms of the options of the one choice in `p`, if that is no more complex."""
    choices = [atom for atom in p.atoms if isinstance(atom, Choice)]
    if len(choices) != 1 or len((atom := choices[0]).options) > MAX_OPTIONS:
        return None
    if not (linear := p.linear_in(atom)):
        return None
    values = [polynomial(option) * linear[0] + linear[1] for option in atom.options]
    if isinstance(atom, Select):
        condition, (then, otherwise) = atom.args[0], map(relation, values)
        if isinstance(then, Truth):
            return any_of(condition, otherwise) if then else all_of(negate(condition), otherwise)
        if isinstance(otherwise, Truth):
            return any_of(negate(condition), then) if otherwise else all_of(condition, then)
    if isinstance(atom, Extremum):
        greatest = atom.sign * linear[0] > 0  # p is the greatest of the values, or else the least.
        if relation is _nonnegative:
            opened = (any_of if greatest else all_of)(*map(relation, values))
        else:  # One value is 0, and none is beyond it.
            within = (_nonnegative(-value if greatest else value) for value in values)
            opened = all_of(any_of(*map(relation, values)), *within)
        if isinstance(opened, Truth) or _subject(opened) is not None:
            return opened
    return None


@memoized
def _join(kind: type[Junction], conditions: tuple[Condition | bool, ...]) -> Condition:
    neutral = truth(kind is AllOf)
    groups: dict[Polynomial | Condition, list[Condition]] = {}
    for condition in _operands(kind, map(as_condition, conditions)):
        groups.setdefault(_subject(condition) or condition, []).append(condition)
    merged = (
        _solved(subject, kind.verbatim(*group))
        if len(group) > 1 and isinstance(subject, Polynomial)
        else group[0]
        for subject, group in groups.items()
    )
    operands = set(_operands(kind, merged)) - {neutral}
    if any(isinstance(operand, Truth) for operand in operands):
        return negate(neutral)
    # a and (a or b) is a; a or (a and b) is a.
    kept = [c for c in operands if not (isinstance(c, Junction) and operands.intersection(c.args))]
    return _verbatim(kind, kept)


def _operands(kind: type[Junction], conditions: Iterable[Condition]) -> Iterator[Condition]:
    for condition in conditions:
        yield from condition.args if isinstance(condition, kind) else [condition]


def _verbatim(kind: type[Junction], conditions: Iterable[Condition]) -> Condition:
    operands = sorted(set(_operands(kind, conditions)), key=order)
    if len(operands) > 1:
        return kind.verbatim(*operands)
    return operands[0] if operands else truth(kind is AllOf)


@memoized
def _subject(condition: Condition) -> Polynomial | None:
    """The polynomial, if there is one, that the whole condition only compares with numbers."""
    if isinstance(condition, Relation):
        p = polynomial(condition.args[0]).variable_part
        return p if p.leading[1] > 0 else -p
    subjects = set(map(_subject, condition.args)) if isinstance(condition, Junction) else set()
    return subjects.pop() if len(subjects) == 1 else None


def _holds_at(condition: Condition, value: int) -> bool:
    """Whether a condition holds when its subject has this value."""
    if isinstance(condition, Junction):
        return (all if isinstance(condition, AllOf) else any)(_holds_at(c, value) for c in condition.args)
    p = polynomial(condition.args[0])
    difference = p.constant + (value if p.leading[1] > 0 else -value)
    return (
        difference >= 0
        if isinstance(condition, NonNegative)
        else (difference == 0) == isinstance(condition, IsZero)
    )


def _turning_points(condition: Condition) -> set[int]:
    """Values of the subject at which the condition may differ from what it is just below."""
    if isinstance(condition, Junction):
        return set().union(*map(_turning_points, condition.args))
    p = polynomial(condition.args[0])
    root = -p.constant if p.leading[1] > 0 else p.constant
    return {root, root + 1}


def _solved(subject: Polynomial, condition: Condition) -> Condition:
    """The shortest way to say which values of its subject a condition allows."""
    whole = ALWAYS.interval(subject)
    points = sorted(point for point in _turning_points(condition) if whole.low < point <= whole.high)
    pieces = [Interval(low, end - 1) for low, end in pairwise([whole.low, *points, whole.high + 1])]
    runs = []
    for holds, run in groupby(
        pieces, lambda piece: _holds_at(condition, int(min(max(0, piece.low), piece.high)))
    ):
        if holds:
            adjacent = list(run)
            runs.append(Interval(adjacent[0].low, adjacent[-1].high))

    def within(low: float, high: float) -> list[Condition]:
        if low == high:
            return [IsZero.verbatim((subject - int(low)).dim)]
        ends = [subject - int(low)] if low > whole.low else []
        ends += [-subject + int(high)] if high < whole.high else []
        return [NonNegative.verbatim(end.dim) for end in ends]

    is_list = len(runs) > 1 and all(run.low == run.high for run in runs)  # Such as 1 or 3.
    if runs and not is_list and all(after.low - before.high == 2 for before, after in pairwise(runs)):
        holes = [NonZero.verbatim((subject - int(run.high + 1)).dim) for run in runs[:-1]]
        return _verbatim(AllOf, within(runs[0].low, runs[-1].high) + holes)
    return _verbatim(AnyOf, (_verbatim(AllOf, within(*run)) for run in runs))
