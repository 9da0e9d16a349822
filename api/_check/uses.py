"""Follows each integer input through a graph, to see what its values stand for. Names play no part."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.dtypes import BOOL, FLOATS
from dimfuse.shapes.graph import Graph, Node, Value

_ALL = slice(None)
_COPIED = dict.fromkeys(("reshape", "transpose", "slice", "broadcast_to", "concat", "cast", "abs"), _ALL)
_COPIED |= dict.fromkeys(("maximum", "minimum"), _ALL) | {"where": slice(1, None), "scatter": slice(2)}
_COPIED |= dict.fromkeys(("gather", "floordiv", "truncdiv", "max", "min"), slice(1))
"""For each op, the operands whose elements it passes on, or brings nearer to 0."""

_ORDERINGS = frozenset({"lt", "le", "gt", "ge"})
_DIVISIONS = frozenset({"floordiv", "truncdiv", "mod", "fmod"})
_LOGARITHMS = frozenset({"log", "log2", "log10", "sqrt", "rsqrt"})


@dataclass(slots=True)
class Uses:
    """What a graph does with one input."""

    ranges: list[tuple[Dim, Dim]] = field(default_factory=list)  # It must lie in each, ends included.
    hints: list[tuple[Dim, Dim]] = field(default_factory=list)  # As lengths and labels do.
    sizes: tuple[Dim, ...] = ()  # The data sizes that its elements are read into.
    total: Dim | None = None  # The one that their sum is read into.
    is_mask: bool = False
    is_positive: bool = False
    is_distinct: bool = False  # Two equal indices would leave a result open.
    is_delicate: bool = False  # Indices or sizes depend on it, in a way that cannot be turned around.


class _Copy(NamedTuple):
    """A tensor has elements that are ``scale*x + offset``, for elements `x` of an input."""

    input: Value
    scale: int = 1
    least_offset: Dim = dims.ZERO
    most_offset: Dim = dims.ZERO
    is_whole: bool = True  # It has all of them, in their order, and nothing else.

    def within(self, low: Dim, high: Dim) -> tuple[Dim, Dim]:
        least = dims.ceildiv(dims.sub(low, self.least_offset), self.scale)
        return dims.maximum(least, 0), dims.floordiv(dims.sub(high, self.most_offset), self.scale)


def uses_of(graph: Graph) -> dict[Value, Uses]:
    walk = _Walk(graph.inputs)
    walk.through(graph)
    return walk.uses


class _Walk:
    def __init__(self, inputs: Sequence[Value]) -> None:
        self.uses = {x: Uses(is_mask=x.dtype == BOOL) for x in inputs}
        self._copies = defaultdict[Value, set[_Copy]](set, {x: {_Copy(x)} for x in inputs})
        self._derived = defaultdict[Value, set[Value]](set)  # The inputs that reach a tensor in other ways.
        self._sums = defaultdict[Value, dict[int, Value]](dict)  # The input whose sum each element is.
        self._constants: dict[Value, tuple[Dim, Dim]] = {}

    def through(self, graph: Graph) -> None:
        for node in graph.nodes:
            for inner in node.subgraphs:  # They capture the very values from around them.
                self.through(inner)
            if any(self._copies[x] or self._derived[x] for x in node.inputs):
                self._note(node)
                self._pass_on(node)
            elif node.op == "constant" and (array := node.attributes["value"]).size == 1:
                if array.dtype.kind in "iuf" and float(array.item()).is_integer():
                    self._constants[node.output] = (dims.as_dim(int(array.item())),) * 2
            elif node.op in ("cast", "reshape", "broadcast_to") and (bounds := self._bounds(node.inputs[0])):
                self._constants[node.output] = bounds

    def _note(self, node: Node) -> None:
        op, operands = node.op, node.inputs
        if op in ("gather", "scatter"):
            indices = operands[1 if op == "gather" else 2 :]
            for index, size in zip(indices, operands[0].shape, strict=False):
                self._require(index, dims.ZERO, dims.sub(size, 1))
                for uses in self._copied_into(index):
                    uses.is_distinct |= op == "scatter" and node.attributes.get("combine") is None
        elif op == "recurrence":
            self._require(operands[4], dims.ONE, operands[0].shape[0])
        elif op == "read_back":
            self._read_back(operands[0], node.attributes["dims"])
        elif op in _ORDERINGS or op in ("eq", "ne"):
            self._compare(op, *operands)
            self._compare(op, *reversed(operands))
        elif op in _DIVISIONS or op in _LOGARITHMS or op in ("shift_left", "shift_right"):
            for uses in self._copied_into(operands[-1]):
                uses.is_positive = True
        elif op == "pow":
            for uses in self._copied_into(operands[0 if node.output.dtype in FLOATS else 1]):
                uses.is_positive |= self._bounds(operands[1]) is None
        elif op == "opaque" or "definition" in node.attributes:
            for uses in (uses for x in operands for uses in self._copied_into(x)):
                uses.hints.append((dims.ZERO, dims.ONE))
        for source in self._sources(self._masks_of(node)):
            self.uses[source].is_mask = True

    def _masks_of(self, node: Node) -> Sequence[Value]:
        """The operands that it takes for truth values: as bools, in ``1 - mask``, or to blank out rows."""
        if node.op == "cast" and node.output.dtype == BOOL:
            return node.inputs
        if node.op == "mul" and node.output.dtype in FLOATS and not any(map(self._bounds, node.inputs)):
            alike = node.output.rank > 2 and len(set(map(_unit_axes, node.inputs))) == 1
            return [x for x in node.inputs if alike and x.shape[-1] == 1]
        is_one = node.op == "sub" and self._bounds(node.inputs[0]) == (dims.ONE, dims.ONE)
        return node.inputs[1:] if is_one else ()

    def _require(self, x: Value, low: Dim, high: Dim) -> None:
        for copy in self._copies[x]:
            self.uses[copy.input].ranges.append(copy.within(low, high))
        for source in self._derived[x]:
            self.uses[source].is_delicate = True

    def _read_back(self, x: Value, sizes: tuple[Dim, ...]) -> None:
        for place, source in self._sums[x].items():
            self.uses[source].total = sizes[place]
        for copy in self._copies[x]:
            if copy == _Copy(copy.input):
                self.uses[copy.input].sizes = sizes
        for source in self._sources([x]):
            self.uses[source].is_delicate = True

    def _compare(self, op: str, x: Value, other: Value) -> None:
        if (bounds := self._bounds(other)) is None:
            return
        low, high = bounds
        if low == high:
            for uses in self._copied_into(x):
                uses.is_mask |= op not in _ORDERINGS and low in (dims.ZERO, dims.ONE)
            return
        # It meets positions. So it is a length or a label, or is a mask whose sum is a length.
        ends = (dims.add(low, 1), dims.add(high, 1)) if op in _ORDERINGS else (low, high)
        for copy in self._copies[x]:
            self.uses[copy.input].hints.append(copy.within(*ends))
        for source in self._derived[x]:
            self.uses[source].is_mask = True

    def _pass_on(self, node: Node) -> None:
        if len(node.outputs) != 1:
            return
        result, is_whole = node.output, node.op in ("reshape", "cast")
        copied = node.inputs[_COPIED.get(node.op, slice(0))]
        copies = {copy for x in copied for copy in self._copies[x]}
        if scaled := self._scaled(node):
            copied, copies = node.inputs, scaled
        self._copies[result] = {copy._replace(is_whole=copy.is_whole and is_whole) for copy in copies}
        if result.dtype in FLOATS or node.op in ("mod", "fmod"):  # A remainder is in range by itself.
            return
        # A condition or an index only chooses among values, which are then as valid as they were.
        others = [x for x in node.inputs if x not in copied and node.op not in ("where", "gather")]
        self._derived[result] = self._sources(others).union(*(self._derived[x] for x in copied))
        self._sums[result] = self._sums_in(node)

    def _sums_in(self, node: Node) -> dict[int, Value]:
        if node.op == "sum" and node.output.type.size == 1:
            return dict(enumerate(x.input for x in self._copies[node.inputs[0]] if x.is_whole))
        if node.op == "concat" and node.output.rank == 1 and node.output.type.size.is_Integer:
            starts = accumulate((int(x.type.size) for x in node.inputs), initial=0)
            return {
                start + k: x
                for start, part in zip(starts, node.inputs, strict=False)
                for k, x in self._sums[part].items()
            }
        return self._sums[node.inputs[0]] if node.op in ("reshape", "cast") else {}

    def _scaled(self, node: Node) -> set[_Copy]:
        """The copies that a sum or a product with known numbers has."""
        if node.op not in ("add", "sub", "mul") or node.output.dtype in FLOATS:
            return set()
        x, other = node.inputs if node.op == "sub" or self._copies[node.inputs[0]] else node.inputs[::-1]
        if (bounds := self._bounds(other)) is None:
            return set()
        low, high = (dims.neg(bounds[1]), dims.neg(bounds[0])) if node.op == "sub" else bounds
        factor = 1
        if node.op == "mul":
            if low != high or not low.is_Integer or low < 1:
                return set()
            factor, low, high = int(low), dims.ZERO, dims.ZERO
        return {
            _Copy(source, scale * factor, least * factor + low, most * factor + high)
            for source, scale, least, most, _ in self._copies[x]
        }

    def _bounds(self, x: Value) -> tuple[Dim, Dim] | None:
        if (
            x.type.bounds is None
            and x.type.contents is not None
            and x.dtype.kind in "iu"
            and x.type.size != 0
        ):
            return dims.minimum(*x.type.contents.flat), dims.maximum(*x.type.contents.flat)
        return x.type.bounds or self._constants.get(x)

    def _copied_into(self, x: Value) -> list[Uses]:
        return [self.uses[copy.input] for copy in self._copies[x]]

    def _sources(self, values: Iterable[Value]) -> set[Value]:
        found = (self._derived[x].union(copy.input for copy in self._copies[x]) for x in values)
        return {source for sources in found for source in sources if source.dtype not in FLOATS}


def _unit_axes(x: Value) -> tuple[bool, ...]:
    """Which of its leading axes are 1. The others may have different names for the same size."""
    return tuple(dim == 1 for dim in x.shape[:-1])
