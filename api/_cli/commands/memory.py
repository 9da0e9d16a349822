"""`memory`: what a call will need."""

import re
from typing import Annotated

import typer

from dimfuse._cli.options import (
    Dims,
    ModelToCompile,
    at_sizes,
    parsed_dims,
)
from dimfuse._cli.registry import command
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.placements import Placement, Replicate, Shard


@command(place=50)
def memory(
    model: ModelToCompile,
    dim: Dims = None,
    fit: Annotated[
        str | None,
        typer.Option(metavar="BYTES", help="Find the largest size that fits in so much, as in 8GiB."),
    ] = None,
    vary: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The dim for --fit. By default, the first without --dim."),
    ] = None,
    mesh: Annotated[
        str | None,
        typer.Option(metavar="SIZES", help="Report each rank of a mesh such as dp=32,mp=8 or 32x8."),
    ] = None,
    shard: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=AXES", help="The axis that each mesh dim shards, or r, as in x=0,r."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures and formulas as JSON.")] = False,
) -> None:
    """Predict a call's peak memory and FLOPs. It needs no GPU and no weights."""
    from dimfuse._cli.memory import memory_json, memory_text
    from dimfuse._model.model import meter_of

    given, budget = parsed_dims(dim or []), _parsed_budget(fit, vary)
    grid, placements = mesh and _parsed_mesh(mesh), shard and dict(map(_parsed_shard, shard))
    meter = meter_of(model.compile("cpu")).on(grid or None, placements or None)
    found = None if budget is None else meter.fit(vary, budget, given)
    report = meter.report({**given, **found.sizes} if found else given)
    print(
        memory_json(report, found)
        if as_json
        else memory_text(report, found, f"{model.path}{at_sizes(report.sizes)}")
    )


def _parsed_budget(fit: str | None, vary: str | None) -> int | None:
    from dimfuse._memory.fitting import as_bytes

    if fit is None and vary is not None:
        raise typer.BadParameter("it needs --fit", param_hint="--vary")
    try:
        return None if fit is None else as_bytes(fit)
    except DimfuseError as error:
        raise typer.BadParameter(str(error), param_hint="--fit") from None


def _parsed_mesh(text: str) -> dict[str, int] | list[int]:
    size = "[1-9][0-9]{0,8}"
    if re.fullmatch(f"{size}([x,]{size})*", text):
        return [int(x) for x in re.split("[x,]", text)]
    found = [re.fullmatch(f"([^=]+)=({size})", entry) for entry in text.split(",")]
    if len(sizes := {match[1]: int(match[2]) for match in found if match}) < len(found):
        raise typer.BadParameter(
            f"expected sizes such as dp=32,mp=8 or 32x8, got {text!r}", param_hint="--mesh"
        )
    return sizes


def _parsed_shard(text: str) -> tuple[str, list[Placement]]:
    axis = "(?:r|-?[0-9]{1,3})"
    if not (match := re.fullmatch(f"(.+)=({axis}(?:,{axis})*)", text)):
        raise typer.BadParameter(
            f"expected an input and axes, such as x=0,r, got {text!r}", param_hint="--shard"
        )
    return match[1], [Replicate() if x == "r" else Shard(int(x)) for x in match[2].split(",")]
