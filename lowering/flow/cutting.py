"""From a graph to its program: a step for each stage, with the checks and releases between them."""

from collections.abc import Iterable, Iterator, Sequence

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Condition
from ...shapes.dtypes import INT64
from ...shapes.graph import Constraint, Graph, Node, Value
from ...shapes.liveness import data_sizes_in, without_dead_nodes
from ...shapes.registry import op_named
from .order import Stage, stages_of
from .program import (
    Block,
    Branch,
    Check,
    Compute,
    Exchange,
    Hold,
    Loop,
    ReadBack,
    Release,
    Step,
    reads_of,
    writes_of,
)
from .recipes import Need, Recipes, inputs_of
from .segments import copy_of, join_of, segment_of
from .tasks import Kind, Task, Work


def cut(graph: Graph) -> Block:
    """The program of a graph with flow. The conditions on input dims alone are left to `bind`."""
    graph, recipes = without_dead_nodes(graph), Recipes(graph.inputs)
    stated = (*graph.assumptions, *graph.constraints, *graph.guards)
    work = Work(graph, graph.inputs, recipes, set())
    return _Cutter(work, recipes, [x for x in stated if not x.on_data]).block()


class _Cutter:
    """`checked` has the conditions that hold on entry."""

    def __init__(self, work: Work, recipes: Recipes, checked: Iterable[Constraint]) -> None:
        self._work, self._recipes = work, recipes
        self._checked = dict.fromkeys(checked)
        self._known = set(work.known)
        # Constraints were derived under the assumptions, so those go first.
        stated = (("assumes", work.graph.assumptions), ("requires", work.graph.constraints))
        self._pending = [Check(x, verb) for verb, listed in stated for x in listed if x not in self._checked]
        self._orders = dict(zip(work.outputs, work.graph.output_orders, strict=True))

    def block(self) -> Block:
        work, steps = self._work, list[Step](self._checks())
        stages = self._with_packing(stages_of(work))
        last_reads = {x: k for k, stage in enumerate(stages) for task in stage.tasks for x in task.needs}
        last_reads.update(dict.fromkeys(work.outputs, len(stages)))
        for position, stage in enumerate(stages):
            if stage.kind is Kind.DEVICE:
                nodes = self._recipes.completed((task.node for task in stage.tasks), self._recipes.free)
                writes = [x for task in stage.tasks for x in task.node.outputs if last_reads[x] > position]
                steps.append(segment_of(nodes, writes, self._checked, self._orders))
                continue
            for task in stage.tasks:
                steps.append(self._step(task))
                self._known.update(task.node.binds)
                steps += self._checks()
        return Block(
            work.graph, work.inputs, work.captured, _with_releases(steps, work.outputs), work.outputs
        )

    def _checks(self) -> list[Check]:
        """Those whose sizes have all become known."""
        due = [x for x in self._pending if data_sizes_in([x.constraint.condition]) <= self._known]
        self._pending = [x for x in self._pending if x not in due]
        self._checked.update(dict.fromkeys(x.constraint for x in due))
        return due

    def _step(self, task: Task) -> Step:
        node, given = task.node, task.node.attributes

        def inner(body: Work, *premises: Condition) -> Block:
            supposed = (Constraint(premise, node.source) for premise in premises)
            return _Cutter(body, self._recipes, [*self._checked, *supposed]).block()

        if task.kind is Kind.EXCHANGE:
            return Exchange(node, copy_of(next(iter(node.inputs), node.output)))
        match node.op:
            case "read_back":
                return ReadBack(node.inputs[0], given.get("parts", (node,)))
            case "branch":
                (then, otherwise), taken = task.bodies, given["condition"]
                return Branch(node, inner(then, taken), inner(otherwise, dims.negate(taken)))
            case "loop":
                within = dims.TRUE if given["limit"] is None else dims.lt(given["turn"], given["limit"])
                return Loop(node, inner(task.bodies[0], given["enters"], within))
            case "list_join":
                return join_of(node)
        if not op_named(node.op).evaluates:
            return Hold(node)
        nodes = (node,) if node.on_host else self._recipes.completed([node], self._recipes.arithmetic)
        return Compute(nodes, inputs_of(nodes))

    def _with_packing(self, stages: Sequence[Stage]) -> list[Stage]:
        """The last segment before several read-backs also joins their operands, for a single transfer."""
        packed, segment, since = list[Stage](), None, set[Need]()
        for stage in stages:
            batch = [
                task for task in stage.tasks if task.node.op == "read_back" and since.isdisjoint(task.needs)
            ]
            since.update(given for task in stage.tasks for given in task.gives)
            if stage.kind is Kind.DEVICE:
                segment, since = stage, set()
            elif segment and len(batch) > 1:
                *packing, transfer = self._packing(tuple(task.node for task in batch))
                segment.tasks.extend(packing)
                stage = Stage(stage.kind, [transfer, *(task for task in stage.tasks if task not in batch)])
            packed.append(stage)
        return packed

    def _packing(self, parts: tuple[Node, ...]) -> Iterator[Task]:
        builder, source = GraphBuilder(), parts[0].source
        with builder.at(source):
            wide = [idioms.cast(builder, part.inputs[0], INT64) for part in parts]
            joined = builder.add("concat", *(idioms.reshape(builder, x, [x.type.size]) for x in wide), axis=0)
        for node in builder.finish([joined]).nodes:
            yield Task(Kind.DEVICE, self._recipes.place(node), frozenset(node.inputs), frozenset())
        binds = tuple(symbol for part in parts for symbol in part.binds)
        transfer = Node("read_back", (joined,), {"parts": parts}, (), source, True, binds)
        yield Task(Kind.WAIT, transfer, frozenset([joined]), frozenset())


def _with_releases(steps: Sequence[Step], outputs: Sequence[Value]) -> tuple[Step, ...]:
    needed, backwards = set(outputs), list[Step]()
    for step in reversed(steps):
        if dying := tuple(dict.fromkeys(x for x in (*reads_of(step), *writes_of(step)) if x not in needed)):
            needed.update(dying)
            backwards.append(Release(dying))
        backwards.append(step)
    return tuple(reversed(backwards))
