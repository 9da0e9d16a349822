"""A graph with placements, split for one call. Local graphs are written once for each plan."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sympy import Symbol

from ...shapes import dims
from ...shapes.binding import bind
from ...shapes.dtypes import INT64, Array
from ...shapes.graph import Graph, Value
from ...shapes.mesh import ProcessMesh
from ...shapes.signature import Argument
from .emission import Local, emit
from .marks import closed_over
from .propagation import Plan, Propagator


class Partitioner:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.closed_over = {x.output: part for x in graph.nodes if (part := closed_over(x))}
        self._constants = {x.output: x for x in graph.nodes if x.op in ("constant", "weight")}
        self._propagator = Propagator(graph)
        self._locals: dict[Hashable, Local] = {}
        self._lock = threading.Lock()

    def partition(self, arguments: Sequence[Argument]) -> "Partition":
        """Raises `InputError` if the arguments do not fit."""
        sizes = bind(self.graph, arguments)
        return Partition(
            self, arguments, sizes, self._propagator.plan([x.sharding for x in arguments], sizes)
        )

    def constant(self, x: Value) -> Array:
        """The whole of one that a local graph is fed a part of."""
        node = self._constants[x]
        found: Array = node.attributes["value"] if node.op == "constant" else node.attributes["load"]()
        return found

    def local(self, plan: Plan, symbols: Sequence[Symbol], members: frozenset[ProcessMesh]) -> Local:
        with self._lock:
            if (found := self._locals.get((plan, members))) is None:
                found = self._locals[plan, members] = emit(self._propagator.graph, plan, symbols, members)
            return found


@dataclass(frozen=True)
class Partition:
    """A rank of None stands for the first rank of every mesh at once, which shows all that a call does."""

    partitioner: Partitioner
    arguments: Sequence[Argument]
    sizes: Mapping[Symbol, int]
    plan: Plan

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        """Those of the results that lie on a mesh."""
        return [
            tuple(dims.evaluate(dim, self.sizes) for dim in x.shape) if spread else ()
            for x, spread in self.plan.outputs
        ]

    def local(self, rank: int | None) -> Local:
        members = frozenset(mesh for mesh in self.plan.meshes if rank is None or rank in mesh)
        if members not in self._locals:
            self._locals[members] = self.partitioner.local(self.plan, list(self.sizes), members)
        return self._locals[members]

    def local_arguments(self, rank: int | None) -> list[Argument]:
        """Dense ones, for those who plan a call without making it."""
        local, given = self.local(rank), dict(zip(self.partitioner.graph.inputs, self.arguments, strict=True))
        sizes = local.sizes(self.sizes, rank)
        arrays = [
            given.get(x) or Argument.contiguous(x.dtype, tuple(dims.evaluate(dim, sizes) for dim in x.shape))
            for x in local.graph.inputs[: len(local.fed)]
        ]
        return arrays + [
            Argument(INT64, (), (), by_value=True, integer=sizes[x], weak=True) for x in local.symbols
        ]

    @cached_property
    def _locals(self) -> dict[Hashable, Local]:
        """A plan takes long to hash."""
        return {}
