"""`devices` and `conformance`: the devices that there are, and whether one keeps the rules."""

from collections import Counter
from typing import Annotated

import typer

from dimfuse._cli.options import Plugins, checked_device
from dimfuse._cli.registry import command
from dimfuse._text import counted, printable
from dimfuse.shapes.errors import DeviceError


@command(place=95)
def devices(plugins: Plugins = None) -> None:
    """List the names that --device takes, with how many devices each has. It starts none."""
    from dimfuse.runtime.registry import UnavailableError, family, names

    width = max(map(len, known := names()))
    for name in known:
        try:
            cls, count = family(name).loaded()
            state = f"{counted(count, 'device')}, by {cls.__module__}.{cls.__qualname__}"
        except UnavailableError as error:
            state = f"not usable: {error.reason}"
        print(printable(f"{name:<{width}}  {state}"))


@command(place=96)
def conformance(
    device: Annotated[
        str, typer.Argument(metavar="NAME[:N]", help="The device to check.", callback=checked_device)
    ],
    only: Annotated[
        str, typer.Option("--only", metavar="PREFIX", help="Run the checks whose names start so.")
    ] = "",
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", min=0.001, max=1e6, help="For each check.")
    ] = 120,
    plugins: Plugins = None,
) -> None:
    """Check that a device keeps the rules of the plug-in interface."""
    from dimfuse.devices._conformance import outcomes

    counts: Counter[str] = Counter()
    for outcome in outcomes(device, only, timeout):
        counts[outcome.status] += 1
        print(printable(str(outcome)), flush=True)
    print(f"{device}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    if counts["failed"]:
        raise DeviceError(f"{device} fails {counted(counts['failed'], 'check')}")
