"""The `dimfuse` command. Each command imports what it needs, so that `--help` is quick."""

import io
import json
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from dimfuse._cli.deployment import GpuName, RangeOptions, gpu_to_fill_for, parsed_ranges
from dimfuse._cli.errors import reporting_errors
from dimfuse._text import columns, counted, printable
from dimfuse.shapes.errors import DimfuseError

app = typer.Typer(
    help="Exact symbolic shapes, and fused CUDA kernels that run at memory speed on every size.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _checked_device(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"cpu|cuda(:[0-9]+)?", name):
        raise typer.BadParameter(f"expected cpu, cuda or cuda:N, got {name!r}")
    return name


def _checked_dtype(name: str | None) -> str | None:
    if name not in (None, "float16", "bfloat16", "float32"):
        raise typer.BadParameter(f"expected float16, bfloat16 or float32, got {name!r}")
    return name


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dimfuse {version('dimfuse')}")
        raise typer.Exit


# Files are checked as they are opened: one that cannot be read is an error (1), not bad usage (2).
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX file, or a Paddle program.", readable=False)
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="The size of an input dim. Others get a size near 64."),
]
DeviceName = Annotated[
    str | None,
    typer.Option(
        "--device", metavar="cpu|cuda", help="By default, a GPU if there is one.", callback=_checked_device
    ),
]
Precision = Annotated[
    str | None,
    typer.Option(
        "--dtype",
        metavar="float16|bfloat16",
        help="Run a float32 model in half precision.",
        callback=_checked_dtype,
    ),
]


def _output(metavar: str, help: str) -> Any:
    return typer.Option("-o", "--output", metavar=metavar, help=help, readable=False)


def _repeated(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} May be repeated.")


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


@app.command()
def infer(
    model: ModelPath,
    every: Annotated[bool, typer.Option("--all", help="List every tensor.")] = False,
    output: Annotated[
        Path | None, _output("OUT.onnx", "Write an ONNX model with its shapes filled in.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every shape and condition as JSON.")] = False,
    dim: Annotated[list[str] | None, _repeated("--dim", "NAME=N", "Fix the size of an input dim.")] = None,
    rename: Annotated[list[str] | None, _repeated("--rename", "OLD=NEW", "Rename an input dim.")] = None,
    assume: Annotated[
        list[str] | None, _repeated("--assume", "CONDITION", "Take it for granted, as in 'h % 32 == 0'.")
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
    report = infer(model, dims=_renamed(rename or [], _parsed_dims(dim or [])), assume=assume or [])
    text = (
        report.why(why)
        if why is not None
        else json.dumps(report.to_json())
        if as_json
        else report.table(all=every)
    )
    if output is not None:
        write_model(output, ModelFile(report.to_onnx(), model))
    print(text)


@app.command()
def check(
    model: ModelPath,
    dim: Annotated[list[str] | None, _repeated("--dim", "NAME=N", "Keep an input dim at this size.")] = None,
    inputs: Annotated[
        Path | None,
        typer.Option("--inputs", metavar="IN.npz", help="Values for some or all inputs.", readable=False),
    ] = None,
) -> None:
    """Compare every formula and constraint with runs in onnxruntime, or in Paddle."""
    from dimfuse._check import run_check
    from dimfuse._files import read_arrays
    from dimfuse._report.report import infer

    given = _parsed_dims(dim or [])
    run_check(infer(model), given, {} if inputs is None else read_arrays(inputs))


@app.command()
def emit(
    model: ModelPath,
    output: Annotated[Path, _output("DIR", "The folder for the files.")],
    dim: Dims = None,
    dtype: Precision = None,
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
    from dimfuse._model.model import compile

    given = _parsed_dims(dim or [])
    if standalone:
        wanted = parsed_ranges(ranges or [], given)
        count = compile(model, dtype=dtype).write_library(output, wanted, name=name or "model", gpu=gpu)
        print(printable(f"Wrote a library of {counted(count, 'kernel')} to {output}; build it with make"))
        return
    if ranges or gpu or name:
        raise typer.BadParameter("they need --standalone", param_hint="--range, --gpu and --name")
    compiled = compile(model, "cpu", dtype=dtype)
    sizes = compiled.sizes(**given)
    files = compiled.cuda_files(**sizes)
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DimfuseError(f"cannot make the folder {output}: {error.strerror}") from None
    for file, text in files.items():
        write_bytes(output / file, text.encode())
    print(printable(f"Wrote {counted(len(files), 'kernel')} to {output}{_at(sizes)}"))


@app.command("warm-up")
def warm_up(
    model: ModelPath,
    ranges: RangeOptions = None,
    gpu: GpuName = None,
    dtype: Precision = None,
    cache_dir: Annotated[
        Path | None,
        typer.Option("--cache-dir", metavar="DIR", help="In place of DIMFUSE_CACHE_DIR.", readable=False),
    ] = None,
) -> None:
    """Compile every kernel that some ranges of sizes need, into the cache. It needs no GPU."""
    from dimfuse._model.model import compile

    wanted = parsed_ranges(ranges or [], {})
    count = compile(model, dtype=dtype, cache_dir=cache_dir).warm_up(wanted, gpu=gpu_to_fill_for(gpu))
    print(f"The cache holds the {counted(count, 'kernel')} that these sizes need")


@app.command()
def explain(model: ModelPath, dim: Dims = None, dtype: Precision = None) -> None:
    """Show a model's kernels: their ops, traffic and schedules. It needs no GPU."""
    from dimfuse._model.model import compile

    given = _parsed_dims(dim or [])
    compiled = compile(model, "cpu", dtype=dtype)
    sizes = compiled.sizes(**given)
    explanation = compiled.explain(**sizes)
    print(printable(f"{model}{_at(sizes)}"), end="\n\n")
    print("\n".join(map(printable, str(explanation).split("\n"))))


@app.command()
def memory(
    model: ModelPath,
    dim: Dims = None,
    dtype: Precision = None,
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
    from dimfuse._model.model import compile, meter_of

    given, budget = _parsed_dims(dim or []), _parsed_budget(fit, vary)
    meter = meter_of(compile(model, "cpu", dtype=dtype))
    found = None if budget is None else meter.fit(vary, budget, given)
    report = meter.report({**given, **found.sizes} if found else given)
    print(
        memory_json(report, found) if as_json else memory_text(report, found, f"{model}{_at(report.sizes)}")
    )


@app.command()
def run(
    model: ModelPath,
    inputs: Annotated[
        Path, typer.Option("--inputs", metavar="IN.npz", help="The inputs, by name.", readable=False)
    ],
    output: Annotated[Path, _output("OUT.npz", "The file for the outputs, by name.")],
    device: DeviceName = None,
    dtype: Precision = None,
) -> None:
    """Run a model."""
    from dimfuse._files import read_arrays, write_arrays
    from dimfuse._model.model import compile

    results = compile(model, device, dtype=dtype)(**read_arrays(inputs))
    write_arrays(output, results)
    print("\n".join(columns([(name, f"{x.dtype.name}{list(x.shape)}") for name, x in results.items()])))


@app.command()
def demo(device: DeviceName = None) -> None:
    """Infer, compile, run and check a small transformer encoder."""
    from dimfuse._cli.demo import run_demo

    run_demo(device)


def _parsed_dims(options: Sequence[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for option in options:
        match = re.fullmatch(r"(.+)=([0-9]{1,18})", option, re.DOTALL)
        if match is None:
            raise typer.BadParameter(
                f"expected NAME=N with N of 0 or more, got {option!r}", param_hint="--dim"
            )
        if sizes.setdefault(match[1], int(match[2])) != int(match[2]):
            raise typer.BadParameter(f"{match[1]!r} is given two sizes", param_hint="--dim")
    return sizes


def _parsed_budget(fit: str | None, vary: str | None) -> int | None:
    from dimfuse._memory.fitting import as_bytes

    if fit is None and vary is not None:
        raise typer.BadParameter("it needs --fit", param_hint="--vary")
    try:
        return None if fit is None else as_bytes(fit)
    except DimfuseError as error:
        raise typer.BadParameter(str(error), param_hint="--fit") from None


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


def _at(sizes: dict[str, int]) -> str:
    return f", at {', '.join(f'{name}={size}' for name, size in sizes.items())}" if sizes else ""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with status 0, 1 after an error, or 2 after bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every name.
    with reporting_errors():
        app(arguments, prog_name="dimfuse")
