"""The trace of a jitted function in the guise of a model's file, with a node for each NumPy call."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby
from typing import TypeVar

from dimfuse.shapes.bodies import TypedRegion
from dimfuse.shapes.dims import Condition, Symbol
from dimfuse.shapes.errors import UnsupportedError
from dimfuse.shapes.frontend import Program, Translation
from dimfuse.shapes.graph import Constraint, DataSize, Graph, Node, Source, Value

_Sourced = TypeVar("_Sourced", Constraint, DataSize)


@dataclass(frozen=True, slots=True)
class TracedStep:
    origin: Source
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    core_ops: tuple[str, ...]
    bodies: Mapping[str, "TracedBlock"]

    @property
    def reads(self) -> Sequence[str]:
        return self.inputs

    def source(self) -> Source:
        return self.origin


@dataclass(frozen=True, slots=True)
class TracedBlock:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: list[TracedStep]
    captured: tuple[str, ...] = ()


class TracedProgram:
    """`graph` is the trace with its calls numbered, since kernels name their nodes by source."""

    def __init__(self, trace: Graph) -> None:
        self._numbers, self._constants = count(1), count(1)
        self._names = {x: x.name for x in trace.inputs}
        self._sources: dict[int, Source] = {}
        self.graph = self._numbered(trace)
        self._main = self._region(self.graph)

    @property
    def dims(self) -> Mapping[str, Symbol]:
        return {dim.name: dim for x in self.graph.inputs for dim in x.shape if dim.is_Symbol}

    @property
    def block(self) -> TracedBlock:
        assert isinstance(self._main.region, TracedBlock)
        return self._main.region

    def redeclared(self, changes: Mapping[str, int | str]) -> Program:
        raise UnsupportedError("the dims of a traced function cannot be declared anew")

    def translate(
        self, assumptions: Mapping[str, Condition] | None = None, *, shapes_only: bool = False
    ) -> Translation:
        """Beyond its guards the function has another trace, so to a reader they are assumptions."""
        return Translation(
            graph=replace(self.graph, assumptions=(*self.graph.assumptions, *self.graph.guards)),
            tensors=self._main.tensors,
            inputs=self.block.inputs,
            outputs=self.block.outputs,
            missing_ops=(),
            main=self._main,
        )

    def _numbered(self, graph: Graph) -> Graph:
        """The nodes of one call share one `Source` object. Two calls in a line have equal ones."""

        def renamed(node: Node) -> Node:
            if id(node.source) not in self._sources:
                self._sources[id(node.source)] = replace(node.source, name=f"%{next(self._numbers)}")
            inner = {label: self._numbered(x) for label, x in _subgraphs(node).items()}
            return replace(
                node, source=self._sources[id(node.source)], attributes={**node.attributes, **inner}
            )

        def linked(items: Iterable[_Sourced]) -> tuple[_Sourced, ...]:
            return tuple(replace(x, source=self._sources.get(id(x.source), x.source)) for x in items)

        return replace(
            graph,
            nodes=tuple(map(renamed, graph.nodes)),
            constraints=linked(graph.constraints),
            assumptions=linked(graph.assumptions),
            guards=linked(graph.guards),
            data_sizes=linked(graph.data_sizes),
        )

    def _region(self, graph: Graph) -> TypedRegion:
        """Constants belong to no step, as the weights of a file."""
        tensors: dict[str, Value] = {}
        inner: dict[Hashable, TypedRegion] = {}

        def named(values: Iterable[Value], stem: str = "") -> tuple[str, ...]:
            distinct = list(dict.fromkeys(values))
            for k, x in enumerate(distinct):
                if x not in self._names:
                    self._names[x] = f"{stem}.{k}" if stem and len(distinct) > 1 else stem or self._fresh()
                tensors[self._names[x]] = x
            return tuple(self._names[x] for x in distinct)

        inputs, steps = named(graph.inputs, f"%{next(self._numbers)}"), []
        uses = Counter([*(x for node in graph.nodes for x in node.inputs), *graph.outputs])
        for source, run in groupby((x for x in graph.nodes if x.op != "constant"), lambda x: x.source):
            nodes = list(run)
            made, read = [x for n in nodes for x in n.outputs], Counter(x for n in nodes for x in n.inputs)
            regions = {label: self._region(x) for node in nodes for label, x in _subgraphs(node).items()}
            inner |= {id(x.region.steps): x for x in regions.values()}
            operands = named(x for x in read if x not in made)
            results = named([x for x in made if uses[x] > read[x]] or made[-1:], source.name)
            bodies = {label: x.region for label, x in regions.items() if isinstance(x.region, TracedBlock)}
            steps.append(TracedStep(source, operands, results, tuple(x.op for x in nodes), bodies))
        return TypedRegion(TracedBlock(inputs, named(graph.outputs), steps), tensors, inner)

    def _fresh(self) -> str:
        return f"constant {next(self._constants)}"


def _subgraphs(node: Node) -> dict[str, Graph]:
    return {name: x for name, x in node.attributes.items() if isinstance(x, Graph)}
