"""A program as core ops in execution order. `GraphBuilder` makes one; nothing changes it afterwards."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sympy import Symbol

from . import dims
from .dims import Condition, Dim, Facts
from .dtypes import DType
from .tensor import Shape, TensorType

_MOST_MISSES_SHOWN = 4


class Options(NamedTuple):
    """How an op is compiled. None leaves the choice to the compiler."""

    fast_math: bool | None = None
    fuse: bool | None = None

    def over(self, defaults: "Options") -> "Options":
        """These, with `defaults` where they say nothing."""
        return Options(
            *(theirs if ours is None else ours for ours, theirs in zip(self, defaults, strict=True))
        )

    def __str__(self) -> str:
        words = {"fast math": self.fast_math, "exact math": self.fast_math is False}
        return ", ".join(
            word for word, applies in {**words, "no fusion": self.fuse is False}.items() if applies
        )


NO_OPTIONS = Options()


@dataclass(frozen=True, slots=True)
class Source:
    """The place in the user's program that a node or a constraint comes from."""

    op: str  # As the user's framework spells it.
    name: str = ""
    location: str = ""  # "file:line", for traced code.
    options: Options = NO_OPTIONS

    def __str__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        location = f" ({self.location})" if self.location else ""
        options = f" [{self.options}]" if str(self.options) else ""
        return f"{self.op}{name}{location}{options}"


class Miss(NamedTuple):
    """Why a pass left an op as it was. Without a `source`, the reason holds for the whole program."""

    source: Source | None
    reason: str


@dataclass(frozen=True, slots=True)
class PassReport:
    """What one pass did to a program."""

    name: str
    matches: tuple[Source, ...]
    misses: tuple[Miss, ...] = ()
    """The nearest come first."""

    def __str__(self) -> str:
        lines = [f"pass {self.name}: {len(self.matches)} match{'' if len(self.matches) == 1 else 'es'}"]
        counts = Counter(miss.reason for miss in self.misses)
        for reason, count in list(counts.items())[:_MOST_MISSES_SHOWN]:
            first = next(miss.source for miss in self.misses if miss.reason == reason)
            more = f" and {count - 1} more" if count > 1 else ""
            lines.append(f"  not at {first}{more}: {reason}" if first else f"  {reason}")
        return "\n".join(lines)


@dataclass(frozen=True, slots=True)
class Constraint:
    """A condition on the input sizes, and who asks for it."""

    condition: Condition
    source: Source
    reason: str = ""

    @property
    def on_data(self) -> bool:
        """Whether the condition mentions a `DataSize`, so that the input sizes alone cannot settle it."""
        return dims.depends_on_data(self.condition)

    def __str__(self) -> str:
        return f"{dims.to_text(self.condition)}, from {self.source}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def explain_failure(self, sizes: Mapping[Symbol, int], verb: str = "requires") -> str:
        """Name the dims, their sizes and the node, for a call at which the condition is false."""
        symbols = sorted(dims.symbols_of(self.condition), key=dims.to_text)
        got = ", ".join(f"{dims.to_text(symbol)} = {sizes[symbol]}" for symbol in symbols)
        reason = f" ({self.reason})" if self.reason else ""
        return f"{self.source} {verb} {dims.to_text(self.condition)}, but {got}{reason}"


@dataclass(frozen=True, slots=True)
class DataSize:
    """A number that only running the program tells. Every size that derives from it uses this symbol."""

    symbol: Symbol
    low: Dim | None  # Both bounds are included. None stands for no known bound.
    high: Dim | None
    source: Source
    from_rounding: bool = False  # The input sizes settle it, but floats round it so that no formula fits.

    @property
    def bounds(self) -> list[Condition]:
        pairs = (self.low, self.symbol), (self.symbol, self.high)
        return [dims.le(a, b) for a, b in pairs if a is not None and b is not None]

    def __str__(self) -> str:
        parts = (self.low, self.symbol, self.high)
        return " <= ".join(dims.to_text(part) for part in parts if part is not None)


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """One tensor: an input of the graph, or a result of one node."""

    type: TensorType
    name: str = ""  # Only inputs have one.

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One use of a core op. Attributes are plain values, dims, or tuples of them."""

    op: str
    inputs: tuple[Value, ...]
    attributes: Mapping[str, Any]
    outputs: tuple[Value, ...]
    source: Source
    on_host: bool = False  # It is no part of any kernel: control flow, a read-back, or an op of the host.
    binds: tuple[Symbol, ...] = ()  # The data sizes that are known once it has run.
    replaced: tuple[Source, ...] = ()  # For reports: of the nodes that a rewrite made into this one.

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def subgraphs(self) -> list["Graph"]:
        return [attribute for attribute in self.attributes.values() if isinstance(attribute, Graph)]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Graph:
    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    facts: Facts
    """All that the three lists below imply. Copy it before adding to it."""
    constraints: tuple[Constraint, ...]
    """What the program needs in order to run."""
    assumptions: tuple[Constraint, ...]
    """What the formulas take for granted, although the program might run without it."""
    guards: tuple[Constraint, ...]
    """What was decided by looking at one call. Other calls need another graph."""
    data_sizes: tuple[DataSize, ...] = ()
    """The symbols in its shapes that are no input dims."""
    output_orders: tuple[tuple[int, ...] | None, ...]
    """For each output, its axes from outermost to innermost in memory. None is row-major."""
    passes: tuple[PassReport, ...] = ()
    """What the user's passes did to it."""

    @property
    def has_flow(self) -> bool:
        """Whether the host has a part in running it, so that it must be cut into segments."""
        return any(node.on_host for node in self.nodes)
