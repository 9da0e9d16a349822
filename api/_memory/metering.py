"""Measures the calls of a graph by planning them, so that what it predicts is what a device allocates."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from sympy import Symbol

from dimfuse._memory.data_bounds import DataBounds
from dimfuse._memory.fitting import Fit, as_bytes, largest_fit
from dimfuse._memory.meshes import MeshLike, input_shardings, on_mesh
from dimfuse._memory.peak_formula import peak_formula
from dimfuse._memory.report import MemoryReport, Moment, RankMemory
from dimfuse._memory.shares import Part, Share, nbytes, rank_shares
from dimfuse._sizes import as_size, complete_sizes, named_sizes, require_dims
from dimfuse.lowering.arena_size import arena_heights, spelled_out
from dimfuse.lowering.flops import Flops, count_flops
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import Graph, Source, Value
from dimfuse.shapes.placements import Placement, Sharding
from dimfuse.shapes.runnable import require_runnable
from dimfuse.shapes.signature import Argument


class Meter:
    """`weights` are the inputs of `graph` that stand for weights which could not be read."""

    def __init__(self, graph: Graph, weights: Collection[Value], dispatcher: Dispatcher) -> None:
        require_runnable(graph)
        self._graph, self._weights, self._dispatcher = graph, weights, dispatcher
        self._dims = {dim.name: dim for x in graph.inputs for dim in x.shape if dim.is_Symbol}
        self._shardings: Mapping[Value, Sharding] = {}

    def on(self, mesh: MeshLike | None, placements: Mapping[str, Sequence[Placement]] | None) -> "Meter":
        """The same model on another mesh, with these placements of its inputs."""
        if mesh is None and placements is None:
            return self
        graph, first = on_mesh(self._graph, mesh)
        other = Meter(graph, self._weights, self._dispatcher)
        inputs = [x for x in graph.inputs if x not in self._weights]
        other._shardings = input_shardings(graph, inputs, first, placements)
        return other

    def report(self, given: Mapping[str, object]) -> MemoryReport:
        fixed, data = self._split(given)
        return self._report(self._arguments(complete_sizes(self._graph, [*self._dims.values()], fixed)), data)

    def report_of(self, arguments: Sequence[Argument]) -> MemoryReport:
        return self._report(arguments, self._split({})[1])

    def _report(self, arguments: Sequence[Argument], data: DataBounds) -> MemoryReport:
        bound, (share, ranks) = bind(self._graph, arguments), self._fullest(arguments, data)
        sizes, parts, data = {x: bound[x] for x in self._dims.values()}, share.parts, share.data
        fullest = max(parts, key=lambda part: part.nbytes)
        formula, conditions = self._formula(share, sizes)
        products, others = _flops(parts, data)
        flops = dims.add(products, others)
        return MemoryReport(
            sizes={symbol.name: size for symbol, size in sizes.items()},
            peak_bytes=share.peak_bytes,
            formula=formula,
            conditions=tuple(map(dims.to_stored_text, conditions)),
            weight_bytes=share.weight_bytes,
            input_bytes=share.input_bytes,
            output_bytes=fullest.held_bytes + fullest.use.output_bytes,
            arena_bytes=fullest.use.arena_bytes,
            workspace_bytes=fullest.use.workspace_bytes,
            lower_bound_bytes=max((usage.temporary_bytes for usage in fullest.use.timeline), default=0),
            flops=dims.evaluate(flops, sizes),
            flops_formula=dims.to_stored_text(flops),
            product_flops=dims.evaluate(products, sizes),
            timeline=tuple(_timeline(share)),
            notes=(*data.notes([part.visit for part in parts]), *_flow_notes(self._graph)),
            ranks=ranks,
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
            return self._fullest(self._arguments(sizes), data)[0].total_bytes

        symbols, sizes = [*self._dims.values()], named_sizes(self._dims, fixed)
        return largest_fit(self._graph, symbols, sizes, self._dims[name], as_bytes(budget), need)

    def _split(self, given: Mapping[str, object]) -> tuple[dict[str, object], DataBounds]:
        """The sizes of input dims, and those that the user vouches for although they depend on data."""
        known = DataBounds.sizes_in(self._graph)
        require_dims({**self._dims, **{symbol.name: symbol for symbol in known}}, given)
        data = {name: as_size(name, size) for name, size in given.items() if name not in self._dims}
        fixed = {name: size for name, size in given.items() if name in self._dims}
        return fixed, DataBounds(known, data, frozenset(self._dims.values()))

    def _arguments(self, sizes: Mapping[Symbol, int]) -> list[Argument]:
        return [
            Argument.contiguous(x.dtype, tuple(dims.evaluate(dim, sizes) for dim in x.shape))._replace(
                sharding=self._shardings.get(x)
            )
            for x in self._graph.inputs
        ]

    def _fullest(
        self, arguments: Sequence[Argument], data: DataBounds
    ) -> tuple[Share, tuple[RankMemory, ...]]:
        """The device that needs most, and on a mesh the figures of every rank."""
        if (partition := self._dispatcher.partition(self._graph, arguments)) is None:
            return Share(self._dispatcher, self._graph, arguments, self._weights, data), ()
        ranks, shares = zip(*rank_shares(self._dispatcher, partition, self._weights, data), strict=True)
        return max(shares, key=lambda share: share.total_bytes), ranks

    def _formula(self, share: Share, sizes: Mapping[Symbol, int]) -> tuple[str, list[Condition]]:
        data = share.data
        peaks: list[Dim] = []
        conditions: list[Condition] = []
        for visit, use in share.parts:
            guards = [spelled_out(guard, use.program.definitions) for guard in use.program.guards]
            facts = visit.graph.facts.copy()
            for guard in guards:
                facts.assume(guard)
            rest = dims.add(share.inputs, nbytes((*visit.held, *visit.graph.outputs)), use.workspace_bytes)
            heights = arena_heights(use.program, facts, visit.sizes)
            peaks += (data.in_input_dims(dims.add(rest, height), visit) for height in heights)
            conditions += (data.in_input_dims(guard, visit) for guard in guards)
        return peak_formula(peaks, conditions, self._graph.facts, sizes)


def _timeline(share: Share) -> Iterator[Moment]:
    """A collective has the number of the launch before it."""
    step = 0
    for part in share.parts:
        held = share.input_bytes + part.held_bytes
        if node := part.visit.exchange:
            yield Moment(step, f"{node.attributes['transfer'].move.kind.value} for {node.source}", held)
        for usage in part.use.timeline:
            step += 1
            yield Moment(step, _op(usage.sources), held + usage.output_bytes + usage.temporary_bytes)


def _flops(parts: list[Part], data: DataBounds) -> Flops:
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
