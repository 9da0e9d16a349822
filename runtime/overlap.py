"""Runs a stream of calls with a few in flight, so that the copies of some overlap with the work of others."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Protocol

from .device import Runner

IN_FLIGHT = 3
"""One that is uploaded, one that runs, and one that is downloaded."""


class Flight(Protocol):
    """A call that has been queued. One of its methods must be called before it is dropped."""

    def finish(self) -> list[Any]:
        """Wait, and return the results or raise the call's fault."""

    def wait(self) -> None:
        """Only wait, until the device has done with the call's memory."""


class Overlapping(ABC):
    """A runner that need not wait for a call to end."""

    @abstractmethod
    def start(self, arrays: Sequence[Any]) -> Flight:
        """Queue a call. Its host arrays have been read when this returns."""


def overlapped(
    runner_for: Callable[[Sequence[Any]], Runner], calls: Iterable[Sequence[Any]]
) -> Generator[list[Any], None, None]:
    """The results of each call, in order. An error comes after the results of all the calls before it."""
    flights: deque[Flight] = deque()

    def finish(leaving: int = 0) -> Iterator[list[Any]]:
        while len(flights) > leaving:
            yield flights.popleft().finish()

    def start(runner: Overlapping, arrays: Sequence[Any]) -> Iterator[list[Any]]:
        try:
            flights.append(runner.start(arrays))
        except Exception:
            if not flights:
                raise
        else:
            return
        yield from finish()  # They come first, and their memory may be what was lacking.
        flights.append(runner.start(arrays))

    failure: Exception | None = None

    def prepared() -> Iterator[tuple[Runner, Sequence[Any]]]:
        nonlocal failure
        try:
            for arrays in calls:
                yield runner_for(arrays), arrays
        except Exception as error:
            failure = error

    try:
        for runner, arrays in prepared():
            if isinstance(runner, Overlapping):
                yield from start(runner, arrays)
                yield from finish(leaving=IN_FLIGHT - 1)
            else:
                yield from finish()
                yield runner(arrays)
        yield from finish()
        if failure:
            raise failure
    finally:
        for flight in flights:
            flight.wait()
