"""`min` and `max` for sizes. The builtins would branch on a symbolic one, and so double the paths."""

from collections.abc import Callable
from typing import Any


class Symbolic:
    """Stands for many integers. `codegen.ranges` runs schedulers on these, to learn all their answers."""

    __slots__ = ()

    def extremum(self, pick: Callable[..., Any], values: tuple[int, ...]) -> int:
        raise NotImplementedError


def minimum(*values: int) -> int:
    return _extremum(min, values)


def maximum(*values: int) -> int:
    return _extremum(max, values)


def _extremum(pick: Callable[[tuple[int, ...]], int], values: tuple[int, ...]) -> int:
    for value in values:
        if isinstance(value, Symbolic):
            return value.extremum(pick, values)
    return pick(values)
