"""The `dimfuse` command, made of the modules of `commands`."""

import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from operator import itemgetter
from typing import Annotated

import typer

from dimfuse._cli import commands
from dimfuse._cli.errors import reporting_errors
from dimfuse._cli.registry import COMMANDS


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with status 0, 1 after an error, or 2 after bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every name.
    with reporting_errors():
        _app()(arguments, prog_name="dimfuse")


def _app() -> typer.Typer:
    app = typer.Typer(
        help="Exact symbolic shapes, and fused CUDA kernels that run at memory speed on every size.",
        callback=_options,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    for _, function in sorted(COMMANDS, key=itemgetter(0)):
        app.command()(function)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dimfuse {version('dimfuse')}")
        raise typer.Exit


def _options(
    _: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass
