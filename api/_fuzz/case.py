"""What the fuzzer needs of a case, whatever it tests."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from .machines import Machine

T = TypeVar("T")


class Case(Protocol):
    """A value that can be pickled, so that it outlives a worker that it brings down."""

    def check(self) -> list[str]:
        """Raises if dimfuse is wrong. Otherwise it names what the case reached, such as ops or schedules."""

    def shrunk(self, fails: Callable[[Self], bool]) -> Self:
        """A smaller case that still `fails`."""

    def script(self) -> str:
        """A Python program that shows the case, and checks it."""


@dataclass(frozen=True, slots=True)
class Setting:
    """All that a case depends on, besides chance."""

    machine: Machine
    samples: tuple[Path, ...] = ()  # The user's models, to be damaged.


class MismatchError(AssertionError):
    """dimfuse disagrees with an oracle. `part` is a smaller case that shows it too."""

    def __init__(self, message: str, part: Any = None) -> None:
        super().__init__(message)
        self.part = part


def descend(case: T, smaller: Callable[[T], Iterable[T]], fails: Callable[[T], bool]) -> T:
    """Go to a `smaller` case that fails, until there is none.

    A try may cost a compiler's run, so the search resumes where it was, and not at what has just passed.
    """
    start = 0
    while True:
        tries = enumerate(islice(smaller(case), start, None), start)
        if found := next(((place, other) for place, other in tries if other != case and fails(other)), None):
            start, case = found
        elif start:
            start = 0
        else:
            return case


def smaller_sizes(size: int) -> list[int]:
    """The boldest first."""
    return sorted({x for x in (1, 2, size // 2, size - size // 8, size - 1) if 0 < x < size})
