"""What the matcher knows of each value: who makes it, which others it equals, and whether it is constant."""

from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType

from ...shapes.dtypes import Array
from ...shapes.graph import Node, Source, Value
from ...shapes.registry import map_dims, op_named
from ..simplify import attributes_key, is_fixed

Known = Mapping[Value, Callable[[], Array]]
"""Inputs of a graph that count as constants, each with what reads it."""
NOTHING_KNOWN: Known = MappingProxyType({})

COMMUTATIVE = frozenset({"add", "mul", "maximum", "minimum", "and", "or", "xor", "eq", "ne"})


class Values:
    """Nodes are added in order. One instance serves a graph and all its subgraphs."""

    def __init__(self, known: Known) -> None:
        self.makers: dict[Value, Node] = {}
        self.constants: set[Value] = set()
        self.without_data: set[Value] = set()
        """The constants, and what follows from them and from sizes."""
        self._first: dict[Hashable, Value] = {}
        self._representatives: dict[Value, Value] = {}
        for value, load in known.items():
            attributes = {"dtype": value.dtype, "shape": value.shape, "load": load}
            self.add(Node("weight", (), attributes, (value,), Source("parameter", value.name)))

    def add(self, node: Node) -> None:
        if len(node.outputs) != 1 or (node.on_host and (node.subgraphs or not node.inputs)):
            return
        value = node.output
        self.makers[value] = node
        operands = [id(self.representative(x)) for x in node.inputs]
        key = node.op, *(sorted(operands) if node.op in COMMUTATIVE else operands), attributes_key(node)
        self._representatives[value] = self._first.setdefault(key, value)
        if value.type.contents is not None or self.without_data.issuperset(node.inputs):
            self.without_data.add(value)
        can_run = not node.on_host and op_named(node.op).evaluates
        if can_run and self.constants.issuperset(node.inputs) and is_fixed(node):
            self.constants.add(value)

    def representative(self, value: Value) -> Value:
        """The same for all values that the same ops make of the same inputs."""
        return self._representatives.get(value, value)

    def array(self, constant: Value) -> Array:
        """It may be a view of a weight, so it is read-only."""
        arrays: dict[Value, Array] = {}
        pending = [constant]
        while pending:
            node = self.makers[pending[-1]]
            if waiting := [x for x in node.inputs if x not in arrays]:
                pending += waiting
            else:
                operands = (arrays[x] for x in node.inputs)
                arrays[pending.pop()] = op_named(node.op).evaluate(
                    *operands, **map_dims(node.attributes, int)
                )
        view = arrays[constant].astype(constant.dtype, copy=False).view()
        view.flags.writeable = False
        return view

    def describe(self, value: Value) -> str:
        if value in self.constants:
            return f"the number {self.array(value).item():g}" if value.type.size == 1 else "a constant"
        if value in self.makers:
            return str(self.makers[value].source)
        return f"the input {value.name!r}" if value.name else "a value from elsewhere"
