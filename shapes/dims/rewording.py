"""Shorter words for a condition, found by going through cases. It costs too much to be part of `simplify`."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from .arithmetic import add
from .conditions import all_of, any_of, eq, ge, le, ne, negate
from .division import mod
from .evaluation import holds, substitute
from .facts import Facts
from .learning import ContradictionError
from .nodes import (
    AnyOf,
    Broadcast,
    Choice,
    Condition,
    Dim,
    Division,
    Min,
    Select,
    functions_in,
    size,
    symbols_of,
)
from .printing import to_text

_MAX_CHOICES = 3
_MAX_SIZE = 48
_MAX_CASES = 12
_MAX_STEPS = 3000
"""In all. Each case asks many questions, and each of those may go through cases of its own."""
_MAX_PERIOD = 256


def plainest(facts: Facts, condition: Condition) -> Condition:
    """A condition that is the same wherever the facts hold, and no longer than their `simplify` makes it."""
    return _as_remainder(_without_choices(facts, facts.simplify(condition)))


def _as_remainder(condition: Condition) -> Condition:
    """``h//8 == (h + 4)//8`` is ``h % 8 <= 3``: a periodic condition is settled by one period."""
    divisors = [function.args[1] for function in functions_in(condition) if isinstance(function, Division)]
    symbols = symbols_of(condition)
    if len(symbols) != 1 or not divisors or not all(divisor.is_Integer for divisor in divisors):
        return condition
    (symbol,), period = symbols, math.lcm(*map(int, divisors))
    if period > _MAX_PERIOD or not symbol.is_nonnegative:
        return condition
    if substitute(condition, {symbol: add(symbol, period)}) != condition:
        return condition
    remainder = mod(symbol, period)
    allowed = [eq(remainder, k) for k in range(period) if holds(condition, {symbol: k})]
    return min(condition, any_of(*allowed), key=_length)


def _without_choices(facts: Facts, condition: Condition) -> Condition:
    """The condition without `min`, `max` and their kin, if that is shorter."""
    choices = sum(isinstance(function, Choice) for function in functions_in(condition))
    if not 0 < choices <= _MAX_CHOICES or size(condition) > _MAX_SIZE:
        return condition
    facts = facts._within(iter(range(_MAX_STEPS)))
    cases = list(islice(_cases(facts, condition, ()), _MAX_CASES + 1))
    if len(cases) > _MAX_CASES:
        return condition
    alternatives = list(dict.fromkeys(_widened(facts, case, condition) for case in cases))
    for candidate in sorted(alternatives, key=_length, reverse=True):
        others = [other for other in alternatives if other is not candidate]
        if _implies(facts, [candidate], any_of(*others)):
            alternatives = others
    return min(condition, any_of(*alternatives), key=_length)


def _cases(
    facts: Facts, condition: Condition, path: tuple[Condition, ...]
) -> Iterator[tuple[Condition, ...]]:
    """Conjunctions without choices, of which one holds exactly where `condition` and `path` do."""
    if (supposed := _supposing(facts, path)) is None:
        return
    condition = supposed.simplify(condition)
    choice = next((function for function in functions_in(condition) if isinstance(function, Choice)), None)
    if choice is None:
        options = condition.args if isinstance(condition, AnyOf) else [condition]
        yield from ((*path, option) for option in options if _supposing(supposed, [option]) is not None)
        return
    for option, premise in _options(choice):
        yield from _cases(facts, substitute(condition, {choice: option}), (*path, premise))


def _options(choice: Choice) -> Iterator[tuple[Dim, Condition]]:
    """Each value of a choice, and where it is the one."""
    if isinstance(choice, Select):
        yield from zip(choice.options, (choice.args[0], negate(choice.args[0])), strict=True)
        return
    for option in choice.options:
        others = [other for other in choice.options if other is not option]
        if isinstance(choice, Broadcast):
            yield option, any_of(ne(option, 1), all_of(*(eq(x, 1) for x in others)))
        else:
            wins = le if isinstance(choice, Min) else ge
            yield option, all_of(*(wins(option, other) for other in others))


def _widened(facts: Facts, case: Sequence[Condition], goal: Condition) -> Condition:
    """`case` without the parts that it does not need in order to imply `goal`."""
    parts = list(dict.fromkeys(case))
    for part in sorted(parts, key=_length, reverse=True):
        if _implies(facts, rest := [other for other in parts if other is not part], goal):
            parts = rest
    return all_of(*parts)


def _implies(facts: Facts, premises: Sequence[Condition], conclusion: Condition) -> bool:
    supposed = _supposing(facts, premises)
    return supposed is None or supposed.proves(conclusion) is True


def _supposing(facts: Facts, premises: Sequence[Condition]) -> Facts | None:
    """None if they cannot all hold."""
    supposed = facts.copy()
    try:
        for premise in premises:
            supposed.assume(premise)
    except ContradictionError:
        return None
    return supposed


def _length(condition: Condition) -> int:
    return len(to_text(condition))
