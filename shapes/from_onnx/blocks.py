"""Graphs and functions, read once: their nodes in execution order, each name with exactly one origin."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from ..errors import ModelError
from ..graph import Source
from .loading import domain_of

MAX_NODES = 2_000_000
"""In one model, with every call of a function counted as its body."""
MAX_NESTING = 48
"""Of subgraphs and function calls."""

_OPS_WITH_BODIES = frozenset({"If", "Loop", "Scan", "SequenceMap"})
_NO_BODIES: Mapping[str, "Block"] = MappingProxyType({})


class Step(NamedTuple):
    """One node. Protobuf makes new objects at each access, so what is read often is read here."""

    proto: NodeProto
    domain: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    bodies: Mapping[str, "Block"]  # By attribute.

    @property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and what its bodies take from around them."""
        return (*self.inputs, *(name for body in self.bodies.values() for name in body.captured))

    def source(self, location: str = "") -> Source:
        """A node without a name goes by that of its first output."""
        name = self.proto.name or next(iter(self.outputs), "")
        require_text((name, self.op, self.domain))
        return Source(self.op, name, location)


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    graph: GraphProto | None  # None for a function, which has no initializers.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: Sequence[Step]
    captured: tuple[str, ...]  # The names that it reads from the graphs around it.

    def require_closed(self) -> None:
        """Only a subgraph may read what it does not define."""
        for name in self.captured:
            reader = next((step for step in self.steps if name in step.reads), None)
            if reader is None:
                raise ModelError(f"nothing defines the output {name!r}")
            raise ModelError(f"{reader.source()} reads {name!r}, which nothing defines")


def read_graph(graph: GraphProto, depth: int = 0) -> Block:
    """An input with an initializer counts as that constant."""
    stored = {tensor.name for tensor in graph.initializer}
    stored.update(tensor.values.name for tensor in graph.sparse_initializer)
    inputs = [info.name for info in graph.input if info.name not in stored]
    return _block(graph, graph.node, inputs, stored, [info.name for info in graph.output], depth)


def read_function(function: FunctionProto) -> Block:
    block = _block(None, function.node, function.input[:], (), function.output[:], 0)
    block.require_closed()
    return block


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ModelError(f"the model has more than {limit} {what}")


def require_text(names: Iterable[object]) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for name in names:
        if not isinstance(name, str):
            raise ModelError(f"the name {name!r} is not UTF-8")


def _block(
    graph: GraphProto | None,
    nodes: Sequence[NodeProto],
    inputs: list[str],
    stored: Collection[str],
    outputs: list[str],
    depth: int,
) -> Block:
    require_within(len(nodes), MAX_NODES, "nodes")
    require_within(depth, MAX_NESTING, "levels of subgraphs and functions")
    if "" in outputs:
        raise ModelError("an output has no name")
    defined = {"", *stored}
    for name in inputs:
        if name in defined:
            raise ModelError(f"there are two inputs named {name!r}" if name else "an input has no name")
        defined.add(name)
    steps = []
    early: dict[str, None] = {}  # What is read before it is defined.
    for node in nodes:
        op = node.op_type
        bodies = _bodies(node, depth + 1) if op in _OPS_WITH_BODIES else _NO_BODIES
        step = Step(node, domain_of(node.domain), op, tuple(node.input[:]), tuple(node.output[:]), bodies)
        steps.append(step)
        if not defined.issuperset(reads := step.reads if bodies else step.inputs):
            early.update((name, None) for name in reads if name not in defined)
        for name in step.outputs:
            if name and name in defined:
                raise ModelError(f"{step.source()} defines {name!r}, which is defined already")
            defined.add(name)
    require_text(defined)
    if not defined.isdisjoint(early):
        steps = _sorted(steps)
    captured = dict.fromkeys(name for name in (*early, *outputs) if name not in defined)
    return Block(graph, tuple(inputs), tuple(outputs), steps, tuple(captured))


def _bodies(node: NodeProto, depth: int) -> dict[str, Block]:
    graphs = (x for x in node.attribute if x.type == AttributeProto.GRAPH and not x.ref_attr_name)
    return {attribute.name: read_graph(attribute.g, depth) for attribute in graphs}


def _sorted(steps: Sequence[Step]) -> list[Step]:
    """The file's own order, wherever that is a valid one."""
    producers = {name: position for position, step in enumerate(steps) for name in step.outputs if name}
    readers: defaultdict[int, list[int]] = defaultdict(list)
    waiting = [0] * len(steps)
    for position, step in enumerate(steps):
        for name in step.reads:
            if name in producers:
                readers[producers[name]].append(position)
                waiting[position] += 1
    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        position = heapq.heappop(ready)
        order.append(steps[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(steps):
        stuck = next(step for step, count in zip(steps, waiting, strict=True) if count)
        raise ModelError(f"the graph has a cycle, at or before {stuck.source()}")
    return order
