"""Runs the trials, judges each, and prints the verdicts as they come."""

from collections.abc import Mapping, Sequence

from sympy import Symbol

from dimfuse._report.report import Report
from dimfuse._sizes import named_sizes
from dimfuse._text import counted, printable
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.errors import DimfuseError

from .feeding import sizes_of
from .oracles import running
from .trials import trial_sizes
from .verdicts import Verdict, judged

_DIFFERENCES_SHOWN = 5
_SIZES_SHOWN = 8


def run_check(report: Report, given: Mapping[str, int], arrays: Mapping[str, Array]) -> None:
    """Every run has the sizes in `given` and the inputs in `arrays`. A difference raises an error."""
    trials = trial_sizes(report, sizes_of(report, arrays, named_sizes(report.dims, given)))
    labels, verdicts = list(map(_label, trials)), []
    with running(report, every_tensor=True) as runner:
        if missing := runner.random_weights:
            print(f"Using random values for {counted(missing, 'weight')} whose data is missing.")
        for label, sizes in zip(labels, trials, strict=True):
            verdicts.append(verdict := judged(runner, report, sizes, arrays))
            lines = [f"{label.ljust(max(map(len, labels)))}  {verdict.summary}"]
            lines += [f"  {difference}" for difference in verdict.differences[:_DIFFERENCES_SHOWN]]
            print("\n".join(map(printable, lines)), flush=True)
    _conclude(report, verdicts, runner.name, asked=bool(given or arrays))


def _conclude(report: Report, verdicts: Sequence[Verdict], oracle: str, *, asked: bool) -> None:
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


def _label(sizes: Mapping[Symbol, int]) -> str:
    texts = [f"{dims.to_text(symbol)}={size}" for symbol, size in sizes.items()]
    return ", ".join(texts[:_SIZES_SHOWN] + ["..."] * (len(texts) > _SIZES_SHOWN)) or "fixed sizes"
