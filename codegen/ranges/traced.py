"""Integers that stand for all the calls on one path through a scheduler."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol

from ...lowering.ir import Term
from ...lowering.kernel import Kernel
from ...lowering.schedules.symbolic import Symbolic
from .expressions import Expression, Number, apply, folded, negation


class Oracle(Protocol):
    def decide(self, condition: Number) -> bool: ...

    def value(self, number: Number) -> int: ...


def _operators(rule: Callable[[Number, Number], Number], kind: type | None = int) -> tuple[Any, Any]:
    """A method and its reflection. With no `kind`, the result is a truth if both operands are."""

    def method(self: "Traced", other: Any, reflected: bool = False) -> Any:
        if not isinstance(other, int | Traced):
            return NotImplemented
        operands = self.expression, number_of(other)
        result = rule(*reversed(operands)) if reflected else rule(*operands)
        return traced(result, self.oracle, kind or _kind_of(self, other))

    return method, lambda self, other: method(self, other, reflected=True)


class Traced(Symbolic):
    """Arithmetic is recorded. Whatever needs a truth or a plain integer asks `oracle`, and so is a branch.

    `kind` is `bool` or `int`, as Python would have it: True equals 1, but a kernel's text tells them apart.
    """

    __slots__ = ("expression", "kind", "oracle")

    def __init__(self, expression: Expression, oracle: Oracle, kind: type) -> None:
        self.expression, self.oracle, self.kind = expression, oracle, kind

    __add__, __radd__ = _operators(lambda a, b: apply("add", a, b))
    __sub__, __rsub__ = _operators(lambda a, b: apply("sub", a, b))
    __mul__, __rmul__ = _operators(lambda a, b: apply("mul", a, b))
    __floordiv__, __rfloordiv__ = _operators(lambda a, b: apply("floor_div", a, b))
    __mod__, __rmod__ = _operators(lambda a, b: apply("mod", a, b))
    __lshift__, __rlshift__ = _operators(lambda a, b: apply("mul", a, apply("two_to_the", b)))
    __rshift__, __rrshift__ = _operators(lambda a, b: apply("floor_div", a, apply("two_to_the", b)))
    __and__, __rand__ = _operators(lambda a, b: apply("bit_and", a, b), kind=None)
    __or__, __ror__ = _operators(lambda a, b: apply("bit_or", a, b), kind=None)
    __lt__, __gt__ = _operators(lambda a, b: apply("less", a, b), bool)
    __ge__, __le__ = _operators(lambda a, b: negation(apply("less", a, b)), bool)
    __eq__: Any = _operators(lambda a, b: apply("equal", a, b), bool)[0]
    __ne__: Any = _operators(lambda a, b: negation(apply("equal", a, b)), bool)[0]

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self.extremum(max, (self + 0, -self))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> Any:
        return traced(apply("bit_length", self.expression), self.oracle)

    def extremum(self, pick: Callable[..., Any], values: tuple[int, ...]) -> Any:
        numbers = dict.fromkeys(map(number_of, values))
        return traced(folded(pick.__name__, numbers), self.oracle, _kind_of(*values))

    def __bool__(self) -> bool:
        return not self.oracle.decide(negation(self.expression))

    def __index__(self) -> int:
        return self.oracle.value(self.expression)

    def __hash__(self) -> int:
        return hash(self.__index__())


def traced(number: Number, oracle: Oracle, kind: type = int) -> Any:
    """What a scheduler takes for an `int`."""
    return kind(number) if isinstance(number, int) else Traced(number, oracle, kind)


def number_of(value: int | Traced) -> Number:
    return value.expression if isinstance(value, Traced) else int(value)


def settled(value: Any) -> Any:
    """A schedule, with a plain integer or truth in place of each traced one."""
    if isinstance(value, Traced):
        return value.kind(value)
    if isinstance(value, tuple | frozenset):
        return getattr(value, "_make", type(value))(map(settled, value))
    if is_dataclass(value) and not isinstance(value, type | Kernel | Term):  # Those have no sizes.
        names = [field.name for field in fields(value) if field.init]
        return replace(value, **{name: settled(getattr(value, name)) for name in names})
    return value


def _kind_of(*values: object) -> type:
    kinds = {value.kind if isinstance(value, Traced) else type(value) for value in values}
    return bool if kinds == {bool} else int
