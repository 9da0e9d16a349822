"""The `dimfuse` command. Each command imports what it needs, so that `--help` is quick."""

import io
import json
import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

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


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dimfuse {version('dimfuse')}")
        raise typer.Exit


# Files are checked as they are opened: one that cannot be read is an error (1), not bad usage (2).
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.", readable=False)]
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


def _output(metavar: str, help: str) -> Any:
    return typer.Option("-o", "--output", metavar=metavar, help=help, readable=False)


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
    output: Annotated[Path | None, _output("OUT.onnx", "Write the model with its shapes filled in.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every shape and condition as JSON.")] = False,
) -> None:
    """Show a model's shapes, and the input sizes that it accepts."""
    from dimfuse.files import write_bytes
    from dimfuse.report import Report
    from dimfuse.shapes.from_onnx import load

    file = load(model)
    report = Report(file)
    if output is not None:
        write_bytes(output, report.to_onnx().SerializeToString())
        if file.external_tensors and output.parent.resolve() != model.parent.resolve():
            _complain("warning", f"{output} refers to external data that stays beside {model}")
    print(json.dumps(report.to_json()) if as_json else report.table(all=every))


@app.command()
def check(model: ModelPath, dim: Dims = None) -> None:
    """Compare every formula and constraint with runs in onnxruntime."""
    from dimfuse._check import check
    from dimfuse.report import Report
    from dimfuse.shapes.from_onnx import load

    given, file = _parsed_dims(dim or []), load(model)
    report = Report(file)
    outcomes = []
    for outcome in check(file, report, given):
        outcomes.append(outcome)
        print(printable(f"{_at(outcome.sizes)[5:]}: {outcome.summary}"), flush=True)
        for difference in outcome.differences[:5]:
            print(printable(f"  {difference}"))
    print(len(report.unknown), "unknown")
    if any(outcome.differences for outcome in outcomes):
        raise DimfuseError("the report differs from onnxruntime")


@app.command()
def emit(
    model: ModelPath,
    output: Annotated[Path, _output("DIR", "The folder for the files.")],
    dim: Dims = None,
) -> None:
    """Write a model's kernels as .cu files. It needs no GPU."""
    from dimfuse.files import write_bytes
    from dimfuse.model import compile

    given = _parsed_dims(dim or [])
    compiled = compile(model, "cpu")
    sizes = compiled.sizes(**given)
    files = compiled.cuda_files(**sizes)
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DimfuseError(f"cannot make the folder {output}: {error.strerror}") from None
    for name, text in files.items():
        write_bytes(output / name, text.encode())
    print(printable(f"Wrote {counted(len(files), 'kernel')} to {output}{_at(sizes)}"))


@app.command()
def explain(model: ModelPath, dim: Dims = None) -> None:
    """Show a model's kernels: their ops, traffic and schedules. It needs no GPU."""
    from dimfuse.model import compile

    given = _parsed_dims(dim or [])
    compiled = compile(model, "cpu")
    sizes = compiled.sizes(**given)
    explanation = compiled.explain(**sizes)
    print(printable(f"{model}{_at(sizes)}"), end="\n\n")
    print("\n".join(map(printable, str(explanation).split("\n"))))


@app.command()
def run(
    model: ModelPath,
    inputs: Annotated[
        Path, typer.Option("--inputs", metavar="IN.npz", help="The inputs, by name.", readable=False)
    ],
    output: Annotated[Path, _output("OUT.npz", "The file for the outputs, by name.")],
    device: DeviceName = None,
) -> None:
    """Run a model."""
    from dimfuse.files import read_arrays, write_arrays
    from dimfuse.model import compile

    results = compile(model, device)(**read_arrays(inputs))
    write_arrays(output, results)
    print("\n".join(columns([(name, f"{x.dtype.name}{list(x.shape)}") for name, x in results.items()])))


@app.command()
def demo(device: DeviceName = None) -> None:
    """Infer, compile, run and check a small transformer encoder."""
    from dimfuse.demo import run_demo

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


def _at(sizes: dict[str, int]) -> str:
    return f", at {', '.join(f'{name}={size}' for name, size in sizes.items())}" if sizes else ""


def _complain(kind: str, message: object) -> None:
    print(f"dimfuse: {kind}:", "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with status 0, 1 after an error, or 2 after bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every name.
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
        try:
            app(arguments, prog_name="dimfuse")
        except (DimfuseError, OSError) as error:
            _complain("error", error)
            sys.exit(1)
        except MemoryError as error:
            _complain("error", f"out of memory. {error}".strip())
            sys.exit(1)
