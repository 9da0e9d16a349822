"""Shares the time among the targets and the cases among the workers, and shrinks what fails."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from .case import Case, Setting
from .serving import Verdict
from .targets import TARGETS, Ticket
from .worker import OutOfTimeError, Worker

_FIRST_CASE = 0.1  # The seconds that it counts for.
_SUSPICIOUS = 15
"""Seconds. A case that has run so long when time is up is awaited, since it may hang."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    seconds: float
    seed: int
    setting: Setting
    targets: Sequence[str]
    workers: int
    patience: float  # Seconds, after which a case counts as hanging.
    shrink_seconds: float
    keep_going: bool


@dataclass
class Tally:
    drawn: int = 0
    passed: int = 0
    failed: int = 0
    running: int = 0
    seconds: float = 0
    reached: Counter[str] = field(default_factory=Counter)

    @property
    def committed(self) -> float:
        """The seconds that it will have had, once its running cases end."""
        return self.seconds + self.running * (self.seconds + 1) / (self.passed + self.failed + 1)


class Failure(NamedTuple):
    ticket: Ticket
    case: Case | None  # None if it could not even be drawn.
    verdict: Verdict
    tries: int = 0  # Of smaller cases.
    is_least: bool = False  # Whether shrinking came to its end.


class Campaign:
    """One failure of each kind goes to `on_found` at once, and to `on_shrunk` later."""

    def __init__(
        self, terms: Terms, on_found: Callable[[Failure], None], on_shrunk: Callable[[Failure], None]
    ) -> None:
        self._terms, self._on_found, self._on_shrunk = terms, on_found, on_shrunk
        self.tallies = {name: Tally() for name in terms.targets}
        self._kinds: set[tuple[str, str | None]] = set()
        self._lock = threading.Lock()
        self._is_over = self._is_interrupted = False
        self._deadline = math.inf  # Time counts from the first verdict, since a start may be slow.

    def run(self) -> None:
        for name in self.tallies:  # Unpickling would import them in several threads, which can deadlock.
            TARGETS[name].load()
        with ThreadPoolExecutor(self._terms.workers) as pool:
            try:
                for done in as_completed([pool.submit(self._drive) for _ in range(self._terms.workers)]):
                    done.result()
            finally:
                self._is_over = self._is_interrupted = True

    def _drive(self) -> None:
        with closing(Worker(self._terms.patience)) as worker, suppress(OutOfTimeError):
            while True:
                worker.get_ready(self._gives_up)  # At no target's cost.
                if failure := self._try(self._next_ticket(), worker):
                    failure = self._shrunk(failure, worker)
                    with self._lock:
                        self._on_shrunk(failure)

    def _gives_up(self, waited: float) -> bool:
        late = time.monotonic() - self._deadline
        return self._is_over or (late > 0 and waited - late < _SUSPICIOUS)

    def _next_ticket(self) -> Ticket:
        with self._lock:
            name = min(self.tallies, key=lambda name: self.tallies[name].committed / TARGETS[name].share)
            tally = self.tallies[name]
            tally.drawn, tally.running = tally.drawn + 1, tally.running + 1
            return Ticket(name, tally.drawn - 1, self._terms.seed, self._terms.setting)

    def _try(self, ticket: Ticket, worker: Worker) -> Failure | None:
        """A failure, if it is of a new kind and still wanted."""
        is_first = ticket.target not in worker.served  # Imports and builds would use up a target's share.
        started, drawn = time.monotonic(), worker.draw(ticket, self._gives_up)
        case = None if isinstance(drawn, Verdict) else drawn
        verdict = drawn if isinstance(drawn, Verdict) else worker.check(drawn, self._gives_up)
        with self._lock:
            tally, kind = self.tallies[ticket.target], (ticket.target, verdict.kind)
            self._deadline = min(self._deadline, time.monotonic() + self._terms.seconds)
            tally.running -= 1
            tally.seconds += _FIRST_CASE if is_first else time.monotonic() - started
            if verdict.kind is None:
                tally.passed += 1
                tally.reached.update(set(verdict.reached))
                return None
            tally.failed += 1
            if kind in self._kinds or self._is_over:
                return None
            self._kinds.add(kind)
            self._is_over = not self._terms.keep_going
            self._on_found(failure := Failure(ticket, case, verdict))
            return failure

    def _shrunk(self, failure: Failure, worker: Worker) -> Failure:
        deadline = time.monotonic() + self._terms.shrink_seconds

        def fails(case: Case) -> bool:
            nonlocal failure
            verdict = worker.check(case, lambda _: self._is_interrupted or time.monotonic() > deadline)
            failure = failure._replace(tries=failure.tries + 1)
            if is_alike := verdict.kind == failure.verdict.kind:
                failure = failure._replace(case=case, verdict=verdict)
            return is_alike

        with suppress(OutOfTimeError):
            if failure.verdict.part is not None:
                fails(failure.verdict.part)
            if failure.case is not None:
                failure.case.shrunk(fails)
                failure = failure._replace(is_least=True)
        return failure
