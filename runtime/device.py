"""What an executor must do, and what it is told. `interface` has what a device must do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from ..lowering.limits import DeviceLimits
from ..shapes.graph import Graph
from ..shapes.signature import Argument
from .arrays import Home
from .fallbacks import Fallbacks

if TYPE_CHECKING:
    from ..codegen.planner import Planner

Runner: TypeAlias = Callable[[Sequence[Any]], list[Any]]
"""Takes the arguments of any call of one signature, from any thread, and returns fresh results."""


class Program:
    """A graph, and what devices derive from it once for all sizes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def pruned(self) -> Graph:
        from ..lowering.simplify import prune

        return prune(self.graph)

    @cached_property
    def planner(self) -> "Planner":
        from ..codegen.planner import Planner

        return Planner(self.graph)


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """The first call of a signature."""

    program: Program
    arguments: tuple[Argument, ...]
    sources: tuple[Home, ...]  # Where each argument lives.
    home: Home
    owner: object  # The compiled function. What a device keeps between calls is kept for each owner.
    fallbacks: Fallbacks = field(default_factory=Fallbacks)  # The compiled function's.
    kept: frozenset[int] = frozenset()  # The results that go to `Executor.resident(home)` instead.
    cache_dir: Path | None = None  # For compiled kernels, in place of the default.


class Executor(Protocol):
    """Runs whole graphs on one device."""

    @property
    def limits(self) -> DeviceLimits | None:
        """What kernels are scheduled for, if the device runs any."""

    def resident(self, home: Home) -> Home:
        """Where results that only feed later calls should live, for a caller whose own are in `home`."""

    def prepare(self, call: Call) -> Runner:
        """Do all the work that calls of this signature share. Raises `InputError` if they do not fit."""


DeviceLike: TypeAlias = str | Executor | None
"""What `device=` takes."""
