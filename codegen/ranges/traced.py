"""Integers that stand for all the calls on one path through a scheduler."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from typing import Any, Protocol

from ...lowering.schedules.symbolic import Symbolic
from .expressions import Expression, Number, apply, negation


class Oracle(Protocol):
    def decide(self, condition: Number) -> bool: ...

    def value(self, number: Number) -> int: ...


def _operator(rule: Callable[[Number, Number], Number]) -> Callable[["Traced", Any], Any]:
    def method(self: "Traced", other: Any) -> Any:
        if not isinstance(other, int | Traced):
            return NotImplemented
        return traced(rule(self.expression, number_of(other)), self.oracle)

    return method


def _both_ways(rule: Callable[[Number, Number], Number]) -> tuple[Any, Any]:
    return _operator(rule), _operator(lambda a, b: rule(b, a))


class Traced(Symbolic):
    """Arithmetic is recorded. Whatever needs a truth or a plain integer asks `oracle`, and so is a branch."""

    __slots__ = ("expression", "oracle")

    def __init__(self, expression: Expression, oracle: Oracle) -> None:
        self.expression, self.oracle = expression, oracle

    __add__, __radd__ = _both_ways(lambda a, b: apply("add", a, b))
    __sub__, __rsub__ = _both_ways(lambda a, b: apply("sub", a, b))
    __mul__, __rmul__ = _both_ways(lambda a, b: apply("mul", a, b))
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: apply("floor_div", a, b))
    __mod__, __rmod__ = _both_ways(lambda a, b: apply("mod", a, b))
    __and__, __rand__ = _both_ways(lambda a, b: apply("bit_and", a, b))
    __or__, __ror__ = _both_ways(lambda a, b: apply("bit_or", a, b))
    __lshift__, __rlshift__ = _both_ways(lambda a, b: apply("mul", a, apply("two_to_the", b)))
    __rshift__, __rrshift__ = _both_ways(lambda a, b: apply("floor_div", a, apply("two_to_the", b)))
    __lt__, __gt__ = _both_ways(lambda a, b: apply("less", a, b))
    __ge__, __le__ = _both_ways(lambda a, b: negation(apply("less", a, b)))
    __eq__: Any = _operator(lambda a, b: apply("equal", a, b))
    __ne__: Any = _operator(lambda a, b: negation(apply("equal", a, b)))

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self.extremum(max, (traced(self.expression, self.oracle), -self))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> Any:
        return traced(apply("bit_length", self.expression), self.oracle)

    def extremum(self, pick: Callable[..., Any], values: tuple[int, ...]) -> Any:
        numbers = dict.fromkeys(map(number_of, values))
        return traced(reduce(lambda a, b: apply(pick.__name__, a, b), numbers), self.oracle)

    def __bool__(self) -> bool:
        return not self.oracle.decide(negation(self.expression))

    def __index__(self) -> int:
        return self.oracle.value(self.expression)

    def __hash__(self) -> int:
        return hash(self.__index__())


def traced(number: Number, oracle: Oracle) -> Any:
    """What a scheduler takes for an `int`."""
    return number if isinstance(number, int) else Traced(number, oracle)


def number_of(value: int | Traced) -> Number:
    return value.expression if isinstance(value, Traced) else int(value)


def settled(value: Any) -> Any:
    """A schedule, with a plain integer or truth in place of each traced one."""
    if isinstance(value, Traced):
        return bool(value) if value.expression.op in ("less", "equal") else int(value)
    if isinstance(value, tuple | frozenset):
        parts = list(map(settled, value))
        return getattr(value, "_make", type(value))(parts)
    if is_dataclass(value) and not isinstance(value, type) and type(value).__eq__ is not object.__eq__:
        old = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return replace(value, **{name: settled(part) for name, part in old.items()})
    return value
