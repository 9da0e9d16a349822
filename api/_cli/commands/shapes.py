"""`infer` and `check`: a model's shapes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from dimfuse._cli.options import (
    ModelToRead,
    output_option,
    parsed_dims,
    repeated,
)
from dimfuse._cli.registry import command


@command(place=10)
def infer(
    model: ModelToRead,
    every: Annotated[bool, typer.Option("--all", help="List every tensor.")] = False,
    output: Annotated[
        Path | None, output_option("OUT.onnx", "Write an ONNX model with its shapes filled in.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every shape and condition as JSON.")] = False,
    dim: Annotated[list[str] | None, repeated("--dim", "NAME=N", "Fix the size of an input dim.")] = None,
    rename: Annotated[list[str] | None, repeated("--rename", "OLD=NEW", "Rename an input dim.")] = None,
    assume: Annotated[
        list[str] | None, repeated("--assume", "CONDITION", "Take it for granted, as in 'h % 32 == 0'.")
    ] = None,
    why: Annotated[
        str | None, typer.Option(metavar="TENSOR", help="Trace its dims back to the inputs.")
    ] = None,
) -> None:
    """Show a model's shapes, and the input sizes that it accepts."""
    from dimfuse._files import write_model
    from dimfuse._report.report import infer
    from dimfuse.shapes.from_onnx import ModelFile

    if why is not None and (as_json or every):
        raise typer.BadParameter("it cannot be combined with --json or --all", param_hint="--why")
    report = infer(model.path, dims=_renamed(rename or [], parsed_dims(dim or [])), assume=assume or [])
    text = (
        report.why(why)
        if why is not None
        else json.dumps(report.to_json())
        if as_json
        else report.table(all=every)
    )
    if output is not None:
        write_model(output, ModelFile(report.to_onnx(), model.path))
    print(text)


@command(place=20)
def check(
    model: ModelToRead,
    dim: Annotated[list[str] | None, repeated("--dim", "NAME=N", "Keep an input dim at this size.")] = None,
    inputs: Annotated[
        Path | None,
        typer.Option("--inputs", metavar="IN.npz", help="Values for some or all inputs.", readable=False),
    ] = None,
) -> None:
    """Compare every formula and constraint with runs in onnxruntime, or in Paddle."""
    from dimfuse._check import run_check
    from dimfuse._files import read_arrays
    from dimfuse._report.report import infer

    given = parsed_dims(dim or [])
    run_check(infer(model.path), given, {} if inputs is None else read_arrays(inputs))


def _renamed(options: Sequence[str], sizes: Mapping[str, int]) -> dict[str, int | str]:
    """What `infer` takes as `dims`. A size may be given for a dim's old name or for its new one."""
    names: dict[str, str] = {}
    for option in options:
        old, _, new = option.rpartition("=")
        if not old or not new:
            raise typer.BadParameter(f"expected OLD=NEW, got {option!r}", param_hint="--rename")
        if names.setdefault(old, new) != new:
            raise typer.BadParameter(f"{old!r} is given two names", param_hint="--rename")
    changes: dict[str, int | str] = {old: sizes.get(new, new) for old, new in names.items()}
    return changes | {name: size for name, size in sizes.items() if name not in names.values()}
