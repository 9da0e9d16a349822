"""Decides how every tensor of a graph lies, at the sizes of one call.

It asks only about structure and about which of two tensors is larger, so most calls have the same plan.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from sympy import Symbol

from ...shapes.dtypes import LIST
from ...shapes.errors import UnsupportedError
from ...shapes.graph import Graph, Node, Value
from ...shapes.liveness import data_sizes_in, formulas_of
from ...shapes.mesh import ProcessMesh
from ...shapes.ops.placing import PLACING
from ...shapes.placements import Partial, Sharding
from ..decompose import decompose
from .marks import closed_over, meshes_in, sharding_of, unplaced, without_placements
from .reshapes import through_reshape
from .routes import Move, route
from .rules import COMPOSITES, rule_for
from .spreads import Sizes, Spread
from .strategies import Operand, strategy

Form: TypeAlias = tuple[Value, Spread | None]
"""A tensor as it lies in one way. None is on no mesh: every rank has all of it."""


class Step(NamedTuple):
    node: Node
    operands: tuple[Spread | None, ...]
    results: tuple[Spread | None, ...]
    has_rule: bool = True


class Plan(NamedTuple):
    """It is hashable, and all that a local graph depends on."""

    fed: tuple[Form, ...]  # The inputs, and the constants of which a rank is handed only its part.
    steps: tuple[Step, ...]
    conversions: tuple[tuple[Form, Move | Form], ...]  # How to make each other form: a form is just renamed.
    outputs: tuple[Form, ...]
    everyone: ProcessMesh  # The ranks of all its meshes.
    meshes: frozenset[ProcessMesh]  # With `everyone`.


class Propagator:
    """Holds what the plans of a graph have in common."""

    def __init__(self, graph: Graph) -> None:
        self.graph = replace(graph, nodes=tuple(x if x.op in PLACING else unplaced(x) for x in graph.nodes))
        alive = {y for x in without_placements(graph).nodes for y in (*x.outputs, *x.binds)}
        self.live = {x for x in self.graph.nodes if not alive.isdisjoint((*x.outputs, *x.binds))}
        self.on_data = {x for x in self.graph.nodes if x.binds or data_sizes_in(formulas_of(x))}
        self.early = self._early_shardings()
        self._expansions: dict[Node, Sequence[Node]] = {}

    def plan(self, shardings: Sequence[Sharding | None], sizes: Mapping[Symbol, int]) -> Plan:
        return _Propagation(self, shardings, Sizes(sizes)).plan

    def spreads(self, sizes: Mapping[Symbol, int]) -> dict[Value, Spread | None]:
        """How each tensor lies when it is made, in a call with ordinary arrays."""
        forms = _Propagation(self, [None] * len(self.graph.inputs), Sizes(sizes)).forms
        return {x: home for x, (home, *_) in forms.items()}

    def expansion(self, node: Node) -> Sequence[Node]:
        if node not in self._expansions:
            self._expansions.setdefault(node, decompose(replace(self.graph, nodes=(node,))).nodes)
        return self._expansions[node]

    def _early_shardings(self) -> dict[Value, Sharding]:
        """The inputs and constants that are sharded before all use, so that no device needs the whole."""
        uses = defaultdict[Value, set[Sharding | None]](set, {x: {None} for x in self.graph.outputs})
        for node in self.live:
            for x in node.inputs[:1] if node.op in PLACING else node.inputs:
                uses[x].add(sharding_of(node))
        stored = [x for x in self.graph.nodes if x.op in ("constant", "weight") and x in self.live]
        found = {}
        for x in (*self.graph.inputs, *(node.output for node in stored)):
            match list(uses[x]):
                case [Sharding() as only] if x.rank and not only.reduction:
                    found[x] = only
        return found | {node.output: part.sharding for node in stored if (part := closed_over(node))}


class _Propagation:
    def __init__(self, shared: Propagator, shardings: Sequence[Sharding | None], sizes: Sizes) -> None:
        meshes = {*meshes_in(shared.graph), *(x.mesh for x in shardings if x)}
        self._everyone = ProcessMesh(sorted({rank for mesh in meshes for rank in mesh.process_ids}) or [0])
        self._shared, self._sizes = shared, sizes
        self._conversions: dict[Form, Move | Form] = {}
        self._steps: list[Step] = []
        self.forms: dict[Value, list[Spread | None]] = {}  # The first is what its node gave.
        self.plan = self._planned(shardings)

    def _planned(self, shardings: Sequence[Sharding | None]) -> Plan:
        graph, early = self._shared.graph, self._shared.early
        given = dict(zip(graph.inputs, shardings, strict=True))
        fed = {x: given.get(x) or early.get(x) for x in (*graph.inputs, *early)}
        self.forms = {x: [Spread.of(sharding, x.rank) if sharding else None] for x, sharding in fed.items()}
        for node in graph.nodes:
            if not (node.outputs and node.outputs[0] in fed):
                self._visit(node, node in self._shared.live)
        outputs = [
            (x, (home := self.forms[x][0]) and Spread.of(home.sharding, x.rank)) for x in graph.outputs
        ]
        for x, spread in outputs:
            self._convert(x, spread)
        return Plan(
            fed=tuple((x, self.forms[x][0]) for x in fed),
            steps=tuple(self._steps),
            conversions=tuple(self._conversions.items()),
            outputs=tuple(outputs),
            everyone=self._everyone,
            meshes=frozenset(
                {self._everyone, *(x.mesh for forms in self.forms.values() for x in forms if x)}
            ),
        )

    def _visit(self, node: Node, is_live: bool) -> None:
        """A dead node only tells where a gradient belongs."""
        if node.op == "custom_gradient" or (node.op in COMPOSITES and self._reduces_across_ranks(node)):
            for part in self._shared.expansion(node):
                self._visit(part, is_live)
            return
        if node.op == "draw_key" and node.attributes["seed"] is None and is_live:
            self._share_key(node)
            return
        step = self._placing(node) if node.op in PLACING else self._computing(node)
        self.forms.update((x, [spread]) for x, spread in zip(node.outputs, step.results, strict=True))
        if is_live:
            for x, spread in zip(node.inputs, step.operands, strict=False):
                self._convert(x, spread)
            self._steps.append(step)

    def _share_key(self, node: Node) -> None:
        """Each rank draws another, and all take the greatest, so that their random tensors agree."""
        drawn = Spread(self._everyone, (Partial("max"),), ())
        self._steps.append(Step(node, (), (drawn,)))
        self.forms[node.output] = [drawn]
        self._convert(node.output, None)
        self.forms[node.output].reverse()

    def _reduces_across_ranks(self, node: Node) -> bool:
        spread = self._current(node.inputs[0])
        if spread is None or node in self._shared.on_data:
            return False
        is_linear = node.op == "mean" and spread.sharding.reduction == "sum"
        return is_linear or any(spread.parts(axis) > 1 for axis in node.attributes["axes"])

    def _placing(self, node: Node) -> Step:
        if node.op == "reshard":
            spread = Spread.of(sharding, node.output.rank) if (sharding := sharding_of(node)) else None
        else:
            own, like = (self.forms[x][0] for x in node.inputs)
            is_free = like is not None and (own is None or (own.is_whole and own.mesh == like.mesh))
            spread = own if node.attributes["if_free"] and not is_free else like and like.resolved()
        if spread and data_sizes_in(node.output.shape):
            raise UnsupportedError(f"{node.source}: an array whose size depends on data cannot lie on a mesh")
        return Step(node, (spread,), (spread,))

    def _computing(self, node: Node) -> Step:
        spreads = [self._current(x) for x in node.inputs]
        first = next(filter(None, spreads), None)
        if first is None:
            return Step(node, tuple(spreads), (None,) * len(node.outputs))
        mesh = first.mesh
        if node.on_host or node in self._shared.on_data:  # All ranks must learn the sizes that it binds.
            results = [
                None if x.dtype == LIST or data_sizes_in(x.shape) else Spread.replicated(mesh, x.rank)
                for x in node.outputs
            ]
            return Step(node, (None,) * len(spreads), tuple(results), has_rule=False)
        if node.op == "reshape":
            operand, result = through_reshape(node, first, self._sizes, self._shared.graph.facts)
            return Step(node, (operand,), (result,))
        if (rule := rule_for(node, self._sizes)) is None:
            whole = (Spread.replicated(mesh, x.rank) for x in (*node.inputs, *node.outputs))
            return Step(node, tuple(next(whole) for _ in spreads), tuple(whole), has_rule=False)
        operands = [self._operand(x, spread, mesh) for x, spread in zip(node.inputs, spreads, strict=True)]
        wanted, result = strategy(rule, operands, node.output.rank, self._sizes.nbytes(node.output))
        return Step(node, tuple(wanted), (result,))

    def _operand(self, x: Value, spread: Spread | None, mesh: ProcessMesh) -> Operand:
        """One from another mesh arrives in whatever way is wanted."""
        whole = Spread.replicated(mesh, x.rank)
        here = spread if spread and spread.mesh == mesh else whole
        return Operand(here, self._sizes.nbytes(x), whole in self.forms[x])

    def _current(self, x: Value) -> Spread | None:
        """As its node gave it, unless that was Partial and has been reduced since."""
        home, *others = self.forms[x]
        if home is None or not home.sharding.reduction:
            return home
        return next((y for y in others if y and y.mesh == home.mesh and not y.sharding.reduction), home)

    def _convert(self, x: Value, target: Spread | None) -> None:
        forms = self.forms[x]
        if target in forms:
            return
        origin = self._current(x)
        if target is None:
            assert origin is not None
            mesh = origin.mesh if origin.mesh.size == self._everyone.size else self._everyone
            self._convert(x, whole := Spread.replicated(mesh, x.rank))
            self._add(x, None, (x, whole))
            return
        whole = Spread.replicated(target.mesh, x.rank)
        if None in forms:
            self._add(x, whole, (x, None))
        if origin is None or (
            whole in forms and not (origin.sharding.reduction and target.sharding.reduction)
        ):
            origin = whole
        for move in route(origin, target, self._sizes.shape(x), self._sizes):
            self._add(x, move.target, move)

    def _add(self, x: Value, spread: Spread | None, how: Move | Form) -> None:
        if spread not in self.forms[x]:
            self.forms[x].append(spread)
            self._conversions[x, spread] = how
