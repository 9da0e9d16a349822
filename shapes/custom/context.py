"""What a user's shape rule is given. It is the small part of `ShapeContext` that we promise to keep."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy
from numpy.typing import DTypeLike

from .. import dims
from ..builder import GraphBuilder
from ..dims import Dim, DimLike
from ..dims.conditions import as_condition
from ..dtypes import DType
from ..errors import ShapeError
from ..graph import DataSize, Value
from ..tensor import Shape, TensorType

_ON_EQUALITY = (
    "\n  (On sizes, == and != compare the formulas themselves. Use ctx.require_equal, or sympy.Eq.)"
)


class RuleContext:
    """Where a shape rule states what its op needs. A *condition* is such as ``n <= 512``, or `sympy.Eq`."""

    def __init__(self, builder: GraphBuilder, operands: Sequence[tuple[TensorType, Value]]) -> None:
        self._builder, self._context, self._operands = builder, builder.context, operands
        self._data_sizes: dict[Dim, DataSize] = {}

    def error(self, message: str) -> ShapeError:
        """The error to raise for inputs that are wrong at every size. It names the node."""
        return self._context.error(message)

    def require(self, condition: Any, reason: str) -> None:
        """The op runs only where `condition` holds. What cannot be proved now is checked at each call."""
        if condition is False and any(dims.symbols_of(x.size) for x, _ in self._operands):
            raise self.error(reason + _ON_EQUALITY)
        self._context.require(_condition(condition), reason)

    def require_equal(self, a: DimLike, b: DimLike, *, what: str = "two sizes") -> None:
        self._context.require_equal(as_size(a), as_size(b), what=what)

    def require_multiple(self, size: DimLike, of: DimLike, *, what: str = "a size") -> Dim:
        """It returns ``size // of``."""
        size, of = as_size(size), as_size(of)
        divides = dims.all_of(dims.ge(of, 1), dims.eq(dims.mod(size, of), 0))
        self._context.require(divides, f"{what} must be a multiple of {dims.to_text(of)}", size)
        return self._context.simplify(dims.floordiv(size, of))

    def require_rank(self, x: TensorType, rank: int, *, what: str = "an input") -> Shape:
        """It returns the shape."""
        if x.rank != rank:
            raise self.error(f"{what} must have rank {rank}, got {x}")
        return x.shape

    def common_dtype(self, *inputs: TensorType, among: Iterable[DTypeLike] | None = None) -> DType:
        """The element type that `inputs` must share."""
        if among is None:
            return self._context.common_dtype(*inputs)
        return self._context.common_dtype(*inputs, among=[np.dtype(dtype) for dtype in among])

    def normalize_axis(self, axis: int, rank: int) -> int:
        """`axis` in ``range(rank)``. A negative one counts from the end."""
        return self._context.normalize_axis(axis, rank)

    def broadcast(self, *shapes: Sequence[DimLike]) -> Shape:
        """The shape that `shapes` must broadcast to, as in NumPy."""
        return self._context.broadcast(*(tuple(map(as_size, shape)) for shape in shapes))

    def proves(self, condition: Any) -> bool:
        """Whether `condition` is known to hold. False only means that it is not known."""
        return self._context.proves(_condition(condition))

    def select(self, condition: Any, a: DimLike, b: DimLike) -> Dim:
        """The size ``a if condition else b``."""
        return self._context.select(_condition(condition), as_size(a), as_size(b))

    def mod(self, a: DimLike, b: DimLike) -> Dim:
        """``a % b``. SymPy's own operator is wrong for some nested remainders."""
        return dims.mod(as_size(a), as_size(b))

    def elements(self, x: TensorType) -> Shape:
        """The elements of an input that is a few integers, such as a shape, as sizes in row-major order."""
        value = next((value for given, value in self._operands if given is x), None)
        found = None if value is None or value.dtype.kind not in "iu" else self._builder.elements(value)
        if found is None:
            raise self._context.unsupported(f"{x} is no input of a few integers, so its elements are unknown")
        return tuple(map(self._context.simplify, found.flat))

    def data_size(self, name: str, *, low: DimLike = 0, high: DimLike | None = None) -> Dim:
        """A new size that only running the op tells, from `low` to `high` inclusive."""
        before = self._context.symbols_made
        size = self._context.data_size(name, low=low, high=high)
        if self._context.symbols_made > before:
            self._data_sizes[size] = self._context.data_sizes[-1]
        return size


def data_sizes_of(ctx: RuleContext) -> Mapping[Dim, DataSize]:
    """Those that the rule has made."""
    return ctx._data_sizes


def as_size(given: DimLike) -> Dim:
    return dims.as_dim(_trusted(given))


def _condition(given: Any) -> dims.Condition:
    return as_condition(bool(given) if isinstance(given, np.bool_) else _trusted(given))


def _trusted(formula: Any) -> Any:
    """SymPy turns ``2*(n % 6) % 6`` into ``2*(n % 6)``, so no multiple of its remainder can be believed."""
    for product in formula.atoms(sympy.Mul) if isinstance(formula, sympy.Basic) else ():
        factor, rest = product.as_coeff_mul(rational=True)
        if abs(factor.p) > 1 and any(isinstance(x, sympy.Mod) for x in rest):
            raise TypeError(f"SymPy may have simplified a % wrongly to {product}; use ctx.mod")
    return formula
