"""Runs the trials, judges each, and prints the verdicts as they come."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sympy import Symbol

from dimfuse._report.report import Report, model_of, program_of
from dimfuse._sizes import named_sizes
from dimfuse._text import counted, printable
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_paddle.program import PaddleProgram
from dimfuse.shapes.graph import Constraint, Source

from .comparison import Comparison
from .feeding import FILLS, made_up_inputs, sizes_of
from .paddle_probing import probed_program
from .probing import probed
from .runner import RefusalError, Runner
from .subject import Subject
from .trials import trial_sizes

_DIFFERENCES_SHOWN = 5
_SIZES_SHOWN = 8


@dataclass(frozen=True, slots=True)
class _Verdict:
    summary: str
    differences: Sequence[str] = ()
    compared: bool = False  # Whether there were shapes to compare.
    confirmed: Constraint | None = None  # The constraint at which both refused.


def run_check(report: Report, given: Mapping[str, int], arrays: Mapping[str, Array]) -> None:
    """Every run has the sizes in `given` and the inputs in `arrays`. A difference raises an error."""
    program = program_of(report)
    trials = trial_sizes(report, sizes_of(report, arrays, named_sizes(report.dims, given)))
    results = {name for step in program.block.steps for name in step.outputs}
    tensors = [name for name, x in report.items() if name in results and x.shape is not None]
    containers = [name for name, x in report.items() if name in results and x.container is not None]
    if not tensors and not containers:
        cause = next(iter(report.unknown.values()), "the model has no nodes")
        raise DimfuseError(f"there is no shape to compare: {cause}")
    labels, verdicts = list(map(_label, trials)), []
    with TemporaryDirectory(prefix="dimfuse-") as scratch:
        model: Subject
        if isinstance(program, PaddleProgram):
            model = probed_program(program, set(tensors))
        else:
            model = probed(model_of(report), tensors, containers, Path(scratch))
        with closing(Runner(model)) as runner:
            if missing := model.random_weights:
                print(f"Using random values for {counted(missing, 'weight')} whose data is missing.")
            for label, sizes in zip(labels, trials, strict=True):
                verdicts.append(verdict := _judged(runner, report, sizes, arrays))
                lines = [f"{label.ljust(max(map(len, labels)))}  {verdict.summary}"]
                lines += [f"  {difference}" for difference in verdict.differences[:_DIFFERENCES_SHOWN]]
                print("\n".join(map(printable, lines)), flush=True)
    _conclude(report, verdicts, runner.name, asked=bool(given or arrays))


def _judged(
    runner: Runner, report: Report, sizes: Mapping[Symbol, int], arrays: Mapping[str, Array]
) -> _Verdict:
    if (assumption := _first_broken(report.assumptions, sizes)) is not None:
        return _Verdict(f"not run: outside the assumption {assumption}")
    # The oracles' kernels crash on some empty tensors, and skip their checks on others.
    broken, empty = _first_broken(report.constraints, sizes), 0 in sizes.values()
    oracle = runner.name
    try:
        shapes = _run(runner, report, sizes, arrays)
    except RefusalError as refusal:
        if broken is not None:
            return _Verdict(f"both refuse: {dims.to_text(broken.condition)}", confirmed=broken)
        if empty:
            return _Verdict(f"no verdict: {oracle} fails on an empty input: {refusal}")
        if report.unknown or report.data_constraints:
            cause = "an unknown part" if report.unknown else "the inputs' values"
            return _Verdict(f"no verdict: {oracle} refuses, perhaps for {cause}: {refusal}")
        return _Verdict("DIFFERS", [f"the constraints hold, but {oracle} refuses: {refusal}"])
    if broken is not None and (empty or _reads_empty_tensor(report, broken.source, shapes)):
        return _Verdict(f"no verdict: {oracle} accepts an empty tensor that breaks {broken}")
    if broken is not None:
        return _Verdict("DIFFERS", [f"{oracle} accepts these sizes, which break {broken}"])
    comparison = Comparison(report, sizes, shapes, runner.types)
    for assumption in report.data_assumptions:
        if comparison.refutes(assumption.condition):
            return _Verdict(f"no verdict: the values are outside the assumption {assumption}")
    if differences := list(comparison.differences(oracle)):
        for assumption in report.data_assumptions:
            if comparison.leaves_open(assumption.condition):
                return _Verdict(f"no verdict: shapes differ, but the values may break {assumption}")
        return _Verdict(f"DIFFERS in {counted(len(differences), 'place')}", differences, compared=True)
    return _Verdict(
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


def _reads_empty_tensor(report: Report, node: Source, shapes: Mapping[str, Any]) -> bool:
    steps = program_of(report).block.steps
    return any(
        0 in (shapes.get(name) or ()) for step in steps if step.source() == node for name in step.inputs
    )


def _conclude(report: Report, verdicts: Sequence[_Verdict], oracle: str, *, asked: bool) -> None:
    """If the user asked for sizes that both sides refuse, that is agreement too."""
    if differing := sum(bool(verdict.differences) for verdict in verdicts):
        raise DimfuseError(f"{oracle} differs in {differing} of {counted(len(verdicts), 'run')}")
    compared = sum(verdict.compared for verdict in verdicts)
    confirmed = {verdict.confirmed for verdict in verdicts} - {None}
    if not compared and not (confirmed and asked):
        raise DimfuseError(
            "no shapes could be compared; give other sizes with --dim, or values with --inputs"
        )
    if not compared:
        refused = counted(sum(verdict.confirmed is not None for verdict in verdicts), "run")
        print(
            f"\nNo shapes were compared, only refusals: in {refused} the sizes break a constraint,"
            f" and {oracle} refuses them too."
        )
        return
    parts = [f"shapes compared in {counted(compared, 'run')}"]
    if report.constraints:
        parts.append(f"{len(confirmed)} of {counted(len(report.constraints), 'constraint')} seen to refuse")
    if report.unknown:
        parts.append(f"{counted(len(report.unknown), 'tensor')} unknown and not compared")
    print(f"\nNo difference: {', '.join(parts)}.")


def _first_broken(conditions: Sequence[Constraint], sizes: Mapping[Symbol, int]) -> Constraint | None:
    return next((x for x in conditions if not dims.holds(x.condition, sizes)), None)


def _label(sizes: Mapping[Symbol, int]) -> str:
    texts = [f"{dims.to_text(symbol)}={size}" for symbol, size in sizes.items()]
    return ", ".join(texts[:_SIZES_SHOWN] + ["..."] * (len(texts) > _SIZES_SHOWN)) or "fixed sizes"
