"""A progress bar for work that turns out to be long. It is shown only on a terminal, and leaves no trace."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

_PATIENCE = 1.0  # Seconds.


def with_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    total = len(items) if isinstance(items, Sized) else total
    items, start = iter(items), time.monotonic()
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    for done, item in enumerate(items, start=1):
        yield item
        if is_terminal and done != total and time.monotonic() - start >= _PATIENCE:
            yield from _shown(items, description, done, total)


def _shown(items: Iterator[T], description: str, done: int, total: int | None) -> Iterator[T]:
    from rich import progress
    from rich.console import Console

    columns = description, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
