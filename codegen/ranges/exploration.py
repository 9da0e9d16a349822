"""Runs a function of the sizes along each of its paths, and joins them in a decision tree."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from .expressions import ON_INTEGERS, Expression, Interval, Number, apply, interval_of, negation
from .region import Region
from .traced import Oracle

T = TypeVar("T")

_MOST_PATHS = 4096
_MOST_BLIND_PATHS = 512
_MOST_VALUES = 128


@dataclass(frozen=True)
class Fork(Generic[T]):
    condition: Number
    yes: "Tree[T]"
    no: "Tree[T]"


Tree: TypeAlias = Fork[T] | T | None
"""None is a side that was not explored. A tree that has an answer for a call has the function's own."""


def explore(function: Callable[[Oracle], T | None], region: Region, *, blindly: bool) -> Tree[T]:
    """Takes each side of a branch that a known call takes, and `blindly` all others that may be possible."""
    paths, blind_paths = itertools.count(), itertools.count()

    def give_up(is_blind: bool) -> Tree[T]:
        if not is_blind:
            warnings.warn("a kernel has too many schedules to list, so some sizes are left out", stacklevel=1)
        return None

    def follow(path: _Path) -> Tree[T]:
        is_blind = path.region.is_empty
        if next(blind_paths) >= _MOST_BLIND_PATHS if is_blind else next(paths) >= _MOST_PATHS:
            return give_up(is_blind)
        tree: Tree[T]
        try:
            tree = function(path)
        except _TooManyValuesError:
            tree = give_up(is_blind)
        except (ArithmeticError, AssertionError, LookupError, StopIteration, ValueError):
            if not is_blind:
                raise
            tree = None  # Its answers may contradict each other.
        for condition, answer, other in reversed(path.forks):
            rest = follow(other) if blindly or not other.region.is_empty else None
            if rest != tree:
                tree = Fork(condition, *((tree, rest) if answer else (rest, tree)))
        return tree

    return follow(_Path(region, {}))


def leaves(tree: Tree[Any]) -> Iterator[Any]:
    if isinstance(tree, Fork):
        yield from leaves(tree.yes)
        yield from leaves(tree.no)
    else:
        yield tree


class _TooManyValuesError(Exception):
    """A plain integer was asked of a number whose values cannot be listed."""


class _Path:
    """Answers as earlier runs of this path did, and then notes the side that it leaves at each new branch."""

    def __init__(self, region: Region, learnt: dict[Expression, Interval]) -> None:
        self.region = region
        self.forks: list[tuple[Number, bool, _Path]] = []
        self._learnt = learnt
        self._intervals: dict[Expression, Interval] = {}

    def decide(self, condition: Number) -> bool:
        low, high = self._interval(condition)
        if low == high:
            return bool(low)
        answers = self.region.values(condition)
        if answers.all() or not answers.any():
            self.region = self.region.searched()
            answers = self.region.values(condition)
        answer = 2 * answers.sum() >= answers.size
        taken, left = (condition, negation(condition)) if answer else (negation(condition), condition)
        other = _Path(self.region.where(left), dict(self._learnt))
        self.region = self.region.where(taken)
        if not (other.region.is_empty and self.region.is_listed):
            other._learn(left, 1, 1)
            self.forks.append((condition, bool(answer), other))
        self._learn(taken, 1, 1)
        return bool(answer)

    def value(self, number: Number) -> int:
        low, high = self._interval(number)
        if low == high:
            return low
        if len(np.unique(self.region.values(number))) > _MOST_VALUES:
            raise _TooManyValuesError
        while not self.region.is_empty:
            value = int(self.region.values(number)[0])
            if self.decide(apply("equal", number, value)):
                return value
        if not (candidates := self._candidates(number)):
            raise _TooManyValuesError
        *others, last = sorted(candidates)
        return next((value for value in others if self.decide(apply("equal", number, value))), last)

    def _learn(self, x: Number, low: int, high: int) -> None:
        if isinstance(x, int):
            return
        least, most = self._interval(x)
        self._learnt[x] = max(low, least), min(high, most)
        self._intervals.clear()
        if low == high and x.op in ("less", "equal") and isinstance(limit := x.operands[1], int):
            least, most = self._interval(operand := x.operands[0])
            if x.op == "less":
                self._learn(operand, *((least, limit - 1) if low else (limit, most)))
            elif low:
                self._learn(operand, limit, limit)
            else:
                self._learn(operand, least + (least == limit), most - (most == limit))

    def _interval(self, x: Number) -> Interval:
        if isinstance(x, int):
            return x, x
        if x not in self._intervals:
            low, high = self._learnt.get(x, x.interval)
            if low < high and x.op != "size":
                least, most = interval_of(x.op, [self._interval(operand) for operand in x.operands])
                low, high = max(low, least), min(high, most)
            self._intervals[x] = low, max(low, high)
        return self._intervals[x]

    def _candidates(self, x: Number) -> set[int] | None:
        """A superset of its values, if they are few."""
        low, high = self._interval(x)
        if isinstance(x, int) or low == high:
            return {low}
        parts: list[Any] = [None] if x.op == "size" else [self._candidates(part) for part in x.operands]
        if None not in parts and math.prod(map(len, parts)) <= _MOST_VALUES**2:
            found = {ON_INTEGERS[x.op](*operands) for operands in itertools.product(*parts)}
            if len(found := {value for value in found if low <= value <= high}) <= _MOST_VALUES:
                return found
        values = range(low + (x.residue - low) % x.modulus, high + 1, x.modulus)
        return set(values) if high - low <= _MOST_VALUES * x.modulus else None
