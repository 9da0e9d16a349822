"""A pattern, traced: once on stand-ins to look for it, and again on the types of what was found."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...shapes import dims
from ...shapes.builder import GraphBuilder
from ...shapes.custom.use import own_attributes
from ...shapes.dims import Facts
from ...shapes.dtypes import BOOL, COMPLEX64, FLOAT32, INT64, DType
from ...shapes.errors import TraceError, UnsupportedError
from ...shapes.from_numpy import Tensor
from ...shapes.from_numpy.tracing import adopt, tracing_in
from ...shapes.graph import Graph, Node, Value
from ...shapes.tensor import TensorType
from ..simplify import prune
from .spellings import Spellings
from .values import Values

Operand = TensorType | float


def traced(function: Callable[..., Any], builder: GraphBuilder, arguments: Sequence[Any]) -> Graph:
    """The nodes of a pattern or a replacement."""
    with tracing_in(builder):
        returned = function(*arguments)
    results = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not results or any(result is None for result in results):
        raise TraceError(f"it must return an array or a tuple of arrays, got {returned!r}")
    graph = prune(builder.finish([adopt(builder, result) for result in results]))
    if graph.data_sizes or any(node.subgraphs for node in graph.nodes):
        raise UnsupportedError("it must have no cond, no while_loop, and no size that depends on data")
    return graph


class Pattern(Spellings):
    """`variables` has the position of the parameter that each of its inputs stands for."""

    def __init__(self, function: Callable[..., Any], operands: Sequence[Operand], facts: Facts) -> None:
        super().__init__(Values({}), facts)
        builder = GraphBuilder(facts=facts)
        arguments = [
            Tensor(builder, builder.input("", x), writable=False) if isinstance(x, TensorType) else x
            for x in operands
        ]
        self.variables = {x.value: k for k, x in enumerate(arguments) if isinstance(x, Tensor)}
        self.graph = traced(function, builder, arguments)
        for node in self.graph.nodes:
            self.add(node)

    def _unchanged(self, value: Value) -> Value | None:
        """A pattern that has ``x * 1`` means it. But a model does not mark the gradients of custom ops."""
        if (node := self.maker(value)) is None or node.op != "custom_gradient":
            return None
        result: int = node.attributes["result"]
        return node.inputs[result - len(node.attributes["types"])]


class Sketch(Pattern):
    """A pattern on stand-ins. A parameter that must be a Python number is known by its unlikely value."""

    def __init__(self, function: Callable[..., Any], operands: Sequence[Operand]) -> None:
        self.operands = operands
        self.numbers = {x: k for k, x in enumerate(operands) if isinstance(x, float)}
        super().__init__(function, operands, Facts())
        results = self.graph.outputs  # A conversion computes nothing, but only at one type of stand-in.
        if len(set(results).difference(self.variables)) < len(results):
            raise TraceError("it must compute each of its results, and return each once")

    def add(self, node: Node) -> None:
        array = node.attributes["value"] if node.op == "constant" else np.empty(0)
        if array.size == 1 and array.item() in self.numbers:
            self.variables[node.output] = self.numbers[array.item()]
        else:
            super().add(node)

    def parameters_of(self, output: Value) -> set[int]:
        """Those that `output` is computed from."""
        needed, found = {output}, set()
        for node in reversed(self.graph.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
                found |= {self.number_in(x) for x in own_attributes(node).values()}
        return {k for k in found | set(map(self.variables.get, needed)) if k is not None}

    def number_in(self, attribute: Any) -> int | None:
        """The parameter that an attribute stands for."""
        return self.numbers.get(attribute) if isinstance(attribute, float) else None


class _StandIn(NamedTuple):
    rank: int = 2
    dtype: DType = FLOAT32
    is_fixed: bool = True
    is_number: bool = False

    def operand(self, position: int) -> Operand:
        if self.is_number:
            return (40503 + position) / 2**17
        sizes = (64 if self.is_fixed else dims.symbol(f"size[{position}][{k}]") for k in range(self.rank))
        return TensorType(self.dtype, tuple(map(dims.as_dim, sizes)))


_CHANGES: list[dict[str, Any]] = [
    *({"rank": rank} for rank in (3, 4, 1, 0, 5, 6)),
    *({"dtype": dtype} for dtype in (INT64, BOOL, COMPLEX64)),
    {"is_fixed": False},
    {"is_number": True},
]


def sketch(function: Callable[..., Any], count: int) -> Sketch:
    """A pattern does not say which ranks and types it takes, so they change while that gets it further."""
    tries = iter([(_StandIn(),) * count])
    furthest: Exception | None = None
    while stand_ins := next(tries, None):
        try:
            return Sketch(function, [x.operand(k) for k, x in enumerate(stand_ins)])
        except Exception as error:
            if furthest is None or _progress(error) > _progress(furthest):
                furthest, tries = error, _neighbours(stand_ins)
    raise TraceError(f"its pattern cannot be traced: {furthest}") from furthest


def _neighbours(stand_ins: tuple[_StandIn, ...]) -> Iterator[tuple[_StandIn, ...]]:
    every = range(len(stand_ins))
    for change in _CHANGES:
        for changed in *([k] for k in every), *[every] * ("is_number" not in change):
            yield tuple(x._replace(**change) if k in changed else x for k, x in enumerate(stand_ins))


def _progress(error: Exception) -> list[int]:
    """Where in the user's functions it was raised. After their end comes last."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    ours = ("dimfuse", "numpy", "contextlib")
    return [x.f_lasti for x, package in zip(frames, packages, strict=True) if package not in ours] or [2**31]
