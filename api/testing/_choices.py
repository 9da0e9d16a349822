"""Random choices, made by Hypothesis or by a plain seed. Hypothesis shrinks each towards its first option."""

from collections.abc import Callable, Iterable
from random import Random
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


class NoChoiceError(Exception):
    """There is nothing to choose from."""


class Choices:
    def __init__(self, source: st.DrawFn | Random) -> None:
        self._source = source

    def below(self, count: int) -> int:
        if count <= 0:
            raise NoChoiceError
        source = self._source
        return source.randrange(count) if isinstance(source, Random) else source(st.integers(0, count - 1))

    def among(self, *options: T) -> T:
        return options[self.below(len(options))]

    def rarely(self, once_in: int) -> bool:
        return self.below(once_in) == once_in - 1

    def shuffled(self, items: Iterable[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(len(left))]

    def part(self, make: Callable[["Choices"], T]) -> T:
        """``make(self)``, whose choices Hypothesis may delete together."""
        return make(self) if isinstance(self._source, Random) else self._source(drawn(make))


def drawn(make: Callable[[Choices], T]) -> st.SearchStrategy[T]:
    return _drawn(make)


@st.composite
def _drawn(draw: st.DrawFn, make: Callable[[Choices], T]) -> T:
    return make(Choices(draw))
