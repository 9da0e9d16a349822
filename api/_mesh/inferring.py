"""How the tensors of a program for a mesh lie, for `infer`."""

from collections.abc import Iterator
from dataclasses import dataclass

from dimfuse._sizes import complete_sizes
from dimfuse.lowering.sharding.propagation import Propagator
from dimfuse.lowering.sharding.spreads import Spread, quotient
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Facts
from dimfuse.shapes.frontend import Translation
from dimfuse.shapes.graph import Value
from dimfuse.shapes.mesh import ProcessMesh
from dimfuse.shapes.placements import Placement, span
from dimfuse.shapes.tensor import Shape


@dataclass(frozen=True, slots=True)
class Distribution:
    """One tensor on a mesh."""

    _shape: Shape
    _spread: Spread
    _facts: Facts

    @property
    def process_mesh(self) -> ProcessMesh:
        return self._spread.mesh

    @property
    def placements(self) -> list[Placement]:
        return list(self._spread.placements)

    def local_shape(self, rank: int | None = None) -> Shape:
        """Formulas for the part of a rank; by default, for that of the first, which is the largest."""
        spread, facts = self._spread, self._facts
        rank = spread.mesh.process_ids[0] if rank is None else rank
        lengths = (
            dims.mul(span(quotient(size, grain, facts), spread.mesh, spread.splitters(axis), rank)[1], grain)
            for axis, (size, grain) in enumerate(zip(self._shape, spread.grains, strict=True))
        )
        return tuple(map(facts.simplify, lengths))

    def __repr__(self) -> str:
        return f"{self.placements} on {self.process_mesh}"


def distributions(translation: Translation) -> Iterator[tuple[str, Distribution]]:
    """Where the sizes decide between two ways to split an op, these are for sizes near 64."""
    graph = translation.graph
    symbols = list(
        dict.fromkeys(symbol for x in graph.inputs for dim in x.shape for symbol in dims.symbols_of(dim))
    )
    spreads = Propagator(graph).spreads(complete_sizes(graph, symbols, {}))
    for name, x in translation.tensors.items():
        if isinstance(x, Value) and (spread := spreads.get(x)):
            yield name, Distribution(x.shape, spread, graph.facts)
