"""The host program: all that a call does, as data with formulas for its sizes."""

from dataclasses import dataclass

from sympy import Symbol

from ..shapes.dims import Condition, Dim, symbols_of
from ..shapes.graph import Source
from .ir import Buffer
from .kernel import Kernel
from .loops import Matmul, Memory


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """What `explain` says about a step."""

    sources: tuple[Source, ...]
    not_fused: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """Schedule `kernel` for the sizes at hand, and launch it."""

    kernel: Kernel
    buffers: tuple[Buffer, ...]
    sizes: tuple[Dim, ...]
    tensor_sizes: tuple[Dim, ...]
    """Of every tensor that it fuses, stored or not. The largest decides the width of its indices."""
    origin: Origin


@dataclass(frozen=True, eq=False, kw_only=True)
class Multiply:
    product: Matmul
    origin: Origin


@dataclass(frozen=True, eq=False, kw_only=True)
class RunMixed:
    """A row and a column reduction of the same data: in one pass if the sizes allow it, or else `apart`."""

    teams: Symbol
    """How many partial sums `together` leaves for `finish` in each column. Its schedule decides."""
    together: Run
    finish: Run
    apart: tuple[Run, Run]

    def partial_sums(self, memory: Memory) -> list[Buffer]:
        """The buffers whose size depends on `teams`, and which are therefore not in the arena."""
        return [buffer for buffer in self.together.buffers if self.teams in symbols_of(memory.sizes[buffer])]


Step = Run | Multiply | RunMixed


@dataclass(frozen=True, eq=False, kw_only=True)
class Arena:
    """Where the tensors between steps lie in one allocation. Offsets and sizes are in bytes."""

    definitions: dict[Symbol, Dim]
    """Each in terms of the sizes and of earlier ones."""
    offsets: dict[Buffer, Dim]
    workspace: Dim
    """The offset at which each step stacks what only its schedule can size."""
    nbytes: Dim
    """All but the workspace."""


@dataclass(frozen=True, eq=False, kw_only=True)
class HostProgram:
    sizes: tuple[Symbol, ...]
    """The graph's input dims."""
    strides: dict[Symbol, tuple[int, int]]
    """The argument and the axis of each stride that is not a formula of the sizes."""
    definitions: dict[Symbol, Dim]
    guards: tuple[Condition, ...]
    """A call at which one is false needs another program."""
    memory: Memory
    steps: tuple[Step, ...]
    arena: Arena
    warnings: tuple[str, ...]
