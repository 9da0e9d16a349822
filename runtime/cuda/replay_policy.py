"""Which steps of a plan to replay as graphs, and from which call on.

A graph holds its kernels' parameters for good. Most are the same in every call: weights stay where they are,
and so do many inputs and results. A word that was seen to change is *loose*, and the steps that take one
are launched directly, between the graphs of the others. So nothing is copied, and no graph is patched.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

SHORTEST_GRAPH = 3
"""Steps. Launching a graph costs as much as launching two kernels."""

_FIRST_RECORDING = 3  # In this call. Two earlier ones show which addresses alternate.
_LONGEST_WAIT = 4096


class Piece(NamedTuple):
    """Steps that follow each other."""

    steps: range
    as_graph: bool


def split(loose: Sequence[bool]) -> list[Piece]:
    """All the steps in order, given for each whether it takes a loose word."""
    pieces, start = [], 0
    for direct, run in groupby(loose):
        length = len(list(run))
        pieces.append(Piece(range(start, start + length), not direct and length >= SHORTEST_GRAPH))
        start += length
    return pieces


def pays(pieces: Sequence[Piece]) -> bool:
    """Whether they save a third of the launches."""
    launches = sum(1 if piece.as_graph else len(piece.steps) for piece in pieces)
    return 3 * launches <= 2 * pieces[-1].steps.stop


class Watch:
    """Follows the calls that no graph has served. Threads may race here: at worst one records late."""

    def __init__(self) -> None:
        self.loose: frozenset[int] = frozenset()
        self._last: list[int] | None = None
        self._left = _FIRST_RECORDING
        self._next_wait = 2

    def note(self, words: list[int]) -> bool:
        """Take note of such a call, and say whether it is time to record."""
        last, self._last = self._last, words
        if last is not None and last != words:
            self.loose |= {k for k, (old, new) in enumerate(zip(last, words, strict=True)) if old != new}
        self._left -= 1
        return self._left <= 0

    def back_off(self) -> None:
        """Wait twice as long after each recording, so that graphs which do not last cost little in all."""
        self._left, self._next_wait = self._next_wait, min(2 * self._next_wait, _LONGEST_WAIT)

    def forget(self) -> None:
        """Too much has moved. That may have been one event, such as loading other weights."""
        self.loose = frozenset()
