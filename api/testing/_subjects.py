"""What the strategies need to know of a model or a function, whatever form it came in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from sympy import Symbol

from dimfuse._check.domains import Domains
from dimfuse._check.feeding import inputs_made_by
from dimfuse._model.model import Model
from dimfuse._report.report import Report, program_of, translation_of
from dimfuse.lowering.limits import H100, DeviceLimits
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.dtypes import DType
from dimfuse.shapes.graph import Graph, Value
from dimfuse.shapes.signature import Argument

from ._samples import Recipe

Sizes = Mapping[Symbol, int]
Make = Callable[[str, DType, tuple[int, ...]], Recipe]
"""It is given the name, the type and the shape of an input."""


class Subject(Protocol):
    @property
    def symbols(self) -> Mapping[str, Symbol]: ...
    @property
    def conditions(self) -> Sequence[Condition]: ...
    @property
    def counts(self) -> Iterable[Dim]:
        """The number of elements of each tensor."""

    @property
    def names(self) -> Sequence[str]:
        """Those of the inputs."""

    @property
    def limits(self) -> DeviceLimits: ...

    def further_conditions(self, sizes: Sizes) -> list[Condition]:
        """Empty if it accepts `sizes`, which meet `conditions`. Only tracing a function there may tell."""

    def call(self, sizes: Sizes) -> tuple[Graph, list[Argument]]:
        """What lowering would be given. Raises a `DimfuseError` if it cannot be compiled."""

    def domains(self, sizes: Sizes) -> tuple[Domains, Sizes]:
        """With the sizes in its own terms."""

    def inputs(self, sizes: Sizes, make: Make) -> Any: ...


class CompiledSubject:
    def __init__(self, model: Model) -> None:
        self._graph, self.limits, self.names = model._graph, model._dispatcher.limits(), list(model.inputs)
        self._inputs = self._graph.inputs[: len(self.names)]  # The others are weights that are absent.
        self._domains = Domains(self._graph)
        self.symbols = {dim.name: dim for x in self._inputs for dim in x.shape if dim.is_Symbol}
        self.conditions, self.counts = conditions_of(self._graph), counts_of(self._graph)

    def further_conditions(self, sizes: Sizes) -> list[Condition]:
        return []

    def call(self, sizes: Sizes) -> tuple[Graph, list[Argument]]:
        return self._graph, [Argument.contiguous(x.dtype, shape_at(x, sizes)) for x in self._graph.inputs]

    def domains(self, sizes: Sizes) -> tuple[Domains, Sizes]:
        return self._domains, sizes

    def inputs(self, sizes: Sizes, make: Make) -> dict[str, Recipe]:
        return {x.name: make(x.name, x.dtype, shape_at(x, sizes)) for x in self._inputs}


class ReportedSubject:
    """It needs neither the model's weights nor a rule for each of its ops."""

    def __init__(self, report: Report) -> None:
        self._report, self.symbols, self.names, self.limits = report, report.dims, list(report.inputs), H100
        self.conditions = conditions_of(translation_of(report).graph)
        self.counts = {dims.mul(*x.shape) for x in set(report.values()) if x.shape is not None}

    def further_conditions(self, sizes: Sizes) -> list[Condition]:
        return []

    def call(self, sizes: Sizes) -> tuple[Graph, list[Argument]]:
        return self._compiled.call(sizes)

    def domains(self, sizes: Sizes) -> tuple[Domains, Sizes]:
        return self._domains, sizes

    def inputs(self, sizes: Sizes, make: Make) -> dict[str, Any]:
        return inputs_made_by(make, self._report, sizes)

    @cached_property
    def _compiled(self) -> CompiledSubject:
        return CompiledSubject(Model(program_of(self._report), "cpu"))

    @cached_property
    def _domains(self) -> Domains:
        return Domains.of_program(program_of(self._report))


def conditions_of(graph: Graph) -> list[Condition]:
    return [x.condition for x in (*graph.assumptions, *graph.constraints) if not x.on_data]


def counts_of(graph: Graph) -> set[Dim]:
    values = (*graph.inputs, *(x for node in graph.nodes for x in node.outputs))
    return {dims.mul(*shape) for shape in {x.shape for x in values}}


def shape_at(x: Value, sizes: Sizes) -> tuple[int, ...]:
    return tuple(dims.evaluate(dim, sizes) for dim in x.shape)
