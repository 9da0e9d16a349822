"""Proof by cases, for what hides behind a choice or a disjunction.

Each case is learnt as if it were a fact, so this is the costly part of the prover. It works on a few nearby
conditions only, which keeps its cost apart from how much is known.
"""

from collections.abc import Iterator
from itertools import islice, product

from .conditions import as_condition, eq, gt, le, lt, negate
from .evaluation import holds
from .inequalities import is_small_choice
from .knowledge import Knowledge, topics
from .learning import learn
from .nodes import (
    AnyOf,
    Broadcast,
    Choice,
    Condition,
    Junction,
    NonZero,
    Select,
    Truth,
    functions_in,
    order,
    size,
    symbols_of,
)
from .simplification import Simplifier

MAX_CASES = 16
MAX_STEPS = 1500
"""Of all cases together. Each case learns several conditions, and each of those asks many questions."""
MAX_PREMISES = 12
MAX_SIZE = 120
"""Of one condition, in nodes."""
MAX_SAMPLES = 48


def decide_by_cases(known: Knowledge, question: Condition) -> bool | None:
    """Whether a simplified condition holds, if looking at cases tells."""
    if not _is_manageable(question):
        return None
    premises = _premises(known, question)
    if not any(map(_has_cases, [*premises, question])):
        return None
    seen = _sampled_answers(premises, question)
    for verdict, opposite in (True, negate(question)), (False, question):
        if (not verdict) not in seen and _is_impossible(known, [*premises, opposite]):
            return verdict
    return None


def _is_manageable(condition: Condition) -> bool:
    return size(condition) <= MAX_SIZE and all(topic.is_Symbol for topic in topics(condition))


def _has_cases(condition: Condition) -> bool:
    return isinstance(condition, Junction | NonZero) or any(map(is_small_choice, functions_in(condition)))


def _premises(known: Knowledge, question: Condition) -> list[Condition]:
    """The newest conditions on the question's symbols, and then those one step further away."""
    symbols = topics(question)
    premises: dict[Condition, None] = {}
    for _ in range(2):
        near = [c for c in known.recent() if not symbols.isdisjoint(topics(c))]
        premises |= dict.fromkeys(islice(filter(_is_manageable, near), MAX_PREMISES))
        symbols = symbols.union(*map(topics, premises))
    return list(premises)[:MAX_PREMISES][::-1]


def _sampled_answers(premises: list[Condition], question: Condition) -> set[bool]:
    """The question's value at a few points that meet the premises. The opposite cannot be proved."""
    asked = sorted(symbols_of(question), key=order)
    symbols = symbols_of(question).union(*map(symbols_of, premises))
    answers: set[bool] = set()
    for background in 1, 2, 0:
        for values in islice(product([1, 2, 0, 64], repeat=len(asked)), MAX_SAMPLES // 3):
            point = dict.fromkeys(symbols, background) | dict(zip(asked, values, strict=True))
            if (answer := holds(question, point)) not in answers and all(holds(c, point) for c in premises):
                answers.add(answer)
            if len(answers) == 2:
                return answers
    return answers


def _is_impossible(known: Knowledge, conditions: list[Condition]) -> bool:
    signs = known.inequalities.blank()
    signs.effort = signs.steps(MAX_STEPS)
    return _refutes(Knowledge(inequalities=signs), conditions, signs.steps(MAX_CASES))


def _refutes(known: Knowledge, conditions: list[Condition], fuel: Iterator[int]) -> bool:
    """Whether these conditions lead to a contradiction, in every case that is left open."""
    if next(fuel, None) is None:
        return False
    known = known.copy()
    if not all(learn(known, condition) for condition in conditions):
        return True
    cases = next(_splits(known), None)
    return cases is not None and all(_refutes(known, [case], fuel) for case in cases)


def _splits(known: Knowledge) -> Iterator[tuple[Condition, ...]]:
    """Sets of open cases of which one must hold, from the newest conditions first."""
    simplify = Simplifier(known)
    for condition in reversed(known.conditions):
        if isinstance(condition, AnyOf):
            yield condition.args
        for choice in filter(is_small_choice, functions_in(condition)):
            if not isinstance(question := simplify(_question(choice)), Truth):
                yield question, negate(question)
    for condition in reversed(known.conditions):
        if isinstance(condition, NonZero):
            sides = simplify(lt(condition.args[0], 0)), simplify(gt(condition.args[0], 0))
            if not any(isinstance(side, Truth) for side in sides):
                yield sides


def _question(choice: Choice) -> Condition:
    """A condition whose answer, either way, rules out an option."""
    if isinstance(choice, Select):
        return as_condition(choice.args[0])
    return eq(choice.args[0], 1) if isinstance(choice, Broadcast) else le(*choice.args[:2])
