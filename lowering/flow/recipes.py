"""The values that need not pass between segments, since whoever reads them can compute them anew."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import TypeAlias

from sympy import Symbol

from ...shapes import contents
from ...shapes.graph import Node, Value
from ...shapes.liveness import sizes_needed
from ...shapes.registry import op_named

Need: TypeAlias = Value | Symbol

_VIEWS = frozenset({"reshape", "transpose", "broadcast_to"})
_PARTS = frozenset({"slice", "concat"})


class Recipes:
    """It is shown the nodes of a graph and of its subgraphs, in execution order."""

    def __init__(self, inputs: Iterable[Value]) -> None:
        self.positions: dict[Node, int] = {}
        self.free: dict[Value, Node] = {}
        """Views, and what is made of constants and sizes alone. They fuse into their readers."""
        self.arithmetic: dict[Value, Node] = {}
        """Small values that the host can compute from constants, sizes and small inputs."""
        self.sourceless: set[Value] = set()
        self.small_inputs = set(filter(_is_small, inputs))
        self._needs: dict[Value, frozenset[Need]] = {}
        self._counter = count()

    def place(self, node: Node) -> Node:
        self.positions[node] = next(self._counter)
        return node

    def note(self, node: Node, *, may_be_free: bool = True) -> bool:
        """Whether the result of `node`, which is no op of the host, is free."""
        result = self.place(node).output
        # The device counts what it will select: the host might round a float across a threshold.
        is_hosted = node.op != "sum" and all(
            x in self.arithmetic or x in self.small_inputs for x in node.inputs
        )
        if is_hosted and _is_small(result):
            self.arithmetic[result] = node
        is_cheap = not node.inputs or _is_small(result) or node.op in _PARTS or op_named(node.op).elementwise
        if is_cheap and self.sourceless.issuperset(node.inputs):
            self.sourceless.add(result)
        if may_be_free and (result in self.sourceless or _is_view(node)):
            self.free[result], self._needs[result] = node, self.needs(node)
        return result in self.free

    def needs(self, node: Node) -> frozenset[Need]:
        """The stored values and the data sizes that a segment reads for `node`."""
        return frozenset(sizes_needed(node)).union(*(self._needs.get(x, (x,)) for x in node.inputs))

    def completed(self, nodes: Iterable[Node], recipes: Mapping[Value, Node]) -> tuple[Node, ...]:
        """`nodes` in execution order, with all the `recipes` that they lead to."""
        found = set(pending := list(nodes))
        while pending:
            for value in pending.pop().inputs:
                if (recipe := recipes.get(value)) is not None and recipe not in found:
                    found.add(recipe)
                    pending.append(recipe)
        return tuple(sorted(found, key=self.positions.__getitem__))


def inputs_of(nodes: Iterable[Node]) -> tuple[Value, ...]:
    """What nodes in execution order read, and none of them makes."""
    made: set[Value] = set()
    read: dict[Value, None] = {}
    for node in nodes:
        read.update((value, None) for value in node.inputs if value not in made)
        made.update(node.outputs)
    return tuple(read)


def _is_small(value: Value) -> bool:
    return contents.small_shape(value.shape) is not None


def _is_view(node: Node) -> bool:
    return node.op in _VIEWS or (
        node.op == "cast" and node.output.dtype.itemsize > node.inputs[0].dtype.itemsize
    )
