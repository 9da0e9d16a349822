"""The segments that a call would run, for those who want to know without running it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from sympy import Symbol

from ...shapes import dims
from ...shapes.binding import bind
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Condition
from ...shapes.dtypes import INT64
from ...shapes.errors import InputError
from ...shapes.graph import Graph, Node, Value
from ...shapes.liveness import conditions_of, data_sizes_in, turn_sizes
from ...shapes.signature import Argument
from .cutting import cut
from .program import (
    Block,
    Branch,
    Check,
    Compute,
    Exchange,
    Hold,
    Join,
    Loop,
    ReadBack,
    Release,
    Segment,
    writes_of,
)

_TYPICAL_SIZE = 64
_NOTHING = GraphBuilder().finish([])
NO_REAL_BOUND = 2**31 - 1
"""Exporters write the limit of an integer type for a loop that only its condition ends."""


@dataclass(frozen=True, slots=True)
class Visit:
    """A plain graph, and the arguments with which it runs."""

    graph: Graph
    arguments: Sequence[Argument]
    sizes: Mapping[Symbol, int]
    held: tuple[Value, ...] = ()  # The results of earlier segments that are alive meanwhile.
    turns: int = 1
    exchange: Node | None = None  # A collective. Its graph is empty, and its result counts as held.


def visits(
    program: Graph | Block, arguments: Sequence[Argument], data_sizes: Mapping[str, int]
) -> list[Visit]:
    """A data size that is not given is at its upper bound. A loop is shown at its last turn.

    A branch on data is shown with each side that these sizes allow.
    """
    if isinstance(program, Graph):
        if not program.has_flow:
            return [Visit(program, arguments, bind(program, arguments))]
        program = cut(program)
    layouts = dict(zip(program.inputs, arguments, strict=True))
    return list(_Walk(program, layouts, data_sizes, bind(program.graph, arguments), {}, 1).visits())


@dataclass
class _Walk:
    block: Block
    layouts: dict[Value, Argument]  # Of the values that are not dense arrays on the device.
    given: Mapping[str, int]
    sizes: dict[Symbol, int]
    held: dict[Value, None]
    turns: int

    def visits(self) -> Iterator[Visit]:
        for step in self.block.steps:
            match step:
                case Segment():
                    yield self._visit(step, self.sizes)
                case ReadBack():
                    self._choose(symbol for node in step.nodes for symbol in node.binds)
                case Compute():
                    self._choose(step.nodes[-1].binds)
                case Check(constraint, verb) if not dims.holds(constraint.condition, self.sizes):
                    raise InputError(constraint.explain_failure(self.sizes, verb))
                case Release():
                    inner = set(step.values).difference(self.block.captured)
                    self.held = {x: None for x in self.held if x not in inner}
                case Hold(node) | Join(node) | Branch(node) | Loop(node):
                    self._choose(node.binds)
            match step:
                case Exchange(node):
                    held = (*self.held, *node.outputs, *node.attributes["staged"])
                    yield Visit(_NOTHING, (), dict(self.sizes), held, exchange=node)
                case Join():
                    yield from self._joins(step)
                case Branch():
                    yield from self._sides(step)
                case Loop():
                    yield from self._last_turn(step)
            for value in writes_of(step):
                if isinstance(step, Compute | Hold) and not value.rank:
                    self.layouts[value] = Argument(value.dtype, (), (), by_value=True)
                else:
                    self.held[value] = None

    def _visit(self, segment: Segment, sizes: Mapping[Symbol, int]) -> Visit:
        arguments = [
            self.layouts.get(x)
            or Argument.contiguous(x.dtype, tuple(dims.evaluate(d, sizes) for d in x.shape))
            for x in segment.reads
        ]
        arguments += (
            Argument(INT64, (), (), by_value=True, integer=sizes[x], weak=True) for x in segment.sizes
        )
        return Visit(segment.graph, arguments, dict(sizes), tuple(self.held), self.turns)

    def _choose(self, symbols: Iterable[Symbol]) -> None:
        """The first of a few likely values that the conditions allow."""
        graph = self.block.graph
        bounds = {size.symbol: (size.high, size.low) for size in graph.data_sizes}
        for symbol in symbols:
            self.sizes.pop(symbol, None)
            high, low = bounds.get(symbol, (None, None))
            if high is not None and any(x.is_Integer and x >= NO_REAL_BOUND for x in high.atoms()):
                high = None
            likely = (
                graph.facts.simplify(symbol),
                high,
                dims.as_dim(_TYPICAL_SIZE),
                low,
                dims.ONE,
                dims.ZERO,
            )
            known = (x for x in likely if x is not None and dims.symbols_of(x) <= self.sizes.keys())
            options = [dims.evaluate(x, self.sizes) for x in known]
            allowed = (x for x in options if self._allows(conditions_of(graph), {**self.sizes, symbol: x}))
            self.sizes[symbol] = self.given.get(symbol.name, next(allowed, options[0]))

    @staticmethod
    def _allows(conditions: Iterable[Condition], sizes: Mapping[Symbol, int]) -> bool:
        return all(dims.holds(x, sizes) for x in conditions if dims.symbols_of(x) <= sizes.keys())

    def _inside(self, block: Block, sizes: Mapping[Symbol, int]) -> "_Walk":
        return replace(self, block=block, sizes={**self.sizes, **sizes}, held=dict(self.held))

    def _sides(self, step: Branch) -> Iterator[Visit]:
        taken = step.node.attributes["condition"]
        free = sorted((x for x in data_sizes_in([taken]) if x.name not in self.given), key=str)[:2]
        choices = [dict(zip(free, xs, strict=True)) for xs in product(*((self.sizes[x], 0, 1) for x in free))]
        for side, premise in ((step.then, taken), (step.otherwise, dims.negate(taken))):
            conditions = [premise, *(conditions_of(side.graph) if free else ())]
            for choice in [x for x in choices if self._allows(conditions, {**self.sizes, **x})][:1]:
                yield from self._inside(side, choice).visits()

    def _last_turn(self, step: Loop) -> Iterator[Visit]:
        attributes = step.node.attributes
        if dims.holds(attributes["enters"], self.sizes):
            count = max(dims.evaluate(attributes["count"], self.sizes), 1)
            body = self._inside(step.body, {attributes["turn"]: count - 1})
            body._choose(sorted(turn_sizes(step.node) - {attributes["turn"]}, key=str))
            body.held.update(dict.fromkeys(step.body.inputs))
            body.turns *= count
            yield from body.visits()

    def _joins(self, step: Join) -> Iterator[Visit]:
        """Each segment once, with parts that make up the whole result, or as much of it as they can."""
        shape = [dims.evaluate(dim, self.sizes) for dim in step.node.output.shape]
        axis = step.node.attributes["along"]
        for count, segment in (*step.stacking.items(), *step.joining.items()):
            if count <= shape[axis]:
                own = [shape[axis] // count] * (segment.reads[0].rank == len(shape))
                part = Argument.contiguous(step.node.output.dtype, (*shape[:axis], *own, *shape[axis + 1 :]))
                yield self._visit(segment, {**self.sizes, **bind(segment.graph, [part] * count)})
