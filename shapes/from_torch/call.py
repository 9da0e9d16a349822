"""The table of translations, and what each is given besides the op's own arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..builder import GraphBuilder
from ..dtypes import BOOL, FLOAT32, HALVES, DType, widened
from ..from_numpy import Tensor, Traced
from ..from_numpy.promotion import lift
from ..tensor import TensorType

F = TypeVar("F", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}


def translates(overloads: str) -> Callable[[F], F]:
    """Register ``function(call, *the op's arguments)`` for a list such as ``"relu add.Tensor prims::rev"``.

    Tensors arrive as `Tensor` and symbolic integers as `Size`. Options that the result's type already shows
    (dtype, device, memory format) are left out, and the result is cast to that type afterwards.
    """

    def register(function: F) -> F:
        for overload in overloads.split():
            TRANSLATIONS[overload if "::" in overload else f"aten::{overload}"] = function
        return function

    return register


@dataclass(frozen=True, slots=True)
class Call:
    """One use of an ATen op. torch has already worked out its results, promotion included."""

    builder: GraphBuilder
    results: tuple[TensorType, ...]
    saves_statistics: bool  # Whether any result but the first is read. If not, those may be None.

    @property
    def dtype(self) -> DType:
        return self.results[0].dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.results[0].shape

    def cast(self, x: Any, dtype: DType | None = None) -> Tensor:
        """A tensor or a number as a tensor of `dtype`, by default the result's. Integers wrap around."""
        dtype = self.dtype if dtype is None else dtype
        if isinstance(x, Traced):
            return lift(self.builder, x).astype(dtype, copy=False)
        with np.errstate(all="ignore"):
            return lift(self.builder, np.asarray(x).astype(dtype))

    def wide(self, x: Any) -> Tensor:
        """`x` in the type that the result accumulates in, for steps that half precision could not hold."""
        return self.cast(x, widened(self.dtype))

    def delivered(self, x: Any, dtype: DType) -> Tensor:
        """`x` as a result. A detour through float32 was ours, so kernels need not round at its end."""
        if isinstance(x, Tensor) and x.dtype == FLOAT32 and dtype in HALVES:
            return x.apply("narrow", dtype=dtype)
        return self.cast(x, dtype)

    def operands(self, *xs: Any) -> list[Tensor]:
        """The operands of arithmetic, in the type to compute in.

        That is the result's, since kernels hold halves in float32 anyway. But torch does not round a scalar
        to half precision first, so where that would change it, the op is written in float32 and its
        result narrowed. That costs a kernel nothing, and is right on the CPU device too.
        """
        wide = self.dtype in HALVES and not all(_loses_nothing(x, self.dtype) for x in xs)
        return [self.cast(x, FLOAT32 if wide else self.dtype) for x in xs]


def _loses_nothing(x: Any, dtype: DType) -> bool:
    if isinstance(x, Traced):
        return isinstance(x, Tensor) and (x.ndim > 0 or x.dtype in (dtype, BOOL))
    with np.errstate(all="ignore"):
        return bool(float(np.asarray(x).astype(dtype)) == x)


def is_literal(x: Any, number: float) -> bool:
    """Whether `x` is `number` in every call."""
    return not isinstance(x, Traced) and x == number


def axis_of(x: Tensor, dim: int) -> int:
    """torch's `dim` as an axis. A 0-d tensor accepts the dims of a vector."""
    return dim % max(x.ndim, 1)


def axes_of(x: Tensor, dim: Any) -> tuple[int, ...]:
    """The `dim` of a reduction as axes. Both None and the empty list mean all."""
    chosen = [dim] if isinstance(dim, int) else dim
    return tuple(sorted(k % x.ndim for k in chosen)) if chosen and x.ndim else tuple(range(x.ndim))
