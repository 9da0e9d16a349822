"""Runs a rule's condition and its replacement on what its pattern matched."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from ...shapes import dims
from ...shapes.builder import GraphBuilder
from ...shapes.errors import ShapeError
from ...shapes.from_numpy import Tensor
from ...shapes.graph import NO_OPTIONS, Graph, Node, Source, Value
from ...shapes.tensor import TensorType
from .conditions import objection
from .patterns import traced
from .rule import Rule
from .spellings import Spellings


class Match(NamedTuple):
    operands: tuple[Value, ...]
    roots: tuple[Value, ...]
    """The values that the pattern's results stand for."""
    types: tuple[TensorType, ...]
    """Those of the pattern's results. The program may have them reshaped, or rounded from float64."""
    covered: tuple[Source, ...]
    """The ops that it spans, the last one first."""


class Replacer:
    def __init__(self, rule: Rule, program: Spellings, match: Match) -> None:
        self._rule, self._program, self.match = rule, program, match
        self.source = match.covered[0]

    def objection(self) -> str:
        """Why the condition does not hold, or ""."""
        if (when := self._rule.when) is None:
            return ""
        with self._rule.blaming("the condition of ", self.source):
            return objection(
                lambda builder: when(*self._arguments(builder)), self._program.facts, self.source
            )

    def nodes(self) -> list[Node]:
        """They make the very values that they replace, so that no reader changes."""
        builder = GraphBuilder(facts=self._program.facts)
        source = replace(self.source, options=NO_OPTIONS)
        with self._rule.blaming("the replacement of ", source), builder.at(source):
            graph = traced(self._rule.replacement, builder, self._arguments(builder))
            self._check(graph)
        nodes = list(graph.nodes)
        read = {x for node in nodes for x in node.inputs}
        for result, root in zip(graph.outputs, self.match.roots, strict=True):
            maker = builder.producer(result)
            is_free = result not in read and graph.outputs.count(result) == 1
            if result.dtype != root.dtype:
                rounded = Value(TensorType(root.dtype, result.shape))
                maker = Node("cast", (result,), {"dtype": root.dtype}, (rounded,), source)
                nodes.append(maker)
                result, is_free = rounded, True
            if (
                maker
                and is_free
                and len(maker.outputs) == 1
                and self._program.same_shape(result.shape, root.shape)
            ):
                nodes[nodes.index(maker)] = replace(maker, outputs=(root,))
            else:
                nodes.append(Node("reshape", (result,), {"shape": root.shape}, (root,), source))
        return self._attributed(nodes)

    @cached_property
    def _constants(self) -> dict[Value, Any]:
        named = zip(self._rule.parameters, self.match.operands, strict=True)
        return {x: self._constant(x) for name, x in named if name in self._rule.constants}

    def _constant(self, x: Value) -> Any:
        """A number is as the program wrote it, and not yet rounded to half precision."""
        values = self._program.values
        if x.rank:
            return values.array(x)
        return values.array(values.makers[x].inputs[0] if values.makers[x].op == "narrow" else x).item()

    def _arguments(self, builder: GraphBuilder) -> list[Any]:
        return [
            self._constants[x]
            if name in self._rule.constants
            else Tensor(builder, self._real(builder, x), writable=False)
            for name, x in zip(self._rule.parameters, self.match.operands, strict=True)
        ]

    def _real(self, builder: GraphBuilder, x: Value) -> Value:
        """`x` as a value of the graph, in the simplest shape that is known for it by now."""
        if x in self._program.imagined:
            node = self._program.values.makers[x]
            return builder.add(node.op, *(self._real(builder, y) for y in node.inputs), **node.attributes)
        shape = tuple(map(builder.context.simplify, x.shape))
        if shape == x.shape:
            return x
        plain = Value(x.type.with_shape(shape))
        builder.append(Node("reshape", (x,), {"shape": shape}, (plain,), builder.context.source))
        return plain

    def _check(self, graph: Graph) -> None:
        roots = self.match.roots
        if len(graph.outputs) != len(roots):
            raise ShapeError(
                f"it must give as many results as the pattern, {len(roots)}, not {len(graph.outputs)}"
            )
        for needed in *graph.constraints, *graph.assumptions:
            condition = dims.to_text(needed.condition)
            raise ShapeError(
                f"it would make the program require {condition}, for {needed.source}; "
                "give the pass a condition (when=) that ensures it"
            )
        for position, (result, root) in enumerate(zip(graph.outputs, roots, strict=True)):
            which = f" of result {position}" if len(roots) > 1 else ""
            wanted = self.match.types[position]
            if result.dtype not in (root.dtype, wanted.dtype):
                raise ShapeError(f"it changes the dtype{which} from {root.dtype.name} to {result.dtype.name}")
            if not self._program.same_shape(result.shape, wanted.shape):
                raise ShapeError(f"it changes the shape{which} from {wanted} to {result.type}")

    def _attributed(self, nodes: list[Node]) -> list[Node]:
        """Together they are one op, which has the name of the pass and the options of the op it replaces."""
        sources = {
            options: replace(self.source, op=self._rule.name, options=options.over(self.source.options))
            for options in {node.source.options for node in nodes}
        }
        replaced = tuple(dict.fromkeys(self.match.covered[::-1]))
        return [replace(node, source=sources[node.source.options], replaced=replaced) for node in nodes]
