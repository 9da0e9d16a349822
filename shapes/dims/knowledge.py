"""A set of conditions that hold, sorted into the forms in which they are used."""

from dataclasses import dataclass, field, replace
from itertools import islice

from .congruences import Congruences
from .inequalities import Inequalities, is_small_choice
from .nodes import Choice, Condition, Dim, Symbol, memoized

MAX_RECENT = 256


@memoized
def topics(formula: Dim | Condition) -> frozenset[Dim]:
    """What a formula is about: its symbols, but a choice among many options counts as one thing.

    Otherwise each step of a broadcast of 100 sizes would stir up all the steps before it.
    """
    if formula.is_Symbol or (isinstance(formula, Choice) and not is_small_choice(formula)):
        return frozenset([formula])
    return frozenset().union(*map(topics, formula.args))


@dataclass(slots=True)
class Knowledge:
    """`learning` fills this in, and a `Simplifier` reads it."""

    conditions: dict[Condition, None] = field(default_factory=dict)
    """All that is known beside `solved`, oldest first. None mentions a solved symbol."""
    solved: dict[Symbol, Dim] = field(default_factory=dict)
    """Symbols that equations have replaced."""
    ages: dict[Symbol, int] = field(default_factory=dict)
    """The order in which symbols were first met."""

    # These three are drawn from `conditions`.
    values: dict[Dim, Dim] = field(default_factory=dict)
    """Functions that are known to equal a number or a symbol."""
    inequalities: Inequalities = field(default_factory=Inequalities)
    congruences: Congruences = field(default_factory=Congruences)

    def recent(self) -> list[Condition]:
        """The conditions that a search looks through, newest first."""
        return list(islice(reversed(self.conditions), MAX_RECENT))

    def copy(self) -> "Knowledge":
        return replace(
            self,
            conditions=self.conditions.copy(),
            solved=self.solved.copy(),
            ages=self.ages.copy(),
            values=self.values.copy(),
            inequalities=self.inequalities.copy(),
        )
