"""`memory`: what a call will need."""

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
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures and formulas as JSON.")] = False,
) -> None:
    """Predict a call's peak memory and FLOPs. It needs no GPU and no weights."""
    from dimfuse._cli.memory import memory_json, memory_text
    from dimfuse._model.model import meter_of

    given, budget = parsed_dims(dim or []), _parsed_budget(fit, vary)
    meter = meter_of(model.compile("cpu"))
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
