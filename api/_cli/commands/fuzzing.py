"""`fuzz`: random programs and sizes against the oracles."""

import math
import secrets
from pathlib import Path
from typing import Annotated

import typer

from dimfuse._cli.options import output_option, repeated
from dimfuse._cli.registry import command


def _finite(seconds: float) -> float:
    if not math.isfinite(seconds):
        raise typer.BadParameter(f"expected a number of seconds, got {seconds}")
    return seconds


def _duration(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="N", min=0, callback=_finite, help=help)
    return option


@command(place=90)
def fuzz(
    seconds: Annotated[float, _duration("How long to look for a failure.")] = 60,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="It decides every case. By default, a new one.")
    ] = None,
    target: Annotated[
        list[str] | None,
        repeated(
            "--target",
            "NAME",
            "prover, shapes, tracing, fusion, kernels, schedules, gradients, models, onnx-files or"
            " paddle-files. By default, all that can run here.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[:N]",
            help="cuda, imitation, cpu, or a plug-in's device. By default, the first that is usable.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=256, help="Processes. By default one for each core, up to 16."),
    ] = None,
    sample: Annotated[
        list[Path] | None, repeated("--sample", "PATH", "A model to damage too, or a folder of them.")
    ] = None,
    output: Annotated[Path, output_option("DIR", "Where the script of a failure goes.")] = Path(),
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Go on after a failure, and show one of each kind.")
    ] = False,
    shrink_seconds: Annotated[float, _duration("How long to shrink a failure, beyond --seconds.")] = 60,
    patience: Annotated[float, _duration("The seconds after which a case counts as hanging.")] = 120,
    verbose: Annotated[bool, typer.Option("--verbose", help="List the ops and schedules reached.")] = False,
) -> None:
    """Test dimfuse itself, with random programs, sizes and damaged files."""
    from dimfuse._fuzz.campaign import Terms
    from dimfuse._fuzz.case import Setting
    from dimfuse._fuzz.command import chosen_machine, run_fuzz, usable_targets, usual_workers
    from dimfuse._fuzz.damage.samples import samples_in
    from dimfuse._fuzz.targets import TARGETS

    for name in target or []:
        if name not in TARGETS:
            raise typer.BadParameter(
                f"expected one of {', '.join(TARGETS)}, got {name!r}", param_hint="--target"
            )
    setting = Setting(chosen_machine(device), samples_in(sample or []))
    terms = Terms(
        seconds=seconds,
        seed=secrets.randbelow(10**6) if seed is None else seed,
        setting=setting,
        targets=usable_targets(target or [], setting.machine),
        workers=workers or usual_workers(),
        patience=patience,
        shrink_seconds=shrink_seconds,
        keep_going=keep_going,
    )
    run_fuzz(terms, output, verbose)
