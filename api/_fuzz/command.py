"""Finds out what can run here, runs a campaign, and prints what it finds."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent

from dimfuse._files import write_bytes
from dimfuse._text import columns, counted, printable
from dimfuse.runtime.imitation import missing_tools
from dimfuse.runtime.selection import DeviceChoice
from dimfuse.shapes.errors import DeviceError, DimfuseError

from .campaign import Campaign, Failure, Tally, Terms
from .machines import IMITATION, Machine
from .targets import TARGETS

_LINES_SHOWN = 120
_MOST_WORKERS = 16  # Unless more are asked for. Each holds a few hundred MB, on a GPU too.


def chosen_machine(name: str | None) -> Machine:
    """By default the GPU, or else its imitation, or else the CPU."""
    if name is not None:
        _require(name)
        return Machine(name)
    for name in ("cuda", IMITATION):
        try:
            return chosen_machine(name)
        except DeviceError as error:
            print(f"Skipping the device {name}: {error}.")
    return Machine("cpu")


def _require(device: str) -> None:
    if device != IMITATION:
        DeviceChoice(device)
    elif reason := missing_tools():
        raise DeviceError(reason)


def usual_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


def usable_targets(named: Sequence[str], machine: Machine) -> list[str]:
    """All that can run, unless some are `named`: it is an error if one of those cannot."""
    if os.name != "posix":
        raise DimfuseError("`fuzz` needs Linux or macOS, to limit and end its workers")
    usable = []
    for name in dict.fromkeys(named or TARGETS):
        if (obstacle := TARGETS[name].obstacle(machine)) is None:
            usable.append(name)
        elif named:
            raise DimfuseError(f"cannot fuzz {name}: {obstacle}")
        else:
            print(f"Skipping {name}: {obstacle}.")
    return usable


def run_fuzz(terms: Terms, folder: Path, verbose: bool) -> None:
    """Raises an error if a case fails. Its script is then in `folder`."""
    started, scripts = time.monotonic(), []

    def announce(failure: Failure) -> None:
        place = f"Case {failure.ticket.number} of {failure.ticket.target}"
        print(f"\n{place} fails, after {time.monotonic() - started:.1f} s. Shrinking it.", flush=True)

    campaign = Campaign(terms, announce, lambda failure: scripts.append(_published(failure, folder)))
    workers, device = counted(terms.workers, "worker"), terms.setting.machine.name
    print(f"Fuzzing for {terms.seconds:g} s with seed {terms.seed}: {workers}, device {device}.", flush=True)
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that `timeout` leaves no workers.
    try:
        campaign.run()
    finally:  # Also after an interrupt.
        signal.signal(signal.SIGTERM, usual)
        print("", *_table(campaign.tallies, verbose), sep="\n")
    if scripts:
        raise DimfuseError(f"{counted(len(scripts), 'failure')}: see {', '.join(map(str, scripts))}")
    print(f"\nNo failure in {counted(sum(tally.passed for tally in campaign.tallies.values()), 'case')}.")


def _published(failure: Failure, folder: Path) -> Path:
    ticket, verdict = failure.ticket, failure.verdict
    if failure.case is None:
        title, script = "It fails while it is drawn:", ticket.script()
    else:
        extent = "The smallest failing case" if failure.is_least else "The smallest that there was time for"
        title, script = f"{extent}, of {failure.tries + 1} tried:", failure.case.script()
    print(f"\n{title}\n\n{_shown(script)}\n\nIt fails with: {verdict.kind}\n{_shown(verdict.message)}")
    path = folder / f"fuzz_{ticket.target.replace('-', '_')}_{ticket.seed}_{ticket.number}.py"
    folder.mkdir(parents=True, exist_ok=True)
    write_bytes(path, script.encode())
    print(f"\nSaved as {path}.", flush=True)
    return path


def _shown(text: str) -> str:
    lines = [printable(line[:400]) for line in text.splitlines()]
    rest = [f"... and {len(lines) - _LINES_SHOWN} more lines"] * (len(lines) > _LINES_SHOWN)
    return indent("\n".join([*lines[:_LINES_SHOWN], *rest]), "    ")


def _table(tallies: Mapping[str, Tally], verbose: bool) -> list[str]:
    rows = [
        (name, str(tally.passed), str(tally.failed), f"{tally.seconds:.1f}", str(len(tally.reached)))
        for name, tally in tallies.items()
    ]
    lines = columns([("target", "passed", "failed", "seconds", "forms reached"), *rows])
    for name, tally in tallies.items() if verbose else ():
        lines += ["", f"{name} reached:"]
        lines += [f"{count:8}  {printable(form)}" for form, count in sorted(tally.reached.items())]
    return lines
