"""Work in an order that respects its dependencies, and what it takes to make one piece of two."""

from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

from .ir import Buffer

_NEIGHBOURHOOD = 32
"""How far back to look for a partner. Joining distant work would keep its buffers alive for long."""


class Task(Protocol):
    @property
    def reads(self) -> frozenset[Buffer]: ...
    @property
    def writes(self) -> frozenset[Buffer]: ...


T = TypeVar("T", bound=Task)


class Agenda(Generic[T]):
    """Each buffer is written once, so reads and writes alone say what must precede what."""

    def __init__(self) -> None:
        self.tasks: list[T] = []

    def partners(self, task: T) -> Iterator[T]:
        """Earlier tasks that could run together with `task`: its producers first, and the latest first."""
        end = self.tasks.index(task)
        earlier = self.tasks[max(0, end - _NEIGHBOURHOOD) : end][::-1]
        for other in sorted(earlier, key=lambda other: task.reads.isdisjoint(other.writes)):
            if not self.is_separated(other, task):
                yield other

    def is_separated(self, first: T, second: T) -> bool:
        """Whether a third task must run after `first` and before `second`."""
        return any(not second.reads.isdisjoint(task.writes) for task in self._dependants(first, second))

    def join(self, first: T, second: T, both: T) -> None:
        start, end = self.tasks.index(first), self.tasks.index(second)
        after = self._dependants(first, second)
        before = [task for task in self.tasks[start + 1 : end] if task not in after]
        self.tasks[start : end + 1] = [*before, both, *after]

    def _dependants(self, first: T, second: T) -> list[T]:
        """The tasks between the two that need `first`, directly or not."""
        written, found = set(first.writes), []
        for task in self.tasks[self.tasks.index(first) + 1 : self.tasks.index(second)]:
            if not written.isdisjoint(task.reads):
                written |= task.writes
                found.append(task)
        return found
