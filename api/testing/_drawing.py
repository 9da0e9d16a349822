"""Choices that Hypothesis makes, and shrinks."""

from collections.abc import Callable
from typing import TypeVar

from hypothesis import strategies as st

from ._choices import Choices

T = TypeVar("T")


class _DrawnChoices(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        # With a strategy for each choice, Hypothesis would spend half its examples on copying one to another.
        super().__init__(draw(st.randoms(use_true_random=False)))
        self._draw = draw

    def part(self, make: Callable[[Choices], T]) -> T:
        return self._draw(drawn(make))


def drawn(make: Callable[[Choices], T]) -> st.SearchStrategy[T]:
    return _drawn(make)


@st.composite
def _drawn(draw: st.DrawFn, make: Callable[[Choices], T]) -> T:
    return make(_DrawnChoices(draw))
