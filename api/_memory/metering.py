"""Measures the calls of a graph by planning them, so that what it predicts is what a device allocates."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sympy import Symbol

from dimfuse._memory.data_bounds import DataBounds
from dimfuse._memory.fitting import Fit, as_bytes, largest_fit
from dimfuse._memory.peak_formula import peak_formula
from dimfuse._memory.report import MemoryReport, Moment
from dimfuse._sizes import as_size, complete_sizes, named_sizes, require_dims
from dimfuse.codegen.footprint import Footprint, footprint
from dimfuse.lowering.arena_size import arena_heights, spelled_out
from dimfuse.lowering.flops import Flops, count_flops
from dimfuse.lowering.flow import Visit
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph, Source, Value
from dimfuse.shapes.runnable import require_runnable
from dimfuse.shapes.signature import Argument


class _Part(NamedTuple):
    """A plain graph within a call. A model without control flow or data sizes has just one."""

    visit: Visit
    use: Footprint

    @property
    def held_bytes(self) -> int:
        return dims.evaluate(_nbytes(self.visit.held), self.visit.sizes)

    @property
    def nbytes(self) -> int:
        return self.held_bytes + self.use.nbytes


class Meter:
    """`weights` are the inputs of `graph` that stand for weights which could not be read."""

    def __init__(self, graph: Graph, weights: Collection[Value], dispatcher: Dispatcher) -> None:
        require_runnable(graph, as_kernels=lambda: True)
        self._graph, self._weights, self._dispatcher = graph, weights, dispatcher
        self._inputs = _nbytes(x for x in graph.inputs if x not in weights)
        self._dims = {dim.name: dim for x in graph.inputs for dim in x.shape if dim.is_Symbol}

    def report(self, given: Mapping[str, object]) -> MemoryReport:
        fixed, data = self._split(given)
        sizes = complete_sizes(self._graph, [*self._dims.values()], fixed)
        parts = self._parts(sizes, data)
        input_bytes, fullest = dims.evaluate(self._inputs, sizes), max(parts, key=lambda part: part.nbytes)
        formula, conditions = self._formula(parts, data, sizes)
        products, others = _flops(parts, data)
        flops = dims.add(products, others)
        moments = [
            (_op(usage.sources), input_bytes + part.held_bytes + usage.output_bytes + usage.temporary_bytes)
            for part in parts
            for usage in part.use.timeline
        ]
        return MemoryReport(
            sizes={symbol.name: size for symbol, size in sizes.items()},
            peak_bytes=input_bytes + fullest.nbytes,
            formula=formula,
            conditions=tuple(map(dims.to_stored_text, conditions)),
            weight_bytes=self._weight_bytes(parts),
            input_bytes=input_bytes,
            output_bytes=fullest.held_bytes + fullest.use.output_bytes,
            arena_bytes=fullest.use.arena_bytes,
            workspace_bytes=fullest.use.workspace_bytes,
            lower_bound_bytes=max((usage.temporary_bytes for usage in fullest.use.timeline), default=0),
            flops=dims.evaluate(flops, sizes),
            flops_formula=dims.to_stored_text(flops),
            product_flops=dims.evaluate(products, sizes),
            timeline=tuple(Moment(step, *moment) for step, moment in enumerate(moments, start=1)),
            notes=(*data.notes([part.visit for part in parts]), *_flow_notes(self._graph)),
        )

    def fit(self, name: str | None, budget: object, given: Mapping[str, object]) -> Fit:
        """Without a `name`, of the first dim that is not given."""
        fixed, data = self._split(given)
        if name is None and (name := next((x for x in self._dims if x not in fixed), None)) is None:
            raise InputError("every dim has a size, so there is none to vary")
        require_dims(self._dims, [name])
        if name in fixed:
            raise InputError(f"the dim {name!r} is the one to vary, so it cannot be given a size")

        def need(sizes: Mapping[Symbol, int]) -> int:
            parts = self._parts(sizes, data)
            peak = dims.evaluate(self._inputs, sizes) + max(part.nbytes for part in parts)
            return peak + self._weight_bytes(parts)

        symbols, sizes = [*self._dims.values()], named_sizes(self._dims, fixed)
        return largest_fit(self._graph, symbols, sizes, self._dims[name], as_bytes(budget), need)

    def _split(self, given: Mapping[str, object]) -> tuple[dict[str, object], DataBounds]:
        """The sizes of input dims, and those that the user vouches for although they depend on data."""
        known = DataBounds.sizes_in(self._graph)
        require_dims({**self._dims, **{symbol.name: symbol for symbol in known}}, given)
        data = {name: as_size(name, size) for name, size in given.items() if name not in self._dims}
        fixed = {name: size for name, size in given.items() if name in self._dims}
        return fixed, DataBounds(known, data, frozenset(self._dims.values()))

    def _parts(self, sizes: Mapping[Symbol, int], data: DataBounds) -> list[_Part]:
        arguments = [
            Argument.contiguous(x.dtype, tuple(dims.evaluate(dim, sizes) for dim in x.shape))
            for x in self._graph.inputs
        ]
        limits = self._dispatcher.limits()
        visits = self._dispatcher.visits(self._graph, arguments, data.given)
        data.require_bounds([visit for _, visit in visits])
        return [_Part(x, footprint(*planner.record(x.arguments, limits))) for planner, x in visits]

    def _formula(
        self, parts: list[_Part], data: DataBounds, sizes: Mapping[Symbol, int]
    ) -> tuple[str, list[Condition]]:
        peaks: list[Dim] = []
        conditions: list[Condition] = []
        for visit, use in parts:
            guards = [spelled_out(guard, use.program.definitions) for guard in use.program.guards]
            facts = visit.graph.facts.copy()
            for guard in guards:
                facts.assume(guard)
            rest = dims.add(self._inputs, _nbytes((*visit.held, *visit.graph.outputs)), use.workspace_bytes)
            heights = arena_heights(use.program, facts, visit.sizes)
            peaks += (data.in_input_dims(dims.add(rest, height), visit) for height in heights)
            conditions += (data.in_input_dims(guard, visit) for guard in guards)
        return peak_formula(peaks, conditions, self._graph.facts, sizes)

    def _weight_bytes(self, parts: list[_Part]) -> int:
        arrays = {id(array): array for part in parts for array in part.use.constants}
        absent = int(_nbytes(self._weights))
        return absent + sum(array.nbytes for array in arrays.values())


def _nbytes(values: Iterable[Value]) -> Dim:
    return dims.add(*(dims.mul(value.type.size, value.dtype.itemsize) for value in values))


def _flops(parts: list[_Part], data: DataBounds) -> Flops:
    counts = [
        [dims.mul(visit.turns, data.in_input_dims(count, visit)) for count in count_flops(visit.graph)]
        for visit, _ in parts
    ]
    return Flops(*(dims.add(*column) for column in zip(*counts, strict=True)))


def _flow_notes(graph: Graph) -> list[str]:
    note = "A branch on data counts with both sides. Formulas keep the branches and turns of these sizes."
    return [note] if any(node.subgraphs for node in graph.nodes) else []


def _op(sources: tuple[Source, ...]) -> str:
    """A launch goes by the last op that it computes, and by the kinds of those before."""
    if not sources:
        return "copy"
    earlier = dict.fromkeys(source.op for source in sources[:-1])
    return f"{sources[-1]} (with {', '.join(earlier)})" if earlier else str(sources[-1])
