"""A condition on shapes holds only if it is proved for all sizes."""

from collections.abc import Callable, Iterator
from typing import Any

from ...shapes import dims
from ...shapes.builder import GraphBuilder
from ...shapes.context import ShapeContext
from ...shapes.dims import Condition, Facts
from ...shapes.errors import TraceError, UnsupportedError
from ...shapes.graph import Source

_MOST_RUNS = 64


class _Guessing(ShapeContext):
    """Gives the `answers` to the first questions that the facts leave open, and yes to the others."""

    def __init__(self, facts: Facts, answers: list[bool]) -> None:
        super().__init__(facts=facts)
        self.answers = answers
        self.asked: list[Condition] = []

    def decide(self, condition: Condition) -> bool:
        if (verdict := self.facts.proves(condition)) is not None:
            return verdict
        if len(self.asked) == len(self.answers):
            self.answers.append(True)
        answer = self.answers[len(self.asked)]
        self.asked.append(condition)
        self.facts.assume(condition if answer else dims.negate(condition))
        return answer


def objection(condition: Callable[[GraphBuilder], Any], facts: Facts, source: Source) -> str:
    """Why `condition` does not count as true, or "". It runs once for each way in which it can branch."""
    answers: list[bool] = []
    verdicts, undecided = set(), ""
    for _ in range(_MOST_RUNS):
        builder = GraphBuilder()
        context = builder.context = _Guessing(facts, answers)
        try:
            with builder.at(source):
                verdicts.add(_truth(condition(builder)) and not context.constraints)
        except dims.ContradictionError:  # No sizes give these answers.
            pass
        except UnsupportedError as error:
            return f"the condition is unknown: {str(error).removeprefix(f'{source}: ')}"
        doubts = [*context.asked, *(needed.condition for needed in context.constraints)]
        undecided = undecided or (dims.to_text(doubts[0]) if doubts else "")
        while answers and not answers[-1]:
            answers.pop()
        if not answers:
            break
        answers[-1] = False
    else:
        return "the condition is unknown: it has too many cases"
    if False not in verdicts:
        return ""
    if True in verdicts or context.constraints:
        return f"the condition is unknown: {undecided} is not proved for all sizes"
    return "the condition is false"


def _truth(verdict: Any) -> bool:
    if isinstance(verdict, tuple | list | Iterator):  # Python would take it for true, whatever it holds.
        raise TraceError(
            f"it must return one truth value, not a {type(verdict).__name__}; use `and` or all()"
        )
    return bool(verdict)
