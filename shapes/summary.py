"""A graph's conditions as a person would list them: short, and each said once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from . import dims
from .graph import Constraint


def shortened(conditions: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """The same demand in fewer words. What concerns data does not count against what concerns only sizes."""
    on_sizes = [constraint for constraint in conditions if not constraint.on_data]
    on_data = [constraint for constraint in conditions if constraint.on_data]
    return (*_both_ways(on_sizes), *_both_ways(on_data))


def _both_ways(conditions: list[Constraint]) -> list[Constraint]:
    """Each was recorded in the light of the earlier ones, which matter again only after a rewording."""
    short = _each_by_those_before(reversed(conditions))[::-1]
    return short if set(short) <= set(conditions) else _each_by_those_before(short)


def _each_by_those_before(conditions: Iterable[Constraint]) -> list[Constraint]:
    known, kept = dims.Facts(), list[Constraint]()
    for constraint in conditions:
        if not known.proves(constraint.condition):
            condition = dims.plainest(known, constraint.condition)
            parts = condition.args if isinstance(condition, dims.AllOf) else [condition]
            kept += (replace(constraint, condition=part) for part in parts)
            known.assume(condition)
    return kept
