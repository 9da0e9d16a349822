"""A pattern with its replacement and its condition, checked when it is defined."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...shapes.errors import DimfuseError, InputError, TraceError
from ...shapes.graph import Source
from ...shapes.tensor import TensorType
from .patterns import sketch

Function = Callable[..., Any]


class Rule:
    """`replacement` and `when` take a value for each of `parameters`, by position."""

    def __init__(
        self,
        pattern: Function,
        replacement: Function,
        when: Function | None,
        constants: Iterable[str],
        name: str,
    ) -> None:
        self.name, self.pattern, self.given = name, pattern, (pattern, replacement, when)
        with self.blaming(""):
            self.parameters = _parameters(pattern, "its pattern")
            if not self.parameters:
                raise TraceError("its pattern has no parameter without a default")
            self.replacement = _adapted(replacement, self.parameters, "its replacement")
            self.when = when if when is None else _adapted(when, self.parameters, "its condition")
            self.sketch = sketch(pattern, len(self.parameters))
            self.constants = frozenset(
                [*constants, *(self.parameters[k] for k in self.sketch.numbers.values())]
            )
            self._check()

    @property
    def operand_types(self) -> list[TensorType | None]:
        """Some at which the pattern can be traced. None stands for a Python number."""
        return [x if isinstance(x, TensorType) else None for x in self.sketch.operands]

    @contextmanager
    def blaming(self, part: str, source: Source | None = None) -> Iterator[None]:
        """Name the pass and the place in an error of the block."""
        try:
            yield
        except Exception as error:
            where = f"{part}pass {self.name!r}" + (f", at {source}" if source else "")
            if isinstance(error, DimfuseError):
                error.args = (f"{where}: {str(error).removeprefix(f'{source}: ')}",)
            else:
                error.add_note(f"in {where}")
            raise

    def _check(self) -> None:
        graph = self.sketch.graph
        if strangers := sorted(self.constants.difference(self.parameters)):
            raise InputError(
                f"constants names {strangers[0]!r}, but its pattern takes {list(self.parameters)}"
            )
        if len(set(graph.outputs)) < len(graph.outputs) or not self.sketch.variables.keys().isdisjoint(
            graph.outputs
        ):
            raise TraceError("its pattern must compute each of its results, and return each once")
        first, *others = uses = list(map(self.sketch.parameters_of, graph.outputs))
        for position, parameter in enumerate(self.parameters):
            if not any(position in used for used in uses):
                raise TraceError(f"no result of its pattern is computed from {parameter}")
        for _ in others:
            first = first.union(*(used for used in others if used & first))
        if not all(used & first for used in uses):
            raise TraceError("the results of its pattern must be connected by parameters that they share")

    def __repr__(self) -> str:
        return f"<dimfuse pass {self.name!r}>"


def _parameters(function: Function, role: str) -> tuple[str, ...]:
    """Those that have no default."""
    if isinstance(function, np.ufunc):
        return tuple("xyz"[: function.nin])
    if not callable(function):
        raise TraceError(f"{role} must be a function, got {function!r}")
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        raise TraceError(f"{role} has no signature; wrap it in a lambda") from None
    return tuple(p.name for p in declared if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD)


def _adapted(function: Function, names: Sequence[str], role: str) -> Function:
    """It may take some of the pattern's parameters by their names, or all of them under any names."""
    own = _parameters(function, role)
    takes_all = len(own) == len(names) if isinstance(function, np.ufunc) else _accepts(function, len(names))
    if (
        set(own) <= set(names)
        and (len(own) == len(names) or not _has_rest(function))
        and not isinstance(function, np.ufunc)
    ):
        return lambda *values: function(*(values[names.index(name)] for name in own))
    if not takes_all:
        raise TraceError(f"{role} takes {list(own)}, but its pattern takes {list(names)}")
    return function


def _accepts(function: Function, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def _has_rest(function: Function) -> bool:
    return any(p.kind == p.VAR_POSITIONAL for p in inspect.signature(function).parameters.values())
