"""All that is known of one custom op."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from ..blame import place_of
from ..dtypes import DType
from ..errors import DimfuseError

Function = Callable[..., Any]

TORCH_OPS: dict[str, "Definition"] = {}
"""By torch's name. The table is not in `from_torch`, so that a plug-in loads without torch."""


class Kernel(Protocol):
    """Lowering knows the rest."""

    def accepts(self, dtype: DType) -> bool: ...


@dataclass(eq=False, repr=False)
class Definition:
    """After the context, the rule's positional parameters are inputs, and the others attributes."""

    name: str
    rule: Function
    decomposition: Function | None = None
    evaluation: Function | None = None
    gradient: Function | None = None
    kernel: Kernel | None = None

    def __post_init__(self) -> None:
        parameters = list(inspect.signature(self.rule).parameters.values())
        if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise DimfuseError(f"{self.title('shape rule')} must take a context first, and then its inputs")
        for x in parameters[1:]:
            if x.kind < x.KEYWORD_ONLY and x.default is not None and x.default is not x.empty:
                raise DimfuseError(
                    f"{self.title('shape rule')}: the input {x.name!r} may default only to None; "
                    "if it is an attribute, put `*` before it"
                )
        self.signature = inspect.Signature(parameters[1:])

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names of those that come before any ``*rest``."""
        return tuple(x.name for x in self.signature.parameters.values() if x.kind < x.VAR_POSITIONAL)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Every attribute that the rule names, with `inspect.Parameter.empty` for those that are required."""
        return {x.name: x.default for x in self.signature.parameters.values() if x.kind is x.KEYWORD_ONLY}

    @property
    def reference(self) -> Function | None:
        """What computes it on plain arrays."""
        return self.evaluation or self.decomposition

    @property
    def place(self) -> str:
        return place_of(self.rule)

    def bind(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Every input and every attribute, with their defaults. It raises `TypeError`, as a call would."""
        bound = self.signature.bind(*inputs, **named)
        bound.apply_defaults()
        for name in self.inputs:
            if bound.arguments[name] is None and self.signature.parameters[name].default is not None:
                raise TypeError(f"missing a required argument: {name!r}")
        return bound.args, bound.kwargs

    def check_part(self, part: str, function: Function) -> None:
        """With a misspelt attribute, `function` would go on with its own default."""
        if not callable(function):
            raise DimfuseError(f"{self.title(part)} must be a function, got {function!r}")
        if inspect.isfunction(function) and (taken := _keywords(function)) is not None:
            ignored = [name for name in self.defaults if name not in taken]
            for x in inspect.signature(function).parameters.values():
                if ignored and x.kind is x.KEYWORD_ONLY and x.name not in self.defaults:
                    raise DimfuseError(
                        f"{self.title(part, function)} takes {x.name!r}, which is no attribute of the "
                        f"shape rule, and does not take {ignored[0]!r}, which is"
                    )

    def title(self, part: str, function: Function | None = None) -> str:
        """For messages. `function` is that part, if it is not the rule."""
        return f"the {part} of {self.name!r} ({place_of(function or self.rule)})"

    def __repr__(self) -> str:
        return self.name


def call(function: Function, arguments: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    """A part of an op is given only the attributes that it names."""
    names = _keywords(function)
    return function(*arguments, **{k: x for k, x in attributes.items() if names is None or k in names})


def _keywords(function: Function) -> frozenset[str] | None:
    """None stands for all."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Not every built-in has a signature.
        return frozenset()
    return None if any(x.kind is x.VAR_KEYWORD for x in parameters.values()) else frozenset(parameters)
