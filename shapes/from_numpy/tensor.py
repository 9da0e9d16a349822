"""The stand-in for an array: what NumPy would compute, it adds to a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..builder import GraphBuilder
from ..context import ShapeContext
from ..dtypes import DType
from ..errors import TraceError, UnsupportedError
from ..graph import Value
from .recording import record, user_location
from .scalars import Size, Traced, plain_dims, size_of

Operator = Callable[["Tensor", Any], "Tensor"]


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        result: Tensor = record(self.builder, function, self, *args, **kwargs)
        return result

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[Operator, Operator, Operator]:
    """An operator, its reflection, and its in-place form."""

    def forward(self: Tensor, other: Any) -> Any:
        # By NumPy's protocol, such an operand wants its own reflected operator to be called.
        declines = getattr(type(other), "__array_ufunc__", ...) is None
        return NotImplemented if declines else record(self.builder, ufunc, self, other)

    def reflected(self: Tensor, other: Any) -> Tensor:
        result: Tensor = record(self.builder, ufunc, other, self)
        return result

    def in_place(self: Tensor, other: Any) -> Tensor:
        return _method(ufunc)(self, other, out=(self,))

    return forward, reflected, in_place


class _UnsupportedAttributeError(UnsupportedError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` answers."""


@dataclass(slots=True)
class _Memory:
    """What NumPy would share between an array and its views."""

    scope: ShapeContext  # The branch or the loop body that made it.
    writable: bool = True
    writes: int = 0


class Tensor(Traced):
    """A value of a graph, with the operators and methods of an array.

    A graph has no memory, so an in-place update only points the tensor at a new value. That is exact unless
    another view could see the update; such a view is stale from then on, and to use it is an error.
    """

    def __init__(self, builder: GraphBuilder, value: Value, *, writable: bool = True) -> None:
        self.builder = builder
        self._value = value
        self._memory = _Memory(builder.context, writable)
        self._writes_seen = 0
        self._origin: tuple[Tensor, Any] | None = None

    @property
    def value(self) -> Value:
        if self._writes_seen != self._memory.writes:
            raise TraceError(
                f"this array ({user_location()}) shares memory with one that was since updated in place; "
                "write `x = x + y` for `x += y`, or take a copy"
            )
        return self._value

    def __pow__(self, exponent: Any) -> Tensor:
        # NumPy's operator turns this one into `square`, which takes bool to another type than `power` does.
        return _method(np.square)(self) if type(exponent) is int and exponent == 2 else self._power(exponent)

    def apply(self, op: str, /, *others: Tensor, **attributes: Any) -> Tensor:
        """Add the core op `op`, with this tensor as its first operand."""
        attributes = {name: plain_dims(attribute) for name, attribute in attributes.items()}
        operands = (tensor.value for tensor in (self, *others))
        return Tensor(self.builder, self.builder.add(op, *operands, **attributes))

    def alias(self, value: Value, key: Any = ...) -> Tensor:
        """Wrap a `value` that NumPy would make a view of this tensor: ``self[key]``, if there is a key."""
        view = Tensor(self.builder, value)
        view._memory, view._writes_seen = self._memory, self._writes_seen
        view._origin = None if key is ... else (self, key)
        return view

    def overwrite(self, new: Tensor) -> None:
        """Take on the values of `new`, which has the same type."""
        if not self._memory.writable:
            raise TraceError(
                f"a traced function cannot write to its argument ({user_location()}); "
                "write `x = x + y` for `x += y`, or take a copy"
            )
        if self._memory.scope is not self.builder.context:
            raise TraceError(
                "a function of cond or while_loop cannot write to an array from outside "
                f"({user_location()}); write `x = x + y` for `x += y`, or take a copy"
            )
        self._value = new.value
        if self._origin is None:
            self._memory.writes += 1
        else:
            base, key = self._origin
            base[key] = Tensor(self.builder, self._value)
        self._writes_seen = self._memory.writes

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return self._value.rank

    @property
    def shape(self) -> tuple[Size | int, ...]:
        return tuple(size_of(self.builder, dim) for dim in self._value.shape)

    @property
    def size(self) -> Size | int:
        return size_of(self.builder, self._value.type.size)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def reshape(self, *shape: Any) -> Tensor:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Tensor:
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Tensor:
        return self.ravel().copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self.overwrite(_method(np.sort)(self, *args, **kwargs))

    def __setitem__(self, key: Any, value: Any) -> None:
        record(self.builder, operator.setitem, self, key, value)

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))  # noqa: N815
    real = property(_method(np.real))
    imag = property(_method(np.imag))
    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argsort = _method(np.argsort)
    astype = _method(np.astype)
    clip = _method(np.clip)
    conj = conjugate = _method(np.conjugate)
    copy = _method(np.copy)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    prod = _method(np.prod)
    nonzero = _method(np.nonzero)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)

    __getitem__ = _method(operator.getitem)
    __neg__ = _method(np.negative)
    __pos__ = _method(np.positive)
    __abs__ = _method(np.absolute)
    __invert__ = _method(np.invert)
    __eq__ = _method(np.equal)  # type: ignore[assignment]
    __ne__ = _method(np.not_equal)  # type: ignore[assignment]
    __lt__ = _method(np.less)
    __le__ = _method(np.less_equal)
    __gt__ = _method(np.greater)
    __ge__ = _method(np.greater_equal)
    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    _power, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d array has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TraceError(
            f"a branch on the values of a traced array ({user_location()}) cannot be recorded; "
            "use np.where, dimfuse.cond or dimfuse.while_loop"
        )

    def _refuse_conversion(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            f"a traced array has no values yet, so it cannot become a NumPy array or a Python number "
            f"({user_location()}). To index a NumPy array by it, use dimfuse.ops.take"
        )

    __array__ = __int__ = __index__ = __float__ = __complex__ = item = tolist = _refuse_conversion

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise _UnsupportedAttributeError(f"dimfuse cannot trace ndarray.{name} ({user_location()})")

    def __repr__(self) -> str:
        return f"Tensor({self._value.type})"
