"""Local sizes. Each is a plain symbol in the local graph, so lowering sees none of the rounding."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from sympy import Symbol

from ...shapes import dims
from ...shapes.dims import Dim, Facts
from ...shapes.graph import Value
from ...shapes.mesh import ProcessMesh
from ...shapes.placements import chunk, span
from ...shapes.tensor import Shape
from .spreads import Spread, quotient

_Measure = Literal["start", "length", "chunk"]


class Extent(NamedTuple):
    """Of a rank's part of `count` grains. The *chunk* is the longest that the last splitter makes."""

    measure: _Measure
    count: Dim
    mesh: ProcessMesh
    splitters: tuple[int, ...]

    def of(self, count: Dim | int, rank: int | None) -> Any:
        """Its value for a rank, or for the first. The count is a number or a formula."""
        rank = self.mesh.process_ids[0] if rank is None else rank
        if self.measure == "chunk":
            *outer, last = self.splitters
            return chunk(span(count, self.mesh, outer, rank)[1], self.mesh.get_dim_size(last))
        return span(count, self.mesh, self.splitters, rank)[self.measure == "length"]


class Extents:
    """Makes the symbols of one local graph."""

    def __init__(self, facts: Facts, taken: Mapping[str, object]) -> None:
        self.symbols: dict[Extent, Symbol] = {}
        self._facts, self._taken = facts, taken

    def shape(self, x: Value, spread: Spread) -> Shape:
        return tuple(self.along("length", x, spread, axis) for axis in range(x.rank))

    def along(self, measure: _Measure, x: Value, spread: Spread, axis: int) -> Dim:
        size, grain, mesh = x.shape[axis], spread.grains[axis], spread.mesh
        splitters = tuple(k for k in spread.splitters(axis) if mesh.get_dim_size(k) > 1)
        if not splitters:
            return dims.ZERO if measure == "start" else size
        count = quotient(size, grain, self._facts)
        if measure != "start" and count.is_Integer and count % spread.parts(axis) == 0:
            return dims.mul(count // spread.parts(axis), grain)
        return dims.mul(self._symbol(Extent(measure, count, mesh, splitters)), grain)

    def coordinate(self, mesh: ProcessMesh, mesh_dim: int) -> Dim:
        return self._symbol(Extent("start", dims.as_dim(mesh.get_dim_size(mesh_dim)), mesh, (mesh_dim,)))

    def _symbol(self, extent: Extent) -> Symbol:
        if extent not in self.symbols:
            name = f"local_{extent.measure}_{len(self.symbols)}"
            while name in self._taken:
                name += "_"
            self.symbols[extent] = dims.symbol(name)
        return self.symbols[extent]
