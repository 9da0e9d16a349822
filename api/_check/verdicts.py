"""Judges one run: are the shapes those that were inferred, and is a refusal one that was foreseen?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sympy import Symbol

from dimfuse._report.report import Report, program_of
from dimfuse._text import counted
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.graph import Constraint, Source

from .comparison import Comparison
from .feeding import FILLS, made_up_inputs
from .runner import RefusalError, Runner


@dataclass(frozen=True, slots=True)
class Verdict:
    summary: str
    differences: Sequence[str] = ()
    compared: bool = False  # Whether there were shapes to compare.
    confirmed: Constraint | None = None  # The constraint at which both refused.


def judged(
    runner: Runner, report: Report, sizes: Mapping[Symbol, int], arrays: Mapping[str, Array]
) -> Verdict:
    if (assumption := _first_broken(report.assumptions, sizes)) is not None:
        return Verdict(f"not run: outside the assumption {assumption}")
    # The oracles' kernels crash on some empty tensors, and skip their checks on others.
    broken, empty = _first_broken(report.constraints, sizes), 0 in sizes.values()
    oracle = runner.name
    misjudged = Verdict(f"no verdict: {oracle} {runner.version} mishandles some empty tensors")
    try:
        shapes = _run(runner, report, sizes, arrays)
    except RefusalError as refusal:
        if broken is not None:
            return Verdict(f"both refuse: {dims.to_text(broken.condition)}", confirmed=broken)
        if empty:
            return Verdict(f"no verdict: {oracle} fails on an empty input: {refusal}")
        if runner.misjudges_empty and (report.data_sizes or _has_empty(_shapes_at(report, sizes))):
            return misjudged
        if report.unknown or report.data_constraints:
            cause = "an unknown part" if report.unknown else "the inputs' values"
            return Verdict(f"no verdict: {oracle} refuses, perhaps for {cause}: {refusal}")
        return Verdict("DIFFERS", [f"the constraints hold, but {oracle} refuses: {refusal}"])
    seen = {**_shapes_at(report.inputs, sizes), **shapes}
    is_doubtful = runner.misjudges_empty and _has_empty(seen)
    # A constraint is worded under the others, so any of those that break may be the cause.
    sources = (x.source for x in report.constraints if not dims.holds(x.condition, sizes))
    if broken is not None and (empty or any(_reads_empty_tensor(report, x, seen) for x in sources)):
        return Verdict(f"no verdict: {oracle} accepts an empty tensor that breaks {broken}")
    if broken is not None:
        if is_doubtful:
            return misjudged
        return Verdict("DIFFERS", [f"{oracle} accepts these sizes, which break {broken}"])
    comparison = Comparison(report, sizes, shapes, runner.types)
    for assumption in report.data_assumptions:
        if comparison.refutes(assumption.condition):
            return Verdict(f"no verdict: the values are outside the assumption {assumption}")
    if differences := list(comparison.differences(oracle)):
        if is_doubtful:
            return misjudged
        for assumption in report.data_assumptions:
            if comparison.leaves_open(assumption.condition):
                return Verdict(f"no verdict: shapes differ, but the values may break {assumption}")
        for constraint in report.data_constraints:
            if _reads_empty_tensor(report, constraint.source, seen):
                return Verdict(f"no verdict: {oracle} accepts an empty tensor that may break {constraint}")
        return Verdict(f"DIFFERS in {counted(len(differences), 'place')}", differences, compared=True)
    return Verdict(
        f"all {len(shapes)} shapes agree" if len(shapes) != 1 else "the shape agrees", compared=True
    )


def _run(
    runner: Runner, report: Report, sizes: Mapping[Symbol, int], arrays: Mapping[str, Array]
) -> dict[str, Any]:
    """A refusal counts only if other values do not cure it."""
    refusals = []
    for fill in FILLS:
        try:
            return runner.shapes(made_up_inputs(report, sizes, fill, arrays))
        except RefusalError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _shapes_at(tensors: Mapping[str, Any], sizes: Mapping[Symbol, int]) -> dict[str, Any]:
    return {name: [dims.substitute(dim, sizes) for dim in x.shape or ()] for name, x in tensors.items()}


def _has_empty(shapes: Mapping[str, Any]) -> bool:
    return any(0 in (shape or ()) for shape in shapes.values())


def _reads_empty_tensor(report: Report, node: Source, shapes: Mapping[str, Any]) -> bool:
    """For a node in a branch or a loop, whose own tensors are not seen: whether any body takes one in."""
    steps = program_of(report).block.steps
    own = [step for step in steps if step.source() == node]
    around = [step for step in steps if len(step.reads) > len(step.inputs)]
    return any(0 in (shapes.get(name) or ()) for step in own or around for name in step.reads)


def _first_broken(conditions: Sequence[Constraint], sizes: Mapping[Symbol, int]) -> Constraint | None:
    return next((x for x in conditions if not dims.holds(x.condition, sizes)), None)
