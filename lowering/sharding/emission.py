"""The graph that a rank runs for a plan. Ranks that are in the same meshes share it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sympy import Symbol

from ...shapes import contents, dims
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Dim
from ...shapes.dtypes import INT64
from ...shapes.errors import InputError
from ...shapes.graph import Graph, Node, Source, Value
from ...shapes.liveness import without_dead_nodes
from ...shapes.mesh import ProcessMesh
from ...shapes.ops.placing import PLACING
from ...shapes.tensor import TensorType
from .extents import Extent, Extents
from .moves import Mover
from .propagation import Form, Plan, Step
from .routes import Kind, Move
from .spreads import Spread


@dataclass(frozen=True, eq=False)
class Local:
    """The inputs of `graph` are the parts of `fed`, and then an integer for each of `symbols`."""

    graph: Graph
    fed: tuple[Form, ...]
    symbols: tuple[Symbol, ...]
    extents: Mapping[Symbol, Extent]
    has_output: tuple[bool, ...]  # For each of the whole graph. One on another mesh is left out.

    def sizes(self, whole: Mapping[Symbol, int], rank: int | None) -> dict[Symbol, int]:
        """Those of the input dims, and a rank's own."""
        own = {symbol: x.of(dims.evaluate(x.count, whole), rank) for symbol, x in self.extents.items()}
        return {**whole, **own}

    def formulas(self, rank: int) -> dict[Symbol, Dim]:
        """A rank's own sizes in terms of the input dims."""
        return {symbol: x.of(x.count, rank) for symbol, x in self.extents.items()}


def emit(graph: Graph, plan: Plan, symbols: Sequence[Symbol], members: Collection[ProcessMesh]) -> Local:
    """`symbols` are the input dims, and `members` the meshes that the rank is in."""
    return _Emitter(graph, plan, symbols, members).local()


class _Emitter:
    def __init__(
        self, graph: Graph, plan: Plan, symbols: Sequence[Symbol], members: Collection[ProcessMesh]
    ) -> None:
        self._graph, self._plan, self._symbols, self._members = graph, plan, symbols, members
        self._builder = GraphBuilder(facts=graph.facts)
        self._builder.context.facts.declare(*symbols)
        self._extents = Extents(graph.facts, {x.name: x for x in symbols})
        self._conversions = dict(plan.conversions)
        self._parts: dict[Form, Value | None] = {}  # None is what only other ranks have.
        self._defined: set[Value] = set()  # The values of the whole graph that are in the local one too.

    def local(self) -> Local:
        fed = {form: self._input(*form) for form in self._plan.fed}
        self._parts.update(fed)
        for step in self._plan.steps:
            with self._builder.at(step.node.source):
                self._step(step)
        with self._builder.at(Source("a result")):
            outputs = [self._part(form, "") for form in self._plan.outputs]
        if any(
            x is None and spread is None for x, (_, spread) in zip(outputs, self._plan.outputs, strict=True)
        ):
            raise InputError(
                f"this rank is in none of the program's meshes, which have {self._plan.everyone}"
            )
        own, whole = without_dead_nodes(self._builder.finish([x for x in outputs if x])), self._graph
        read = {*own.outputs, *(x for node in own.nodes for x in node.inputs)}
        used = {
            form: x for form, x in fed.items() if x is not None and (x in read or form[0] in whole.inputs)
        }
        extents = {symbol: extent for extent, symbol in self._extents.symbols.items()}
        symbols = (*self._symbols, *extents)
        graph = replace(
            own,
            inputs=(
                *used.values(),
                *(Value(TensorType(INT64, (), contents.pack([x], ())), x.name) for x in symbols),
            ),
            constraints=(*whole.constraints, *own.constraints),
            assumptions=(*whole.assumptions, *own.assumptions),
            guards=whole.guards,
            data_sizes=whole.data_sizes,
        )
        return Local(graph, tuple(used), symbols, extents, tuple(x is not None for x in outputs))

    def _input(self, x: Value, spread: Spread | None) -> Value | None:
        if spread is None:
            self._defined.add(x)
            return x
        return (
            Value(TensorType(x.dtype, self._extents.shape(x, spread)), x.name) if self._has(spread) else None
        )

    def _has(self, spread: Spread | None) -> bool:
        return spread is None or spread.mesh in self._members

    def _step(self, step: Step) -> None:
        node = step.node
        why = "" if node.op in PLACING else _reason(step)
        operands = [self._part(form, why) for form in zip(node.inputs, step.operands, strict=False)]
        present = [x for x in operands if x is not None]
        results: Sequence[Value | None]
        if len(present) < len(operands):
            results = [None] * len(node.outputs)
        elif node.op in PLACING:
            results = present
        elif all(x is None or x.is_whole for x in step.operands):
            results = self._unchanged(node, present)
        else:
            results = [self._split(node, present, step.results[0])]
        for x, spread, part in zip(node.outputs, step.results, results, strict=True):
            self._parts[x, spread] = part if self._has(spread) else None

    def _unchanged(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        if node.on_host and node.subgraphs:  # They read the very values of the whole graph.
            for x, part in zip(node.inputs, operands, strict=True):
                if x not in self._defined:
                    self._builder.append(Node("reshape", (part,), {"shape": x.shape}, (x,), node.source))
                    self._defined.add(x)
            operands = node.inputs
        self._builder.append(replace(node, inputs=tuple(operands)))
        self._defined.update(node.outputs)
        return node.outputs

    def _split(self, node: Node, operands: Sequence[Value], spread: Spread | None) -> Value:
        assert spread is not None
        given, shape = dict(node.attributes), self._extents.shape(node.output, spread)
        if node.op == "slice":
            given["size"] = shape[given["axis"]]
        elif node.op in ("max", "min"):
            given["allow_empty"] = True  # A shard may be, although the axis is not.
        elif node.op in ("reshape", "broadcast_to", "reduce_as"):
            given["shape"] = shape
        return self._builder.add(node.op, *operands, **given)

    def _part(self, form: Form, why: str) -> Value | None:
        if form not in self._parts:
            how, (x, spread) = self._conversions[form], form
            part = self._moved(x, how, why) if isinstance(how, Move) else self._part(how, why)
            self._parts[form] = part if self._has(spread) else None
        return self._parts[form]

    def _moved(self, x: Value, move: Move, why: str) -> Value | None:
        before, mover = self._part((x, move.source), why), Mover(self._builder, self._extents, x, move, why)
        if move.kind is not Kind.SEND_RECEIVE:
            return before and mover.within(before)
        receives = self._has(move.target)
        return mover.across(before, receives=receives) if before or receives else None


def _reason(step: Step) -> str:
    if not step.has_rule:
        return f"placements do not propagate through {step.node.op}, so it gathers first"
    wanted = " and ".join(str(x.sharding) for x in step.operands if x)
    return f"{step.node.op} takes {wanted}"
