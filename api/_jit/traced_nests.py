"""Nested arrays and numbers as values of the graph that is being traced, and back."""

from collections.abc import Iterable
from typing import Any

from dimfuse._jit.nesting import Skeleton, flatten
from dimfuse.runtime.arrays import is_array
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.from_numpy import Tensor, Traced
from dimfuse.shapes.from_numpy.tracing import adopt
from dimfuse.shapes.graph import Value


def is_value(x: object) -> bool:
    return isinstance(x, Traced | int | float | complex) or is_array(x)


def flattened(builder: GraphBuilder, nest: Any) -> tuple[Skeleton, list[Value]]:
    leaves: list[Any] = []
    return flatten(nest, is_value, leaves), [adopt(builder, x) for x in leaves]


def filled(
    builder: GraphBuilder, skeleton: Skeleton, values: Iterable[Value], *, writable: bool = True
) -> Any:
    return skeleton.fill(Tensor(builder, x, writable=writable) for x in values)
