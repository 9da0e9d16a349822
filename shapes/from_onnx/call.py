"""What a translation is given: the node, and a short way to write core ops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .. import contents, dims, idioms
from ..builder import GraphBuilder
from ..context import ShapeContext
from ..dims import Dim, DimLike
from ..dtypes import BOOL, COMPUTABLE, FLOAT32, HALVES, INTEGERS, Array, DType, widened
from ..errors import UnsupportedError
from ..graph import Value
from ..registry import op_named
from ..tensor import Shape
from .tensors import MissingDataError, dtype_of

Integers: TypeAlias = Value | Sequence[int]
"""An input in some opsets, and an attribute in others."""

_PREDICATES = frozenset({"eq", "isnan", "isinf"})  # Those that ONNX allows on types beyond `COMPUTABLE`.


@dataclass(frozen=True, slots=True)
class Call:
    builder: GraphBuilder
    op: str
    opset: int
    output_count: int
    model: Path | None  # Where external data is looked for.
    inputs: tuple[Value, ...] = ()  # Those that are given. `Rule.apply` fills them in.
    shapes_only: bool = False  # Nothing will run, so a rule with a long core form may give `opaque` instead.

    @property
    def ctx(self) -> ShapeContext:
        return self.builder.context

    def emit(self, op: str, /, *operands: Value | Dim | float, **attributes: Any) -> Value:
        """Add a core op. A number or a formula among the operands takes the type of the last tensor.

        An elementwise op on a type that we cannot compute in gives an opaque result.
        """
        tensors = [x for x in operands if isinstance(x, Value)]
        values = [
            x if isinstance(x, Value) else idioms.scalar(self.builder, x, tensors[-1].dtype) for x in operands
        ]
        if op_named(op).elementwise:
            dtype = attributes.get("dtype", values[-1].dtype)
            if dtype not in COMPUTABLE or values[-1].dtype not in COMPUTABLE:
                shape = self.ctx.broadcast(*(x.shape for x in values))
                return self.opaque(BOOL if op in _PREDICATES else dtype, shape)
        return self.builder.add(op, *values, **attributes)

    def opaque(self, dtype: DType, shape: Sequence[DimLike]) -> Value:
        """A result of a shape-only rule: `infer` reports its type, and `compile` refuses to compute it."""
        return self.builder.add("opaque", *self.inputs, dtype=dtype, shape=shape)

    def like(self, x: Value) -> Value:
        """An opaque result of the type and shape of `x`."""
        return self.opaque(x.dtype, x.shape)

    def dtype(self, element_type: int) -> DType:
        """The type that an attribute names."""
        return dtype_of(element_type, str(self.ctx.source))

    def require_rank(self, x: Value, what: str, least: int, most: float | None = None) -> Shape:
        """The shape of `x`, whose rank must be `least`, or from there up to `most`."""
        if not least <= x.rank <= (least if most is None else most):
            span = "" if most is None else " or more" if most == math.inf else f" to {most}"
            raise self.ctx.error(f"{what} must have rank {least}{span}, got {x.type}")
        return x.shape

    def require_shape(self, x: Value | None, what: str, shape: Sequence[DimLike | None]) -> None:
        """`x`, if it is given, must have `shape`. None stands for any size."""
        if x is not None:
            for axis, (got, want) in enumerate(
                zip(self.require_rank(x, what, len(shape)), shape, strict=True)
            ):
                if want is not None:
                    self.ctx.require_equal(want, got, what=f"the size expected and axis {axis} of {what}")

    def require_filled(self, *sizes: DimLike, what: str, unless_empty: Sequence[Dim] = ()) -> None:
        """Each of `sizes` must be positive, unless the shape `unless_empty` has no elements."""
        for size in sizes:
            if not self.ctx.proves(filled := dims.ge(size, 1)):
                excuses = (dims.eq(dim, 0) for dim in unless_empty)
                self.ctx.require(self.ctx.either(filled, *excuses), f"{what} must not be empty")

    def divided(self, dim: DimLike, divisor: DimLike, what: str) -> Dim:
        """``dim / divisor``, which must be whole."""
        self.ctx.require(
            dims.ge(divisor, 1), f"{what} cannot be divided by {dims.to_text(dims.as_dim(divisor))}"
        )
        reason = f"{what} must be a multiple of {dims.to_text(dims.as_dim(divisor))}"
        self.ctx.require(dims.eq(dims.mod(dim, divisor), 0), reason)
        return self.ctx.simplify(dims.floordiv(dim, divisor))

    def choice(self, given: str, what: str, *allowed: str) -> str:
        if given not in allowed:
            raise self.ctx.error(f"{what} must be one of {', '.join(allowed)}, got {given!r}")
        return given

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.emit("cast", x, dtype=dtype)

    def widen(self, x: Value) -> Value:
        """Half precision as float32, for a formula of several steps. `narrow` ends it."""
        return self.cast(x, widened(x.dtype))

    def narrow(self, x: Value, dtype: DType) -> Value:
        if x.dtype == FLOAT32 and dtype in HALVES:
            return self.emit("narrow", x, dtype=dtype)
        return self.cast(x, dtype)

    def axis(self, axis: int, x: Value) -> int:
        return self.ctx.normalize_axis(axis, x.rank)

    def axes(self, given: Integers, x: Value) -> list[int]:
        """Distinct axes of `x`."""
        listed = self.integers(given, "the axes")
        axes = [self.axis(axis, x) for axis in listed]
        if len(set(axes)) < len(axes):
            raise self.ctx.error(f"an axis is repeated in {listed}")
        return axes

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
        """The elements of an integer tensor, as formulas. Those that depend on data get symbols."""
        if not isinstance(given, Value):
            return list(map(dims.as_dim, given))
        if given.dtype not in INTEGERS or given.rank > 1:
            raise self.ctx.error(f"{what} must be a vector of integers, got {given.type}")
        if (elements := self.builder.elements(given)) is not None:
            return list(map(self.ctx.simplify, elements.flat))
        return list(map(dims.as_dim, self.constant(given, what).ravel().tolist()))

    def size(self, x: Value, what: str) -> Dim:
        """The one element of an integer tensor, as a formula."""
        self.ctx.require_equal(x.type.size, 1, what=f"the size of {what} and 1")
        return self.sizes(x if x.rank <= 1 and x.type.size == 1 else self.scalar(x, what), what)[0]

    def is_fixed(self, given: Integers | None) -> bool:
        """Whether `integers` can give the elements: they depend neither on sizes nor on data."""
        if not isinstance(given, Value) or given.type.size == 0:
            return True
        if given.type.contents is None:
            return (producer := self.builder.producer(given)) is not None and producer.op in (
                "constant",
                "weight",
            )
        return all(self.ctx.simplify(element).is_Integer for element in given.type.contents.flat)

    def integers(self, given: Integers, what: str) -> list[int]:
        """The elements of an integer tensor that is the same at every size."""
        if isinstance(given, Value) and given.type.size == 0:
            return []
        if isinstance(given, Value) and given.type.contents is None and given.dtype in INTEGERS:
            return list(map(int, self.constant(given, what).flat))
        elements = self.sizes(given, what)
        if not all(element.is_Integer for element in elements):
            raise self.ctx.unsupported(f"{what} must not depend on the input sizes")
        return list(map(int, elements))

    def known(self, x: Value) -> Array | None:
        """The elements of a constant that inference has read."""
        producer = None if x.dtype not in INTEGERS | {BOOL} else self.builder.producer(x)
        if producer is not None and producer.op == "constant":
            return np.asarray(producer.attributes["value"])
        return contents.to_array(x.type)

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
