"""The nodes of a graph as tasks: who runs each, and what must be there before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from sympy import Symbol

from ...shapes import contents, dims
from ...shapes.control import state_count
from ...shapes.dims import Dim
from ...shapes.dtypes import FLOATS, LIST, DType
from ...shapes.graph import Graph, Node, Source, Value
from ...shapes.liveness import COLLECTIVE, conditions_of, data_sizes_in, sizes_needed, turn_sizes
from ...shapes.registry import op_named
from ...shapes.tensor import TensorType
from .recipes import Need, Recipes, inputs_of

_MOST_RAGGED_PARTS = 3
"""Each part of a concat whose size is data may be empty or not, and each such pattern is lowered anew."""


class Kind(Enum):
    """In the order in which ready tasks are taken. Waiting comes last, so that one wait serves many."""

    HOST = "the host does it at once"
    DEVICE = "it is part of a segment"
    FLOW = "it runs segments of its own"
    WAIT = "the host does it once the device has caught up"
    EXCHANGE = "the ranks of a mesh do it together, all in the order of the graph"


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    kind: Kind
    node: Node
    needs: frozenset[Need]
    sizes: frozenset[Symbol]  # The data sizes in its own formulas.
    bodies: tuple["Work", ...] = ()

    @property
    def gives(self) -> tuple[Need, ...]:
        return *self.node.outputs, *self.node.binds


class Work:
    """The tasks of one graph. `bound` has the data sizes that are known when it starts."""

    def __init__(self, graph: Graph, inputs: Sequence[Value], recipes: Recipes, bound: set[Symbol]) -> None:
        self.graph, self.inputs, self.known = graph, tuple(inputs), frozenset(bound)
        self._recipes, self._bound = recipes, set(bound)
        self._linked = _linked_sizes(graph)
        self._tasks: list[Task] = []
        self._on_host = set(recipes.small_inputs)
        self._twins: dict[tuple[Value, bool], Value] = {}
        self._scalars: dict[tuple[Dim, DType], Value] = {}
        for value in () if inputs is graph.inputs else inputs:
            self._write_out(value, Source("a state"))
        for node in graph.nodes:
            self._add(node)
        self.outputs = tuple(map(self._stored, graph.outputs))
        self.tasks, wanted = self._needed()
        self.captured = tuple(x for x in wanted if isinstance(x, Value) and x not in self.inputs)

    def _needed(self) -> tuple[list[Task], dict[Need, None]]:
        """The tasks that count, now that size arithmetic is written out, and what they need from outside."""
        wanted: dict[Need, None] = dict.fromkeys(self.outputs)
        tasks = []
        for task in reversed(self._tasks):
            if (
                task.node.binds
                or task.kind is Kind.EXCHANGE
                or any(value in wanted for value in task.node.outputs)
            ):
                tasks.append(task)
                for given in task.gives:
                    wanted.pop(given, None)
                wanted.update(dict.fromkeys(task.needs))
        return tasks[::-1], wanted

    def _add(self, node: Node) -> None:
        if node.op == COLLECTIVE:
            node = self._recipes.place(replace(node, inputs=tuple(map(self._stored, node.inputs))))
            self._task(Kind.EXCHANGE, node, frozenset(node.inputs))
        elif node.on_host:
            self._add_for_host(node)
            for value in node.outputs:
                self._write_out(value, node.source)
        elif node.op == "concat" and self._is_ragged(node):
            items = Value(TensorType(LIST, (dims.as_dim(len(node.inputs)),)))
            self._add(Node("list", node.inputs, {}, (items,), node.source, on_host=True))
            join = {"along": node.attributes["axis"], "stack": False}
            self._add(Node("list_join", (items,), join, node.outputs, node.source, on_host=True))
        elif node.op == "constant" or not self._write_out(node.output, node.source):
            self._add_for_device(node)

    def _is_ragged(self, concat: Node) -> bool:
        sizes = data_sizes_in(x.shape[concat.attributes["axis"]] for x in concat.inputs)
        return min(len(sizes), len(concat.inputs)) > _MOST_RAGGED_PARTS

    def _add_for_device(self, node: Node) -> None:
        if not self._recipes.note(node):
            self._task(Kind.DEVICE, node, self._recipes.needs(node))

    def _write_out(self, value: Value, source: Source) -> bool:
        """Make a value whose elements are known from its formulas, rather than from other tensors."""
        elements = value.type.contents
        if (array := contents.to_array(value.type)) is not None:
            node = Node("constant", (), {"value": array}, (value,), source)
        elif elements is None or value.dtype in FLOATS:
            return False
        elif elements.size == 1 and dims.depends_on_data(elements.item()):
            scalar = self._by_value(elements.item(), value.dtype, source)
            node = Node("reshape", (scalar,), {"shape": value.shape}, (value,), source)
        else:
            attributes = {"dims": tuple(elements.flat), "shape": value.shape, "dtype": value.dtype}
            node = Node("from_dims", (), attributes, (value,), source)
        self._add_for_device(node)
        return True

    def _by_value(self, number: Dim, dtype: DType, source: Source) -> Value:
        """Passed as data, the turn of a loop is no part of a signature, and one plan serves all turns."""
        if (number, dtype) not in self._scalars:
            scalar = self._scalars[number, dtype] = Value(TensorType(dtype, ()))
            node = Node("from_dims", (), {"dims": (number,), "shape": (), "dtype": dtype}, (scalar,), source)
            self._recipes.note(node, may_be_free=False)
            self._compute(node)
        return self._scalars[number, dtype]

    def _add_for_host(self, node: Node) -> None:
        operands, bodies = node.inputs, tuple[Work, ...]()
        if node.subgraphs:
            states, inner = state_count(node), self._bound | turn_sizes(node)
            operands = operands[:states]
            bodies = tuple(Work(x, [*x.inputs[:states]], self._recipes, inner) for x in node.subgraphs)
        looks = not bodies and (node.op == "read_back" or op_named(node.op).evaluates)
        operands = tuple(self._stored(x, for_host=looks) for x in operands)
        if looks:
            kind = Kind.HOST if self._on_host.issuperset(operands) else Kind.WAIT
            self._on_host.update(node.outputs)
        else:
            kind = Kind.FLOW if bodies or node.op == "list_join" else Kind.HOST
        needs = {*operands, *sizes_needed(node), *(x for body in bodies for x in body.captured)}
        self._task(kind, self._recipes.place(replace(node, inputs=operands)), frozenset(needs), bodies)
        self._bound.update(node.binds)

    def _stored(self, value: Value, *, for_host: bool = False) -> Value:
        """`value`, or a twin of it that a task writes. The host does no more than size arithmetic."""
        recipes = self._recipes
        on_host = value in recipes.arithmetic and (for_host or value in recipes.sourceless)
        if not on_host and value not in recipes.free:
            return value
        if (value, on_host) not in self._twins:
            twin = self._twins[value, on_host] = Value(value.type.with_shape(value.shape))
            recipe = recipes.arithmetic[value] if on_host else recipes.free[value]
            node = recipes.place(replace(recipe, outputs=(twin,)))
            if on_host:
                self._compute(node)
            else:
                self._task(Kind.DEVICE, node, recipes.needs(node))
        return self._twins[value, on_host]

    def _compute(self, node: Node) -> None:
        nodes = self._recipes.completed([node], self._recipes.arithmetic)
        self._task(Kind.HOST, node, frozenset(inputs_of(nodes)).union(*map(sizes_needed, nodes)))
        self._on_host.add(node.output)

    def _task(self, kind: Kind, node: Node, needs: frozenset[Need], bodies: tuple["Work", ...] = ()) -> None:
        values = frozenset(x for x in needs if isinstance(x, Value))
        sizes = frozenset(x for x in needs - values if x in self._bound)
        # Its types may rest on a condition between its sizes and others, which must be checked first.
        linked = self._bound.intersection(x for size in sizes for x in self._linked.get(size, ()))
        self._tasks.append(Task(kind, node, values | sizes | linked, sizes, bodies))


def _linked_sizes(graph: Graph) -> dict[Symbol, set[Symbol]]:
    """For each data size, those that a chain of conditions ties it to."""
    linked: dict[Symbol, set[Symbol]] = {}
    for condition in conditions_of(graph):
        sizes = data_sizes_in([condition])
        merged = sizes.union(*(linked.get(size, ()) for size in sizes))
        linked.update(dict.fromkeys(merged, merged))
    return linked
