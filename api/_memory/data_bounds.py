"""What a prediction takes for the sizes that only running a model would tell, and how it owns up to that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sympy import Symbol

from dimfuse.lowering.flow import Visit
from dimfuse.lowering.flow.visits import NO_REAL_BOUND
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.dims.nodes import Formula
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.graph import DataSize, Graph


@dataclass(frozen=True)
class DataBounds:
    known: Mapping[Symbol, DataSize]
    given: Mapping[str, int]
    input_dims: frozenset[Symbol]
    local: Mapping[Symbol, Dim] = field(default_factory=dict)  # The sizes of a rank's parts, on a mesh.

    @staticmethod
    def sizes_in(graph: Graph) -> dict[Symbol, DataSize]:
        found = {size.symbol: size for size in graph.data_sizes}
        for node in graph.nodes:
            for subgraph in node.subgraphs:
                found = DataBounds.sizes_in(subgraph) | found
            if node.op == "loop":
                turn, last = node.attributes["turn"], dims.sub(node.attributes["count"], 1)
                found[turn] = DataSize(turn, dims.ZERO, last, node.source)
        return found

    def require_bounds(self, visits: Sequence[Visit]) -> None:
        for visit in visits:
            for symbol in sorted(self.known.keys() & _symbols_in(_shapes(visit)), key=dims.to_text):
                if cause := self._without_bound(symbol):
                    raise InputError(
                        f"memory has no upper bound: the size {cause.symbol.name!r} of {cause.source} "
                        "depends on data, and nothing limits it. Give it a size, as if it were an input dim"
                    )

    def in_input_dims(self, formula: Formula, visit: Visit) -> Formula:
        """With each other symbol replaced by its upper bound if it has reached that, or else by its size."""
        while symbols := dims.symbols_of(formula) - self.input_dims:
            values = {
                x: self.local.get(x) or self._reached_bound(x, visit) or visit.sizes[x] for x in symbols
            }
            formula = dims.substitute(formula, values)
        return formula

    def notes(self, visits: Sequence[Visit]) -> tuple[str, ...]:
        notes: dict[Symbol, str] = {}
        for visit in visits:
            shapes = _shapes(visit)
            for symbol in (symbol for symbol in visit.sizes if symbol in self.known):
                size, value = self.known[symbol], visit.sizes[symbol]
                if symbol.name in self.given:
                    remark = "as given"
                elif self._without_bound(symbol):
                    remark = (
                        "a guess, since it has no bound; it affects only the FLOPs and the choice of branches"
                    )
                elif not self._reached_bound(symbol, visit) and symbol in _symbols_in(shapes):
                    remark = "which the model allows, but a larger one may need more"
                elif any(_shrinks(dim, symbol, visit.sizes) for dim in shapes):
                    remark = (
                        "its upper bound, but some tensors shrink as it grows, so a smaller one may need more"
                    )
                else:
                    remark = "its upper bound"
                if symbol in _symbols_in(shapes) or remark != "its upper bound":
                    notes[symbol] = f"{symbol.name} = {value} ({size.source}): {remark}"
        return tuple(notes.values())

    def _without_bound(self, symbol: Symbol) -> DataSize | None:
        """The data size that lets `symbol` grow for ever, if there is one."""
        if symbol not in self.known or symbol.name in self.given:
            return None
        size = self.known[symbol]
        if size.high is None or (size.high.is_Integer and size.high >= NO_REAL_BOUND):
            return size
        causes = map(self._without_bound, sorted(dims.symbols_of(size.high), key=dims.to_text))
        return next(filter(None, causes), None)

    def _reached_bound(self, symbol: Symbol, visit: Visit) -> Dim | None:
        high = self.known[symbol].high if symbol in self.known and symbol.name not in self.given else None
        if high is None or not dims.symbols_of(high) <= visit.sizes.keys():
            return None
        return high if dims.evaluate(high, visit.sizes) == visit.sizes[symbol] else None


def _shapes(visit: Visit) -> set[Dim]:
    results = (value for node in visit.graph.nodes for value in node.outputs)
    return {dim for value in (*visit.held, *visit.graph.inputs, *results) for dim in value.shape}


def _symbols_in(formulas: set[Dim]) -> set[Symbol]:
    return set().union(*map(dims.symbols_of, formulas))


def _shrinks(dim: Dim, symbol: Symbol, sizes: Mapping[Symbol, int]) -> bool:
    return dims.evaluate(dim, {**sizes, symbol: sizes[symbol] // 2}) > dims.evaluate(dim, sizes)
