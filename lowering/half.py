"""Running a float32 graph in half precision.

Products and convolutions take half operands, and whatever they read is stored that way. All other arithmetic
stays in float32, which costs a fused kernel nothing. So masks, angles and sums of squares keep their range.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..shapes.control import with_subgraphs
from ..shapes.dtypes import FLOAT32, Array, DType
from ..shapes.graph import Graph, Node, Source, Value
from ..shapes.tensor import TensorType
from .measured import measured_values
from .simplify import SMALL, prune

_ALL = slice(None)
_HEAVY = {"matmul": _ALL, "conv": _ALL, "conv_transpose": _ALL, "attention": slice(3)}
_HEAVY["int4_matmul"] = slice(2)
_MOVING = {"concat": _ALL, "gather": slice(1), "scatter": slice(2)}
_MOVING |= dict.fromkeys(("reshape", "transpose", "slice", "broadcast_to", "unfold", "pool_max"), _ALL)
"""For each op, the operands that have the type of its result."""

_SHORTEST_PRODUCT = 5
"""A product over fewer terms makes coordinates or rotary angles, and tensor cores would not speed it up."""


def in_half(
    graph: Graph, dtype: DType, *, kept: Collection[int] = (), weights: Collection[Value] = ()
) -> Graph:
    """Inputs and outputs keep their types, but for `weights`, and for caches.

    A cache is an output at a `kept` position that a product reads or that extends an input, and that input.
    """
    halved = _halved(graph)
    floats = [graph.outputs[position] for position in kept if graph.outputs[position].dtype == FLOAT32]
    caches = {x for x in floats if x in halved or not _with_sources(graph, {x}).isdisjoint(graph.inputs)}
    sources = _with_sources(graph, caches)
    halved |= sources
    passed = {x for x in graph.inputs if x in sources or (x in weights and _is_large(x))}
    conversion = _Conversion(dtype, halved)
    inputs = tuple(conversion.input(x) if x in passed else x for x in graph.inputs)
    for node in graph.nodes:
        conversion.add(node)
    outputs = tuple(
        conversion.half(x, Source("output", x.name)) if position in kept and x in caches else x
        for position, x in enumerate(graph.outputs)
    )
    return prune(replace(graph, inputs=inputs, nodes=tuple(conversion.nodes), outputs=outputs))


def fits(array: Array, dtype: DType) -> bool:
    """Whether every element stays finite as a `dtype`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(np.array([array.min(initial=0), array.max(initial=0)]).astype(dtype)).all())


def _halved(graph: Graph) -> set[Value]:
    """What the heavy ops read or get quantised, and what that is copied from."""
    read = {x for node in graph.nodes if _is_heavy(node) for x in node.inputs[_HEAVY[node.op]]}
    read |= {x for x in measured_values(graph) if x.dtype == FLOAT32}
    inner = (_halved(subgraph) for node in graph.nodes if node.on_host for subgraph in node.subgraphs)
    return _with_sources(graph, read.union(*inner))


def _with_sources(graph: Graph, values: set[Value]) -> set[Value]:
    found = set(values)
    for node in reversed(graph.nodes):
        if _moves(node) and node.output in found:
            found.update(node.inputs[_MOVING[node.op]])
    return found


def _is_heavy(node: Node) -> bool:
    if node.op not in _HEAVY or node.output.dtype != FLOAT32:
        return False
    terms = node.inputs[0].shape[-1]
    return not (node.op == "matmul" and terms.is_Integer and terms < _SHORTEST_PRODUCT)


def _moves(node: Node) -> bool:
    return node.op in _MOVING and node.attributes.get("combine") is None


def _is_large(value: Value) -> bool:
    """No vector is: its bytes hardly count, and the scales of quantised weights would underflow."""
    return value.dtype == FLOAT32 and bool(value.type.size > max((SMALL, *value.shape)))


class _Conversion:
    """Each value stays, as the widening of its half twin if it has one. Pruning drops the unread ones."""

    def __init__(self, dtype: DType, halved: set[Value]) -> None:
        self.nodes: list[Node] = []
        self.halves: dict[Value, Value] = {}
        self._dtype, self._halved = dtype, halved

    def input(self, value: Value) -> Value:
        self._widen(value, Source("input", value.name))
        return self.halves[value]

    def half(self, value: Value, source: Source) -> Value:
        if value not in self.halves:  # An input, or one of several results.
            self.nodes.append(Node("narrow", (value,), {"dtype": self._dtype}, (self._twin(value),), source))
        return self.halves[value]

    def add(self, node: Node) -> None:
        if node.on_host and node.subgraphs:
            node = with_subgraphs(node, self._converted)
        if _is_heavy(node) or (_moves(node) and node.output in self._halved):
            chosen = range(len(node.inputs))[(_HEAVY | _MOVING)[node.op]]
            inputs = [self.half(x, node.source) if k in chosen else x for k, x in enumerate(node.inputs)]
            self._in_half(replace(node, inputs=tuple(inputs)))
        elif node.op == "constant" and (array := self._rounded(node)) is not None:
            self._in_half(replace(node, attributes={"value": array}))
        elif len(node.outputs) == 1 and node.output in self._halved:
            exact = Value(node.output.type)
            self.nodes.append(replace(node, outputs=(exact,)))
            self._in_half(Node("narrow", (exact,), {"dtype": self._dtype}, node.outputs, node.source))
        else:
            self.nodes.append(node)

    def _converted(self, subgraph: Graph) -> Graph:
        """It captures the half twins that exist. States and results keep their types."""
        inner = _Conversion(self._dtype, self._halved)
        inner.halves.update((x, self.halves[x]) for x in subgraph.inputs if x in self.halves)
        for node in subgraph.nodes:
            inner.add(node)
        return replace(subgraph, nodes=tuple(inner.nodes))

    def _rounded(self, constant: Node) -> Array | None:
        """A weight in half precision. None for one that is too small to matter, or would overflow."""
        value, array = constant.output, constant.attributes["value"]
        if value not in self._halved and not _is_large(value):
            return None
        with np.errstate(over="ignore"):
            return array.astype(self._dtype) if value in self._halved or fits(array, self._dtype) else None

    def _in_half(self, node: Node) -> None:
        self.nodes.append(replace(node, outputs=(self._twin(node.output),)))
        self._widen(node.output, node.source)

    def _widen(self, value: Value, source: Source) -> None:
        self.nodes.append(Node("cast", (self._twin(value),), {"dtype": FLOAT32}, (value,), source))

    def _twin(self, value: Value) -> Value:
        return self.halves.setdefault(value, Value(TensorType(self._dtype, value.shape), value.name))
