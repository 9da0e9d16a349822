"""One use of a core op at fixed sizes, as a device is asked about it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..shapes.builder import GraphBuilder
from ..shapes.dims import as_dim
from ..shapes.dtypes import DType
from ..shapes.graph import Graph
from ..shapes.tensor import TensorType

Kernel: TypeAlias = Callable[[int, Sequence[int], Any], None]
"""``kernel(output, inputs, stream)`` queues an operation on these addresses. It returns nothing."""


@dataclass(frozen=True, slots=True)
class Operand:
    """The type of a dense, row-major array."""

    dtype: DType
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """No operand is empty, and attributes have integers for dims. It can be the key of a cache."""

    name: str
    inputs: tuple[Operand, ...]
    output: Operand
    attributes: Mapping[str, Any] = field(hash=False)

    def __str__(self) -> str:
        attributes = ", ".join(f"{name}={value}" for name, value in self.attributes.items())
        parts = filter(None, (", ".join(map(str, self.inputs)), attributes))
        return f"{self.name}({'; '.join(parts)})"


def graph_of(op: str, operands: Sequence[Operand], attributes: Mapping[str, Any]) -> Graph:
    """The graph of one node. Raises `ShapeError` or `UnsupportedError` if the op does not take these."""
    builder, given = GraphBuilder(), dict(attributes)
    for name in ("offsets", "kernel"):  # Dims that the builder leaves as they are.
        if name in given:
            given[name] = tuple(map(as_dim, given[name]))
    types = (TensorType(x.dtype, tuple(map(as_dim, x.shape))) for x in operands)
    inputs = [builder.input(f"x{k}", type) for k, type in enumerate(types)]
    return builder.finish([builder.add(op, *inputs, **given)])
