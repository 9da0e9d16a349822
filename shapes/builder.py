"""Builds a graph node by node, running each op's shape rule on the way."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sympy import Symbol

from . import contents, dims
from .context import ShapeContext
from .dims import Condition, Dim, Facts
from .dtypes import BOOL, FLOATS, INTEGERS, Array
from .folding import folded
from .graph import NO_OPTIONS, Graph, Node, Options, PassReport, Source, Value
from .registry import op_named
from .tensor import TensorType


class Scope(NamedTuple):
    """The nodes and conditions of a graph in the making: the main one, a branch, or the body of a loop."""

    context: ShapeContext
    nodes: list[Node]

    def graph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        return Graph(
            inputs=tuple(inputs),
            nodes=tuple(self.nodes),
            outputs=tuple(outputs),
            facts=self.context.facts.copy(),
            constraints=tuple(self.context.constraints),
            assumptions=tuple(self.context.assumptions),
            guards=tuple(self.context.guards),
            data_sizes=tuple(self.context.data_sizes),
            output_orders=(None,) * len(outputs),
        )


class GraphBuilder:
    """With `example` sizes, `context.decide` can settle what the facts leave open, behind a guard."""

    def __init__(self, example: Mapping[Symbol, int] | None = None, facts: Facts | None = None) -> None:
        self.context = ShapeContext(example, facts)
        self._inputs: list[Value] = []
        self._nodes: list[Node] = []
        self._producers: dict[Value, Node] = {}
        self._bound: set[Symbol] = set()
        self._source: Source | None = None
        self._named: dict[Value, TensorType] = {}
        self._options = NO_OPTIONS
        self._reports: dict[str, PassReport] = {}

    def input(self, name: str, type: TensorType) -> Value:
        value = Value(replace(type, shape=tuple(map(dims.as_dim, type.shape))), name)
        self._inputs.append(value)
        self.context.reserved_names.update(dim.name for dim in value.shape if dim.is_Symbol)
        return value

    def add(self, op: str, /, *operands: Value, **attributes: Any) -> Value:
        """Append one node. Attributes may hold integers for dims, lists for tuples, and negative axes."""
        definition = op_named(op)
        types = [operand.type for operand in operands]
        ctx, outer = self.context, self.context.source
        source = ctx.source = self._source or Source(op, options=self._options)
        try:
            attributes = self._canonical({**definition.defaults, **attributes}, types)
            result = self._simplified(definition.infer(ctx, *types, **attributes))
            elements = result.contents
            if elements is None and not definition.on_host:
                elements = folded(ctx, definition, types, attributes, result)
        finally:
            ctx.source = outer
        value = Value(result if elements is None else _with_contents(result, elements))
        binds = self.claim(value.shape) if definition.on_host else ()
        self._producers[value] = node = Node(
            op, operands, attributes, (value,), source, definition.on_host, binds
        )
        self._nodes.append(node)
        return value

    def append(self, node: Node) -> None:
        """Add a node whose results have their types already."""
        self._nodes.append(node)
        self._producers.update(dict.fromkeys(node.outputs, node))

    def claim(self, sizes: Iterable[Dim]) -> tuple[Symbol, ...]:
        """Those of `sizes` that are data sizes which no node binds yet. The caller's node will."""
        symbols = (size for size in sizes if size.is_Symbol and dims.depends_on_data(size))
        new = tuple(dict.fromkeys(symbol for symbol in symbols if symbol not in self._bound))
        self._bound.update(new)
        return new

    def read_back(self, x: Value, *sizes: Dim) -> None:
        """Bind new data sizes to the elements of a small tensor of integers or bools, one for each."""
        if binds := self.claim(sizes):
            self.append(Node("read_back", (x,), {"dims": sizes}, (), self.context.source, True, binds))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        with np.errstate(all="ignore"):
            return self.add("constant", value=np.asarray(value, dtype))

    @contextmanager
    def at(self, source: Source) -> Iterator[Source]:
        """Attribute the nodes, conditions and errors of the block to `source`."""
        outer = self._source, self.context.source
        if self._options is not NO_OPTIONS:
            source = replace(source, options=source.options.over(self._options))
        self._source = self.context.source = source
        try:
            yield source
        finally:
            self._source, self.context.source = outer

    @contextmanager
    def compiling_with(self, options: Options) -> Iterator[None]:
        """Give `options` to the ops of the block. Those of an inner block come first."""
        outer, self._options = self._options, options.over(self._options)
        try:
            yield
        finally:
            self._options = outer

    def section(self) -> Callable[[Sequence[Value], Callable[[Graph], Graph]], None]:
        """Starts a run of nodes, and returns ``close(outputs, passes)``, which rewrites them."""
        nodes, start = self._nodes, len(self._nodes)

        def close(outputs: Sequence[Value], passes: Callable[[Graph], Graph]) -> None:
            old = nodes[start:]
            graph = passes(Scope(self.context, old).graph((), outputs))
            made = {x for node in graph.nodes for x in (*node.outputs, *node.binds)}
            del nodes[start:]
            # The nodes that `outputs` do not need stay, since the caller may have kept their values.
            for node in *graph.nodes, *(x for x in old if made.isdisjoint((*x.outputs, *x.binds))):
                self.append(node)
            for new in graph.passes:
                known = self._reports.get(new.name, PassReport(new.name, ()))
                self._reports[new.name] = PassReport(
                    new.name, known.matches + new.matches, known.misses + new.misses
                )

        return close

    def supposing(self, condition: Condition) -> Scope:
        """An empty scope for code that runs only where `condition` holds. `control` makes a node of it."""
        return Scope(self.context.supposing(condition), [])

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[ShapeContext]:
        """The nodes and conditions of the block go to `scope`."""
        outer, producers, named = Scope(self.context, self._nodes), len(self._producers), len(self._named)
        self.context, self._nodes = scope
        try:
            yield self.context
        finally:
            self.context, self._nodes = outer
            while len(self._producers) > producers:
                self._producers.popitem()
            while len(self._named) > named:
                self._named.popitem()

    def producer(self, value: Value) -> Node | None:
        return self._producers.get(value)

    def elements(self, value: Value) -> Array | None:
        """The contents of a small integer tensor, with a `DataSize` for each number that depends on data.

        Symbols are made as far up the graph as integer arithmetic reaches, so that related sizes share them
        and a constant beside them stays a constant. None if the tensor is not small, or is an unread weight.
        """
        if (node := self._producers.get(value)) is not None and node.op == "weight":
            return None
        pending = [value] if _is_small_integer(value) else []
        while pending:
            top = pending[-1]
            if top.type.contents is not None or top in self._named:
                self._named.setdefault(pending.pop(), top.type)
                continue
            node = self._producers.get(top)
            if node is not None and (node.on_host or not _is_arithmetic(node)):
                node = None
            if node is not None and (waiting := [x for x in node.inputs if x not in self._named]):
                pending += waiting
            else:
                self._named[top] = self._with_named_elements(top, node)
        return self._named[value].contents if value in self._named else None

    def _with_named_elements(self, value: Value, node: Node | None) -> TensorType:
        ctx = self.context
        if node is not None:  # The new contents come without bounds, so the rule requires nothing new.
            operands = [self._named[x] for x in node.inputs]
            result = op_named(node.op).infer(ctx, *operands, **node.attributes)
            if result.contents is not None:
                return self._simplified(result)
        low, high = (0, 1) if value.dtype == BOOL else value.type.bounds or (None, None)
        symbols = [ctx.data_size("value", low=low, high=high) for _ in range(int(value.type.size))]
        self.read_back(value, *symbols)
        return replace(value.type, contents=contents.pack(symbols, tuple(map(int, value.shape))))

    def finish(
        self, outputs: Sequence[Value], output_orders: Sequence[tuple[int, ...] | None] | None = None
    ) -> Graph:
        graph = Scope(self.context, self._nodes).graph(self._inputs, outputs)
        graph = replace(graph, passes=tuple(self._reports.values()))
        return graph if output_orders is None else replace(graph, output_orders=tuple(output_orders))

    def _canonical(self, attributes: dict[str, Any], operands: Sequence[TensorType]) -> dict[str, Any]:
        """One spelling for each attribute, so that nodes which do the same compare equal."""
        ctx = self.context
        for name, given in attributes.items():
            if name in ("shape", "dims"):
                attributes[name] = tuple(map(ctx.simplify, given))
            elif name in ("start", "size"):
                attributes[name] = ctx.simplify(given)
            elif name == "dtype":
                attributes[name] = np.dtype(given)
            elif name == "axis":
                attributes[name] = ctx.normalize_axis(given, operands[0].rank)
            elif name in ("axes", "permutation"):
                axes = [ctx.normalize_axis(axis, operands[0].rank) for axis in given]
                if len(set(axes)) < len(axes):
                    raise ctx.error(f"an axis is repeated in {list(given)}")
                attributes[name] = tuple(sorted(axes) if name == "axes" else axes)
        return attributes

    def _simplified(self, tensor: TensorType) -> TensorType:
        elements, bounds = tensor.contents, tensor.bounds
        if elements is not None and tensor.dtype not in FLOATS:
            elements = contents.pack(map(self._formula, elements.flat), elements.shape)
        if bounds is not None:
            bounds = self._formula(bounds[0]), self._formula(bounds[1])
        return TensorType(
            tensor.dtype, tuple(map(self._formula, tensor.shape)), elements, bounds, tensor.steps
        )

    def _formula(self, dim: Dim) -> Dim:
        dims.require_manageable(dim := dims.as_dim(dim))
        return dim if dim.is_Integer else self.context.facts.simplify(dim)


def _with_contents(tensor: TensorType, elements: Array) -> TensorType:
    """Bounds are read off contents that are constant or all alike."""
    bounds = tensor.bounds
    if tensor.dtype in INTEGERS:
        distinct = set(elements.flat)
        if len(distinct) == 1:
            bounds = (*distinct, *distinct)
        elif distinct and all(element.is_Integer for element in distinct):
            bounds = min(distinct, key=int), max(distinct, key=int)
    return TensorType(tensor.dtype, tensor.shape, elements, bounds, tensor.steps)


def _is_arithmetic(node: Node) -> bool:
    return bool(node.inputs) and all(map(_is_small_integer, node.inputs))


def _is_small_integer(value: Value) -> bool:
    return (value.dtype in INTEGERS or value.dtype == BOOL) and contents.small_shape(value.shape) is not None
