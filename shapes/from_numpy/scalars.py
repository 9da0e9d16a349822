"""Python numbers that change from call to call: sizes, float arguments, and what is computed from them.

They stay symbolic wherever they can. When Python needs the number itself, they give this call's, and the
trace is then valid for that number alone.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .. import dims
from ..builder import GraphBuilder
from ..dims import Condition, Dim
from ..dtypes import BOOL, COMPLEX128, FLOAT64, INT64, Array, DType
from ..graph import Value
from .recording import attributed_to, record, warn_user

Binary = Callable[[Any, Any], Any]


class Traced:
    """Anything whose NumPy calls are recorded instead of run."""

    builder: GraphBuilder

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return record(self.builder, function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return record(self.builder, ufunc, *inputs, **kwargs)
        return record(self.builder, getattr(np.ufunc, method), ufunc, *inputs, **kwargs)


def _operators(python: Binary, ufunc: np.ufunc, formula: Binary | None = None) -> tuple[Binary, Binary]:
    """An operator and its reflection. `formula` is the same operation on dims."""

    def combine(builder: GraphBuilder, a: Any, b: Any) -> Any:
        if not (_is_number(a) and _is_number(b)):
            return NotImplemented
        if not (is_weak(a) and is_weak(b)):
            return ufunc(a, b)
        # A Scalar counts as the Python type that it stands for.
        if isinstance(a, int) and isinstance(b, int) and python is not operator.truediv:
            if formula in (dims.floordiv, dims.mod):
                with attributed_to(builder, python.__name__):
                    builder.context.require(dims.ne(plain_dims(b), 0), "a size must not be divided by 0")
            if formula is not None:
                return size_of(builder, formula(plain_dims(a), plain_dims(b)))
            if python is not operator.pow or type(b) is not int:
                return python(concrete(a), concrete(b))
            if b >= 0:
                return size_of(builder, dims.mul(*[plain_dims(a)] * b))
        dtype = COMPLEX128 if isinstance(a, complex) or isinstance(b, complex) else FLOAT64
        return Scalar(
            builder,
            dtype,
            record=lambda: record(builder, ufunc, a, b, dtype=dtype).value,
            compute=lambda: python(concrete(a), concrete(b)),
        )

    return lambda self, x: combine(self.builder, self, x), lambda self, x: combine(self.builder, x, self)


def _comparison(python: Binary, ufunc: np.ufunc, relation: Callable[[Dim, Dim], Condition]) -> Binary:
    def compare(self: Scalar, other: Any) -> Any:
        if not _is_number(other):
            return NotImplemented
        if is_size(self) and is_size(other):
            builder, condition = self.builder, relation(plain_dims(self), plain_dims(other))
            if dims.depends_on_data(condition) and builder.context.facts.proves(condition) is None:
                return Verdict(builder, condition, lambda: record(builder, ufunc, self, other).value)
            with attributed_to(builder, "branch"):
                return builder.context.decide(condition)
        return python(concrete(self), concrete(other))

    return compare


def _needs_number(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.compute(), *map(concrete, args))


def _reflected(function: Binary) -> Binary:
    return lambda a, b: function(b, a)


class Scalar(Traced):
    """A Python number, or with `weak` false a NumPy scalar. `record` adds it to the graph when needed."""

    def __init__(
        self,
        builder: GraphBuilder,
        dtype: DType,
        *,
        record: Callable[[], Value],
        compute: Callable[[], Any],
        weak: bool = True,
    ) -> None:
        self.builder = builder
        self.dtype = dtype
        self.weak = weak
        self.compute = compute
        self._record = record
        self._value: Value | None = None

    @property
    def value(self) -> Value:
        # A node that was recorded inside a branch or a loop is gone once that ends.
        if self._value is None or self.builder.producer(self._value) is None:
            self._value = self._record()
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Make `isinstance` take the branch that it takes when the function is not traced."""
        if not self.weak:
            return self.dtype.type
        return {FLOAT64: float, COMPLEX128: complex}.get(self.dtype, int)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        result = Traced.__array_ufunc__(self, ufunc, method, *inputs, **kwargs)
        if method != "__call__" or kwargs or ufunc.nout != 1 or not all(map(_is_number, inputs)):
            return result
        return self._numpy_scalar(result, lambda: ufunc(*map(concrete, inputs)))

    def astype(self, dtype: Any) -> Scalar:
        result = record(self.builder, np.astype, self, dtype)
        return self._numpy_scalar(result, lambda: self.compute().astype(dtype))

    def _numpy_scalar(self, tensor: Any, compute: Callable[[], Any]) -> Scalar:
        return Scalar(self.builder, tensor.dtype, record=lambda: tensor.value, compute=compute, weak=False)

    __add__, __radd__ = _operators(operator.add, np.add, dims.add)
    __sub__, __rsub__ = _operators(operator.sub, np.subtract, dims.sub)
    __mul__, __rmul__ = _operators(operator.mul, np.multiply, dims.mul)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, np.floor_divide, dims.floordiv)
    __mod__, __rmod__ = _operators(operator.mod, np.remainder, dims.mod)
    __truediv__, __rtruediv__ = _operators(operator.truediv, np.divide)
    __pow__, __rpow__ = _operators(operator.pow, np.power)
    __eq__ = _comparison(operator.eq, np.equal, dims.eq)
    __ne__ = _comparison(operator.ne, np.not_equal, dims.ne)
    __lt__ = _comparison(operator.lt, np.less, dims.lt)
    __le__ = _comparison(operator.le, np.less_equal, dims.le)
    __gt__ = _comparison(operator.gt, np.greater, dims.gt)
    __ge__ = _comparison(operator.ge, np.greater_equal, dims.ge)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Scalar:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __bool__(self) -> bool:
        return bool(self != 0)

    __int__ = _needs_number(int)
    __index__ = _needs_number(operator.index)
    __float__ = _needs_number(float)
    __complex__ = _needs_number(complex)
    __hash__ = _needs_number(hash)
    __abs__ = _needs_number(abs)
    __round__ = _needs_number(round)
    __trunc__ = _needs_number(math.trunc)
    __format__ = _needs_number(format)
    __str__ = _needs_number(str)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.compute(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "value" or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self.compute(), name)

    def __repr__(self) -> str:
        return f"<traced {self.__class__.__name__}>"


class Size(Scalar):
    """A Python int that is a formula of the input sizes."""

    def __init__(self, builder: GraphBuilder, dim: Dim) -> None:
        def record() -> Value:
            return builder.add("from_dims", dims=(dim,), shape=(), dtype=INT64)

        super().__init__(builder, INT64, record=record, compute=self._specialise)
        self.dim = dim

    def _specialise(self) -> int:
        context = self.builder.context
        if context.example is None or dims.depends_on_data(self.dim):
            raise context.unsupported(f"the size {self!r} is needed as a number")
        number = dims.evaluate(self.dim, context.example)
        condition = dims.eq(self.dim, number)
        if not context.facts.proves(condition):
            warn_user(
                f"the size {self!r} is used as a plain int, so each new value of it traces and compiles the "
                "function again. Sizes stay symbolic in arithmetic, in array functions and in dimfuse.ops"
            )
            with attributed_to(self.builder, "int"):
                context.decide(condition)
        return number

    def __abs__(self) -> Size | int:
        return size_of(self.builder, dims.maximum(self.dim, dims.neg(self.dim)))

    __and__ = __rand__ = _needs_number(operator.and_)
    __or__ = __ror__ = _needs_number(operator.or_)
    __xor__ = __rxor__ = _needs_number(operator.xor)
    __lshift__, __rlshift__ = _needs_number(operator.lshift), _needs_number(_reflected(operator.lshift))
    __rshift__, __rrshift__ = _needs_number(operator.rshift), _needs_number(_reflected(operator.rshift))

    def __repr__(self) -> str:
        return dims.to_text(self.dim)


class Verdict(Scalar):
    """A comparison of sizes that depend on data. Python cannot branch on it, but `cond` can."""

    def __init__(self, builder: GraphBuilder, condition: Condition, record: Callable[[], Value]) -> None:
        super().__init__(builder, BOOL, record=record, compute=self._refuse, weak=False)
        self.condition = condition

    def _refuse(self) -> NoReturn:
        with attributed_to(self.builder, "branch"):
            raise self.builder.context.unsupported(
                f"the result depends on whether {dims.to_text(self.condition)}, which only the data can "
                "tell; traced code can use dimfuse.cond"
            )


def size_of(builder: GraphBuilder, dim: Dim) -> Size | int:
    return int(dim) if dim.is_Integer else Size(builder, dim)


def plain_dims(x: Any) -> Any:
    """`x` with each `Size` in it replaced by its dim."""
    if isinstance(x, tuple | list):
        return tuple(map(plain_dims, x))
    if isinstance(x, Size):
        return x.dim
    return concrete(x).item() if isinstance(x, np.integer) else concrete(x)


def concrete(x: Any) -> Any:
    """The number that `x` is in this call."""
    return x.compute() if isinstance(x, Scalar) else x


def is_size(x: object) -> bool:
    return isinstance(x, int | np.integer)


def is_weak(x: object) -> bool:
    """Whether `x` is a Python number, which takes on the element type of the array that it meets."""
    return isinstance(x, int | float | complex) and not isinstance(x, np.generic)


def _is_number(x: object) -> bool:
    return isinstance(x, int | float | complex | np.generic)
