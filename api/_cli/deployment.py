"""The options that `warm-up` and `emit --standalone` share."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

RangeOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--range",
        metavar="NAME=LOW:HIGH[:STEP]",
        help="The sizes of an input dim, both ends included. Others have all that the model accepts.",
    ),
]
GpuName = Annotated[
    str | None,
    typer.Option(
        "--gpu", metavar="NAME", help="Such as a100 or sm_80. By default this machine's, or an H100."
    ),
]


def parsed_ranges(options: Sequence[str], sizes: Mapping[str, int]) -> dict[str, range]:
    ranges = {name: range(size, size + 1) for name, size in sizes.items()}
    for option in options:
        match = re.fullmatch(r"(.+)=([0-9]{1,18}):([0-9]{1,18})(?::([1-9][0-9]{0,17}))?", option, re.DOTALL)
        given = match and range(int(match[2]), int(match[3]) + 1, int(match[4] or 1))
        if not (match and given):
            fault = f"expected NAME=LOW:HIGH or NAME=LOW:HIGH:STEP with LOW at most HIGH, got {option!r}"
            raise typer.BadParameter(fault, param_hint="--range")
        if ranges.setdefault(match[1], given) != given:
            raise typer.BadParameter(f"{match[1]!r} is given two ranges", param_hint="--range")
    return ranges


def gpu_to_fill_for(name: str | None) -> str | None:
    """None stands for this machine's. Without one, the command must still compile, or fail."""
    from dimfuse.runtime.selection import DeviceChoice

    return name or (None if DeviceChoice(None).needs_kernels() else "h100")
