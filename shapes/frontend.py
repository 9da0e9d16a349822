"""What the front ends for files have in common, and all that `infer` and `compile` know of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from . import dims
from .bodies import TypedRegion
from .builder import GraphBuilder
from .context import ShapeContext
from .dims import Condition, Dim, Symbol
from .errors import ModelError
from .graph import Constraint, Graph, Source, Value
from .summary import shortened

_FREE_DEPTH, _VISITS_PER_NODE = 2, 16


class MissingDataError(ModelError):
    """The file that holds a weight is absent. Shapes seldom need it."""


@dataclass(frozen=True, slots=True, eq=False)
class Unknown:
    """Stands in for a tensor that has no translation, and for all that depend on it."""

    reason: str  # The first cause, with its node.


class Composite(Protocol):
    """A value that is no tensor, such as a sequence of them."""

    @property
    def members(self) -> Sequence[Value]:
        """The tensors through which a dim may be traced."""

    def text(self, simplify: Callable[[Dim], Dim]) -> str: ...


class Operation(Protocol):
    """A node of the file."""

    @property
    def inputs(self) -> Sequence[str]: ...
    @property
    def outputs(self) -> Sequence[str]: ...
    @property
    def reads(self) -> Sequence[str]: ...
    def source(self) -> Source: ...


class Region(Protocol):
    """A graph of the file, with its nodes in execution order."""

    @property
    def inputs(self) -> Sequence[str]: ...
    @property
    def outputs(self) -> Sequence[str]: ...
    @property
    def steps(self) -> Sequence[Operation]: ...
    @property
    def captured(self) -> Sequence[str]: ...


class Equality(NamedTuple):
    """Two axes of the inputs that share a dim because `source` needs it, which the file does not say."""

    input: str
    axis: int
    other_input: str
    other_axis: int
    source: Source


@dataclass(frozen=True, slots=True, kw_only=True)
class Translation:
    """A model as core ops, with a type for each of its tensors."""

    graph: Graph
    """The nodes that could be translated. Its inputs and outputs are those that are tensors of known type."""
    tensors: Mapping[str, Value | Composite | Unknown]
    """Every value of the main graph: inputs, and then weights and results in execution order."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    missing_ops: tuple[str, ...]
    main: TypedRegion
    """The main graph with `tensors`, and the way to the tensors of its subgraphs."""
    equalities: tuple[Equality, ...] = ()

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """The graph's constraints, shortened for reading."""
        return shortened(self.graph.constraints)

    @property
    def assumptions(self) -> tuple[Constraint, ...]:
        return shortened(self.graph.assumptions)


class Program(Protocol):
    """A model that has been read, but for its weights."""

    @property
    def dims(self) -> Mapping[str, Symbol]:
        """The symbol of each dynamic dim of the inputs, by name."""

    @property
    def block(self) -> Region:
        """The main graph."""

    def redeclared(self, changes: Mapping[str, int | str]) -> "Program":
        """A copy in which dims have other names, or fixed sizes. Two dims that get one name become one."""

    def translate(
        self, assumptions: Mapping[str, Condition] | None = None, *, shapes_only: bool = False
    ) -> Translation:
        """`assumptions` has each condition under the text that the user wrote for it.

        `shapes_only` gives the same types and conditions sooner, but a graph that must not be run.
        """


def assume_given(builder: GraphBuilder, assumptions: Mapping[str, Condition]) -> None:
    with builder.at(Source("the user")):
        for text, condition in assumptions.items():
            if builder.context.implies(condition, dims.FALSE):
                others = "" if dims.Facts().proves(condition) is False else " together with those before it"
                raise builder.context.error(f"no input sizes meet the assumption {text!r}{others}")
            builder.context.assume(condition, "it was given")


class VisitBudget:
    """A loop's body is translated several times, and nesting multiplies that. Deep bodies share a budget."""

    def __init__(self, nodes: int) -> None:
        self._left, self._depth = _VISITS_PER_NODE * nodes, 0

    @contextmanager
    def visiting(self, ctx: ShapeContext, nodes: int) -> Iterator[None]:
        if self._depth >= _FREE_DEPTH:
            self._left -= nodes
            if self._left < 0:
                raise ctx.unsupported("the loops around it are nested too deeply")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
