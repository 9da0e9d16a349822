"""Runs one check, so that neither an exception nor a hang of the plug-in stops the suite."""

import traceback
from pathlib import Path

from dimfuse.runtime.registry import parse, reason_of

from . import Outcome, collectives, copies, kernels, memory, order, programs, randoms
from .bench import CHECKS, Bench, FaultError, NotApplicableError, side_by_side

_MODULES = memory, copies, order, randoms, kernels, collectives, programs
"""From the simplest to those that depend on the most."""


def check_names() -> list[str]:
    modules = [module.__name__ for module in _MODULES]
    return sorted(CHECKS, key=lambda name: modules.index(CHECKS[name].__module__))


def run(device: str, check: str, timeout: float) -> Outcome:
    """Raises `DeviceError` if there is no such device, since there is then nothing to check."""
    family, index = parse(device)
    cls, count = family.require(index or 0), family.loaded()[1]

    def work() -> str:
        with Bench(cls, family.name, index or 0, count) as bench:
            bench.require_waiting()
            return CHECKS[check](bench) or ""

    try:
        (detail,) = side_by_side([work], timeout)
    except NotApplicableError as reason:
        return Outcome(check, "skipped", str(reason))
    except FaultError as fault:
        return Outcome(check, "failed", str(fault))
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
        place = f"in {frame.name}, {Path(frame.filename).name}:{frame.lineno}"
        return Outcome(check, "failed", f"{reason_of(error)} ({place})")
    return Outcome(check, "passed", detail)
