"""The arguments and options that several commands share."""

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dimfuse._plugins import load_plugin, passes_of
from dimfuse.shapes.errors import DeviceError

if TYPE_CHECKING:
    from dimfuse._model.model import Model


def output_option(metavar: str, help: str) -> Any:
    return typer.Option("-o", "--output", metavar=metavar, help=help, readable=False)


def repeated(flag: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} May be repeated.", **more)


def _one_of(flag: str, choices: Sequence[str], help: str, *, shown: int | None = None) -> Any:
    def checked(name: str | None) -> str | None:
        if name is not None and name not in choices:
            raise typer.BadParameter(f"expected {', '.join(choices[:-1])} or {choices[-1]}, got {name!r}")
        return name

    return typer.Option(flag, metavar="|".join(choices[:shown]), help=help, callback=checked)


def checked_device(name: str | None) -> str | None:
    if name is not None:
        from dimfuse.runtime.registry import parse

        try:
            parse(name)
        except DeviceError as error:
            raise typer.BadParameter(str(error)) from None
    return name


def _loaded(plugins: list[str] | None) -> list[str] | None:
    with redirect_stdout(sys.stderr):  # What a plug-in prints would spoil `--json`.
        for plugin in plugins or []:
            load_plugin(plugin)
    return plugins


# Eager, so that the other options may name what a plug-in defines.
Plugins = Annotated[
    list[str] | None,
    repeated(
        "--plugin",
        "MODULE|FILE.py",
        "Import it first, for its ops, passes or devices.",
        callback=_loaded,
        is_eager=True,
    ),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="The size of an input dim. Others get a size near 64."),
]
DeviceName = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME[:N]",
        help="cpu, cuda, or a plug-in's device. By default, a GPU if there is one.",
        callback=checked_device,
    ),
]


@dataclass(frozen=True)
class ModelToRead:
    """A command's model, once the plug-ins that it needs are loaded."""

    # Files are checked as they are opened: one that cannot be read is an error (1), not bad usage (2).
    path: Annotated[
        Path, typer.Argument(metavar="MODEL", help="An ONNX file, or a Paddle program.", readable=False)
    ]
    plugins: Plugins = None


@dataclass(frozen=True)
class ModelToCompile(ModelToRead):
    """A command's model, with the options that change what it is compiled to."""

    dtype: Annotated[
        str | None,
        _one_of(
            "--dtype", ("float16", "bfloat16", "float32"), "Run a float32 model in half precision.", shown=2
        ),
    ] = None
    quantize: Annotated[
        str | None, _one_of("--quantize", ("int8", "int4"), "Quantise the weights of matrix products.")
    ] = None

    def passes(self) -> list[Any]:
        """The plug-ins' come first, since their patterns are written for the model as it is."""
        import dimfuse

        quantizing = [getattr(dimfuse.quantize, self.quantize)()] if self.quantize else []
        return [*passes_of(self.plugins or []), *quantizing]

    def compile(self, device: str | None = None, **options: Any) -> "Model":
        from dimfuse._model.model import compile

        if passes := self.passes():
            options["passes"] = passes
        return compile(self.path, device, dtype=self.dtype, **options)


def parsed_dims(options: Sequence[str]) -> dict[str, int]:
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


def at_sizes(sizes: Mapping[str, int]) -> str:
    return f", at {', '.join(f'{name}={size}' for name, size in sizes.items())}" if sizes else ""
