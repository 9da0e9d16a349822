"""Integer arithmetic on a model's input sizes, as schedulers do it. Unlike a dim, it is never rearranged."""

import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Interval: TypeAlias = tuple[int, int]
Points: TypeAlias = NDArray[Any]
"""A row for each input dim, and a column for each call."""


@dataclass(frozen=True, eq=False)
class Expression:
    """Interned, so equal ones are one object. A comparison gives 0 or 1, and a division by 0 gives 0."""

    op: str
    operands: tuple["Number", ...]
    interval: Interval
    modulus: int = 1
    residue: int = 0
    """Of every value, by `modulus`."""


Number: TypeAlias = Expression | int

_LIVE: WeakValueDictionary[tuple[Any, ...], Expression] = WeakValueDictionary()
_LOCK = threading.Lock()

ON_INTEGERS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_div": lambda a, b: a // b if b else 0,
    "ceil_div": lambda a, b: -(-a // b) if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_length": int.bit_length,
    "two_to_the": lambda a: 1 << min(max(a, 0), 100),
}
_ON_ARRAYS: dict[str, Callable[..., Any]] = ON_INTEGERS | {
    "floor_div": np.floor_divide,
    "ceil_div": lambda a, b: -np.floor_divide(-a, b),
    "mod": np.remainder,
    "min": np.minimum,
    "max": np.maximum,
    "less": lambda a, b: np.less(a, b).astype(np.int64),
    "equal": lambda a, b: np.equal(a, b).astype(np.int64),
    "bit_length": lambda a: np.frexp(a)[1].astype(np.int64),
    "two_to_the": lambda a: 1 << np.clip(a, 0, 62),
}


def size(position: int, values: range) -> Number:
    """The input dim at `position`."""
    if len(values) == 1:
        return values[0]
    made = Expression("size", (position,), (values[0], values[-1]), values.step, values[0] % values.step)
    with _LOCK:
        return _LIVE.setdefault(("size", position, values), made)


def apply(op: str, *operands: Number) -> Number:
    """An integer, if the operands' intervals and residues leave only one."""
    if (known := _LIVE.get((op, *operands))) is not None:
        return known
    if all(isinstance(x, int) for x in operands):
        return ON_INTEGERS[op](*operands)
    if (shorter := _shortened(op, *operands)) is not None:
        return shorter
    low, high = interval_of(op, [interval(x) for x in operands])
    modulus, residue = _congruence_of(op, *operands)
    if low == high or modulus == 0:
        return low if modulus else residue
    with _LOCK:
        return _LIVE.setdefault(
            (op, *operands), Expression(op, operands, (low, high), modulus, residue % modulus)
        )


def folded(op: str, operands: Iterable[Number]) -> Number:
    return reduce(lambda a, b: apply(op, a, b), operands)


def negation(condition: Number) -> Number:
    return apply("equal", condition, 0)


def interval(x: Number) -> Interval:
    return (x, x) if isinstance(x, int) else x.interval


def interval_of(op: str, operands: Sequence[Interval]) -> Interval:
    (low, high), (least, most) = operands[0], operands[-1]
    reach = max(-low, high)
    match op:
        case "equal" if (low, high) != (most, least):
            return 0, int(low <= most and least <= high)
        case "mod" if least > 0:
            return (low, high) if low >= 0 and high < least else (0, most - 1)
        case "mod":
            return min(least + 1, 0), max(most - 1, 0)
        case "floor_div" | "ceil_div" if least <= 0:
            return 0 if min(low, least) >= 0 else -reach, reach
        case "bit_length" if low < 0:
            return 0, reach.bit_length()
        case "bit_and" | "bit_or":
            limit = 1 << max(reach, -least, most).bit_length()
            return 0 if min(low, least) >= 0 else -limit, limit - 1
    corners = [ON_INTEGERS[op](*corner) for corner in itertools.product(*operands)]
    return min(corners), max(corners)


def values_at(x: Number, points: Points, known: dict[Expression, Any] | None = None) -> Any:
    """`x` at each of `points`. `known` keeps what was computed, for other numbers at the same points."""
    memo = {} if known is None else known

    def visit(x: Number) -> Any:
        if isinstance(x, int):
            return x
        if x not in memo:
            is_size = x.op == "size"
            memo[x] = points[visit(x.operands[0])] if is_size else _ON_ARRAYS[x.op](*map(visit, x.operands))
        return memo[x]

    with np.errstate(all="ignore"):
        return np.broadcast_to(visit(x), points.shape[1:])


def _shortened(op: str, a: Number, b: Number = 0) -> Number | None:
    match op, a, b:
        case ("add" | "mul" | "min" | "max" | "equal", int(), _):
            return apply(op, b, a)
        case ("add" | "sub", _, 0) | ("mul" | "floor_div" | "ceil_div", _, 1):
            return a
        case ("sub" | "less" | "equal", _, _) if a is b:
            return int(op == "equal")
        case ("min" | "max", _, _) if a is b or interval(a)[1] <= interval(b)[0]:
            return a if op == "min" else b
        case ("min" | "max", _, _) if interval(b)[1] <= interval(a)[0]:
            return b if op == "min" else a
        case ("less", int(), _):
            return negation(apply("less", b, a + 1))
        case ("sub", 0, Expression("floor_div", (Expression("sub", (0, dividend)), divisor))):
            return apply("ceil_div", dividend, divisor)
        case ("sub", 0, Expression("sub", (0, inner))):
            return inner
        case ("equal", Expression("equal", (inner, 0)), 0) if interval(inner) == (0, 1):
            return inner
    return None


def _congruence_of(op: str, a: Number, b: Number = 0) -> tuple[int, int]:
    """The modulus and the residue. The modulus 0 stands for a constant."""
    (m, r), (n, s) = ((0, x) if isinstance(x, int) else (x.modulus, x.residue) for x in (a, b))
    match op:
        case "add" | "sub":
            return math.gcd(m, n), ON_INTEGERS[op](r, s)
        case "mul":
            return math.gcd(m * n, m * s, n * r), r * s
        case "mod" if n == 0 and s:
            return (0, r % s) if m % s == 0 else (math.gcd(m, s), r)
        case "floor_div" | "ceil_div" if n == 0 and s > 0 and m % s == 0:
            return m // s, ON_INTEGERS[op](r, s)
        case "equal" if math.gcd(m, n) and (r - s) % math.gcd(m, n):
            return 0, 0
    return 1, 0
