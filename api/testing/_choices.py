"""Random choices, made by Hypothesis or by a plain seed. Hypothesis shrinks each towards its first option."""

from collections.abc import Callable, Iterable
from random import Random
from typing import TypeVar

from ._samples import Layout

T = TypeVar("T")

SEEDS = 1000


class NoChoiceError(Exception):
    """There is nothing to choose from."""


class Choices:
    def __init__(self, random: Random) -> None:
        self._random = random

    def below(self, count: int) -> int:
        if count <= 0:
            raise NoChoiceError
        return self._random.randrange(count)

    def among(self, *options: T) -> T:
        return options[self.below(len(options))]

    def rarely(self, once_in: int) -> bool:
        return self.below(once_in) == once_in - 1

    def shuffled(self, items: Iterable[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(len(left))]

    def part(self, make: Callable[["Choices"], T]) -> T:
        """``make(self)``, whose choices Hypothesis may delete together."""
        return make(self)


def layout(c: Choices, rank: int, *, broadcasts: bool) -> Layout:
    skip = c.among(0, 0, 0, 0, 1, 2, 3)
    if not rank or not c.rarely(2):
        return Layout(skip)
    steps = tuple(c.among(1, 1, 1, 1, 1, 1, 2, -1, *[0] * broadcasts) for _ in range(rank))
    gaps = tuple(c.among(0, 0, 0, 1, 3) for _ in range(rank))
    return Layout(skip, tuple(c.shuffled(range(rank))), steps, gaps)
