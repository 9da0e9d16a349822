"""`run` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from dimfuse._cli.options import (
    DeviceName,
    ModelToCompile,
    output_option,
)
from dimfuse._cli.registry import command
from dimfuse._text import columns


@command(place=30)
def run(
    model: ModelToCompile,
    inputs: Annotated[
        Path, typer.Option("--inputs", metavar="IN.npz", help="The inputs, by name.", readable=False)
    ],
    output: Annotated[Path, output_option("OUT.npz", "The file for the outputs, by name.")],
    device: DeviceName = None,
) -> None:
    """Run a model."""
    from dimfuse._files import read_arrays, require_other_file, write_arrays

    require_other_file(output, model.path, inputs)
    results = model.compile(device)(**read_arrays(inputs))
    write_arrays(output, results)
    print("\n".join(columns([(name, f"{x.dtype.name}{list(x.shape)}") for name, x in results.items()])))


@command(place=100)
def demo(
    device: DeviceName = None,
    output: Annotated[
        Path | None, output_option("OUT.onnx", "Also write the encoder, to try other commands on.")
    ] = None,
) -> None:
    """Infer, compile, run and check a small transformer encoder."""
    from dimfuse._cli.demo import run_demo

    run_demo(device, output)
