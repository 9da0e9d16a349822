"""`explain`, `emit` and `warm-up`: a model's kernels, without running it."""

from pathlib import Path
from typing import Annotated

import typer

from dimfuse._cli.deployment import GpuName, RangeOptions, gpu_to_fill_for, parsed_ranges
from dimfuse._cli.options import (
    DeviceName,
    Dims,
    ModelToCompile,
    at_sizes,
    output_option,
    parsed_dims,
)
from dimfuse._cli.registry import command
from dimfuse._text import counted, printable
from dimfuse.shapes.errors import DimfuseError


@command(place=40)
def explain(model: ModelToCompile, dim: Dims = None, device: DeviceName = None) -> None:
    """Show a model's kernels: their ops, traffic and schedules. It needs no GPU."""
    given = parsed_dims(dim or [])
    compiled = model.compile(device or "cpu")
    sizes = compiled.sizes(**given)
    explanation = compiled.explain(**sizes)
    print(printable(f"{model.path}{at_sizes(sizes)}"), end="\n\n")
    print("\n".join(map(printable, str(explanation).split("\n"))))


@command(place=70)
def emit(
    model: ModelToCompile,
    output: Annotated[Path, output_option("DIR", "The folder for the files.")],
    dim: Dims = None,
    standalone: Annotated[
        bool,
        typer.Option("--standalone", help="Write a C library for all sizes, with weights and a Makefile."),
    ] = False,
    ranges: RangeOptions = None,
    gpu: GpuName = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The prefix of the library's functions. By default, model."
        ),
    ] = None,
) -> None:
    """Write a model's kernels as .cu files, or a C library. It needs no GPU."""
    from dimfuse._files import write_bytes

    given = parsed_dims(dim or [])
    if standalone:
        wanted = parsed_ranges(ranges or [], given)
        count = model.compile().write_library(output, wanted, name=name or "model", gpu=gpu)
        print(printable(f"Wrote a library of {counted(count, 'kernel')} to {output}; build it with make"))
        return
    if ranges or gpu or name:
        raise typer.BadParameter("they need --standalone", param_hint="--range, --gpu and --name")
    compiled = model.compile("cpu")
    sizes = compiled.sizes(**given)
    files = compiled.cuda_files(**sizes)
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DimfuseError(f"cannot make the folder {output}: {error.strerror}") from None
    for file, text in files.items():
        write_bytes(output / file, text.encode())
    print(printable(f"Wrote {counted(len(files), 'kernel')} to {output}{at_sizes(sizes)}"))


@command(place=80)
def warm_up(
    model: ModelToCompile,
    ranges: RangeOptions = None,
    gpu: GpuName = None,
    cache_dir: Annotated[
        Path | None,
        typer.Option("--cache-dir", metavar="DIR", help="In place of DIMFUSE_CACHE_DIR.", readable=False),
    ] = None,
) -> None:
    """Compile every kernel that some ranges of sizes need, into the cache. It needs no GPU."""
    wanted = parsed_ranges(ranges or [], {})
    count = model.compile(cache_dir=cache_dir).warm_up(wanted, gpu=gpu_to_fill_for(gpu))
    print(f"The cache holds the {counted(count, 'kernel')} that these sizes need")
