"""What a translation is given: the node, and a short way to write core ops."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from .. import contents, dims, idioms
from ..builder import GraphBuilder
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import FLOAT32, HALVES, INTEGERS, Array, DType, widened
from ..errors import UnsupportedError
from ..graph import Value
from ..registry import op_named
from .tensors import MissingDataError

Integers: TypeAlias = Value | Sequence[int]
"""An input in some opsets, and an attribute in others."""


@dataclass(frozen=True, slots=True)
class Call:
    builder: GraphBuilder
    op: str
    opset: int
    output_count: int
    model: Path | None  # Where external data is looked for.

    @property
    def ctx(self) -> ShapeContext:
        return self.builder.context

    def emit(self, op: str, /, *operands: Value | Dim | float, **attributes: Any) -> Value:
        """Add a core op. A number or a formula among the operands takes the type of the last tensor."""
        tensors = [x for x in operands if isinstance(x, Value)]
        values = [
            x if isinstance(x, Value) else idioms.scalar(self.builder, x, tensors[-1].dtype) for x in operands
        ]
        return self.builder.add(op, *values, **attributes)

    def cast(self, x: Value, dtype: DType) -> Value:
        return idioms.cast(self.builder, x, dtype)

    def widen(self, x: Value) -> Value:
        """Half precision as float32, for a formula of several steps. `narrow` ends it."""
        return self.cast(x, widened(x.dtype))

    def narrow(self, x: Value, dtype: DType) -> Value:
        if x.dtype == FLOAT32 and dtype in HALVES:
            return self.emit("narrow", x, dtype=dtype)
        return self.cast(x, dtype)

    def axis(self, axis: int, x: Value) -> int:
        return self.ctx.normalize_axis(axis, x.rank)

    def scalar(self, x: Value, what: str) -> Value:
        """A tensor of one element, without its axes."""
        self.ctx.require_equal(x.type.size, 1, what=f"the size of {what} and 1")
        return self.emit("reshape", x, shape=()) if x.rank else x

    def onto(self, op: str, x: Value, parameter: Value) -> Value:
        """An elementwise op in which `parameter` may broadcast, but `x` may not."""
        if parameter.rank > x.rank:
            raise self.ctx.error(f"{parameter.type} has more axes than {x.type}")
        for axis, dim in enumerate(parameter.shape, start=x.rank - parameter.rank):
            self.ctx.require_broadcast(dim, x.shape[axis], axis)
        return self.emit(op, x, parameter)

    def sizes(self, given: Integers, what: str) -> list[Dim]:
        """The elements of an integer tensor, as formulas."""
        if not isinstance(given, Value):
            return list(map(dims.as_dim, given))
        if given.dtype not in INTEGERS or given.rank > 1:
            raise self.ctx.error(f"{what} must be a vector of integers, got {given.type}")
        if given.type.contents is not None:
            return list(map(self.ctx.simplify, given.type.contents.flat))
        return list(map(dims.as_dim, self.constant(given, what).ravel().tolist()))

    def integers(self, given: Integers, what: str) -> list[int]:
        """The elements of an integer tensor that is the same at every size."""
        elements = self.sizes(given, what)
        if not all(element.is_Integer for element in elements):
            raise self.ctx.unsupported(f"{what} must not depend on the input sizes")
        return list(map(int, elements))

    def constant(self, x: Value, what: str) -> Array:
        """The elements of a tensor that no input affects."""
        if (known := contents.to_array(x.type)) is not None:
            return known
        producer = self.builder.producer(x)
        if producer is None or producer.op not in ("constant", "weight"):
            raise self.ctx.unsupported(f"the elements of {what} are not known before the model runs")
        try:
            return op_named(producer.op).evaluate(**producer.attributes)
        except MissingDataError as error:
            raise UnsupportedError(f"{self.ctx.source} needs {what}, but {error}") from None
