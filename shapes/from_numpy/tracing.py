"""Running a function on stand-ins for its arguments, to obtain its graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sympy import Symbol

from .. import dims
from ..builder import GraphBuilder
from ..errors import TraceError
from ..graph import Graph, Value
from ..signature import Argument
from ..tensor import TensorType
from .promotion import builder_of, computable, lift
from .recording import user_location
from .scalars import Scalar
from .tensor import Tensor

_ACTIVE: ContextVar[GraphBuilder | None] = ContextVar("builder", default=None)


def active_builder() -> GraphBuilder | None:
    """The trace that the caller runs in. A function may close over traced values without being given any."""
    return _ACTIVE.get()


@contextmanager
def tracing_in(builder: GraphBuilder) -> Iterator[None]:
    token = _ACTIVE.set(builder)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def adopt(builder: GraphBuilder, x: Any) -> Value:
    """An array or a number, traced or not, as a value of the graph of `builder`."""
    if builder_of([x]) not in (None, builder):
        raise TraceError(f"a traced value ({user_location()}) was kept from another trace")
    return lift(builder, x).value


def trace(
    function: Callable[[list[Any]], Sequence[Any]],
    arguments: Sequence[Argument],
    names: Sequence[str],
    read_float: Callable[[int], float],
) -> Graph:
    """The graph of `function`, which maps a list of arrays and floats to a list of arrays.

    Each dim of each argument is a symbol of its own, so that the graph serves all sizes unless it has guards.
    `read_float` is asked for the argument at a position when the function needs the number itself.
    """
    shapes = [
        tuple(dims.symbol(f"{name}.shape[{axis}]") for axis in range(len(argument.shape)))
        for name, argument in zip(names, arguments, strict=True)
    ]
    example: dict[Symbol, int] = {}
    for shape, argument in zip(shapes, arguments, strict=True):
        example.update(zip(shape, argument.shape, strict=True))
    builder = GraphBuilder(example)
    builder.context.facts.declare(*example)

    def stand_in(position: int, value: Value) -> Tensor | Scalar:
        if arguments[position].weak:
            return Scalar(builder, value.dtype, record=lambda: value, compute=lambda: read_float(position))
        if arguments[position].sharding:  # It marks the graph as one for a mesh, whatever the placements.
            value = builder.add("reshard_like", value, value, if_free=True)
        return Tensor(builder, value, writable=False)

    inputs = [
        builder.input(name, TensorType(computable(argument.dtype), shape))
        for name, argument, shape in zip(names, arguments, shapes, strict=True)
    ]
    with tracing_in(builder):
        results = function([stand_in(position, value) for position, value in enumerate(inputs)])
    graph = builder.finish([adopt(builder, result) for result in results])
    if graph.has_flow:
        _refuse_escapes(graph)
    return graph


def _refuse_escapes(graph: Graph) -> None:
    known = {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}
    for reader, values in (*((x.source, x.inputs) for x in graph.nodes), ("a result", graph.outputs)):
        if not known.issuperset(values):
            raise TraceError(
                f"{reader} uses an array that was made inside cond or while_loop, and not returned"
            )
