"""A pattern with its replacement and its condition, checked when it is defined."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ...shapes.blame import described, raised_at
from ...shapes.errors import DimfuseError, InputError, TraceError
from ...shapes.graph import Source
from ...shapes.tensor import TensorType
from .parameters import Function, adapted, required
from .patterns import sketch

_VALUES_HINT = ". A parameter of a pass has values only if constants=[...] names it"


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
            self.parameters = required(pattern, "its pattern")
            if not self.parameters:
                raise TraceError("its pattern has no parameter without a default")
            self.replacement = adapted(replacement, self.parameters, "its replacement")
            self.when = when if when is None else adapted(when, self.parameters, "its condition")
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
        where = f"{part}pass {self.name!r}" + (f", at {source}" if source else "")
        try:
            yield
        except DimfuseError as error:
            message = str(error).removeprefix(f"{source}: ")
            hint = _VALUES_HINT if source and "a traced array" in message else ""
            error.args = (f"{where}: {message}{hint}",)
            raise
        except MemoryError:
            raise
        except Exception as error:
            raise TraceError(f"{where}: {raised_at(error) or 'it'} raised {described(error)}") from error

    def _check(self) -> None:
        graph = self.sketch.graph
        if strangers := sorted(self.constants.difference(self.parameters)):
            raise InputError(
                f"constants names {strangers[0]!r}, but its pattern takes {list(self.parameters)}"
            )
        if node := next((x for x in graph.nodes if len(x.outputs) > 1), None):
            raise TraceError(
                f"its pattern cannot have {node.source}, which gives several results on the host"
            )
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
