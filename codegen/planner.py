"""From the arguments of a call to its plan, lowering and generating only what no earlier call has."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from sympy import Symbol

from ..lowering.case import Case
from ..lowering.host import HostProgram
from ..lowering.layout import Layout, layout_of
from ..lowering.limits import DeviceLimits
from ..lowering.pipeline import lower, prepare
from ..lowering.specialize import specialize
from ..shapes.binding import bind
from ..shapes.graph import Graph
from ..shapes.signature import Argument
from .host_python import HostPrinter
from .plan import Plan
from .recorder import Recorder
from .variants import Variants


class _Loaded(NamedTuple):
    program: HostProgram
    host: Callable[[list[int], Sequence[Argument], Recorder], bool]


class Planner:
    """Any number of threads may use one. Only those that need a new case wait for each other."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.variants = cache(Variants)
        self._cases: dict[tuple[Layout, ...], tuple[_Loaded, ...]] = {}
        self._lowering = threading.Lock()

    def plan(self, arguments: Sequence[Argument], limits: DeviceLimits) -> Plan:
        """Raises `InputError` if the arguments break a constraint."""
        return self.record(arguments, limits)[1].finish()

    def record(self, arguments: Sequence[Argument], limits: DeviceLimits) -> tuple[HostProgram, Recorder]:
        """The program that serves this call, and what it did."""
        sizes, layouts = bind(self.graph, arguments), tuple(map(layout_of, arguments))

        def attempt(case: _Loaded) -> tuple[HostProgram, Recorder] | None:
            recorder = Recorder(arguments, limits, tuple(case.program.memory.checks), self.variants)
            served = case.host([sizes[symbol] for symbol in case.program.sizes], arguments, recorder)
            return (case.program, recorder) if served else None

        def among_known() -> tuple[HostProgram, Recorder] | None:
            return next(filter(None, map(attempt, self._cases.get(layouts, ()))), None)

        if found := among_known():
            return found
        with self._lowering:
            if found := among_known():  # Another thread was first.
                return found
            case = _load(lower(self._prepared, arguments, sizes))
            self._cases[layouts] = (*self._cases.get(layouts, ()), case)
        found = attempt(case)
        assert found, "a program's guards hold for the call that it was lowered for"
        return found

    def case_of(self, sizes: Mapping[Symbol, int]) -> Case:
        """The questions about shapes that lowering starts with, and their answers at these sizes."""
        with self._lowering:
            specialize(self._prepared, case := Case(sizes))
        return case

    @cached_property
    def _prepared(self) -> Graph:
        return prepare(self.graph)


def _load(program: HostProgram) -> _Loaded:
    printer = HostPrinter(program)
    namespace: dict[str, Any] = {"objects": printer.objects}
    exec(compile(printer.text, "<dimfuse host program>", "exec"), namespace)
    return _Loaded(program, namespace["host"])
