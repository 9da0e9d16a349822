"""A stream is a thread that does its work in order."""

import queue
import threading
from collections.abc import Callable
from typing import Any


class Event:
    mark: threading.Event


class Stream:
    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._error: Exception | None = None
        threading.Thread(target=self._serve, daemon=True).start()

    def queue(self, function: Callable[..., object], *arguments: Any) -> None:
        self._work.put((function, arguments))

    def mark(self) -> threading.Event:
        """It is set when the work that is queued now has been done."""
        self.queue((reached := threading.Event()).set)
        return reached

    def synchronize(self) -> None:
        self.mark().wait()
        error, self._error = self._error, None
        if error:
            raise error

    def end(self) -> None:
        self._work.put(None)

    def _serve(self) -> None:
        for function, arguments in iter(self._work.get, None):
            try:
                function(*arguments)
            except Exception as error:
                self._error = self._error or error
