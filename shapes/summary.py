"""A graph's conditions as a person would list them: short, and each said once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import dims
from .graph import Constraint


def shortened(conditions: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """The same demand in fewer words. What concerns data does not count against what concerns only sizes."""
    on_sizes = [constraint for constraint in conditions if not constraint.on_data]
    on_data = [constraint for constraint in conditions if constraint.on_data]
    return (*_by_later_ones(on_sizes), *_by_later_ones(on_data))


def _by_later_ones(conditions: Sequence[Constraint]) -> list[Constraint]:
    """Shorten each condition by the later ones, or drop it. The earlier ones were used as it was recorded."""
    later, kept = dims.Facts(), list[Constraint]()
    for constraint in reversed(conditions):
        if not later.proves(constraint.condition):
            kept += _parts(replace(constraint, condition=later.simplify(constraint.condition)))
            later.assume(constraint.condition)
    return kept[::-1]


def _parts(constraint: Constraint) -> Iterator[Constraint]:
    condition = constraint.condition
    parts = condition.args if isinstance(condition, dims.AllOf) else [condition]
    return (replace(constraint, condition=part) for part in reversed(parts))
