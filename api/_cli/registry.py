"""How a function becomes a command."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

Command = Callable[..., None]

COMMANDS: list[tuple[int, Command]] = []


def command(*, place: int) -> Callable[[Command], Command]:
    """Register a Typer command, which `--help` lists in the order of `place`.

    A parameter whose type is a dataclass, such as `ModelToCompile`, stands for all the fields of that.
    """

    def register(function: Command) -> Command:
        COMMANDS.append((place, _with_groups_spread(function)))
        return function

    return register


def _with_groups_spread(function: Command) -> Command:
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    own = [p for name, p in parameters.items() if name not in groups]
    shared = [p for group in groups.values() for p in inspect.signature(group).parameters.values()]

    @functools.wraps(function)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        function(**values)

    flat = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]
    spread.__annotations__ = {p.name: p.annotation for p in flat}
    spread.__dict__["__signature__"] = inspect.Signature(flat)
    return spread
