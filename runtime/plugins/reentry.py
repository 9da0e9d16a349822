"""Whether a thread may call a plug-in now.

The garbage collector frees arrays wherever it happens to run. Inside a plug-in's code, that would take a lock
which the thread holds already, or change a table that it is reading.
"""

import threading


class _Entries(threading.local):
    """A plug-in's code runs in a `with` block of this. All share one, as devices may share locks."""

    depth: int | None = None  # None in a thread that has never entered, which may be a plug-in's own.

    def __enter__(self) -> None:
        self.depth = (self.depth or 0) + 1

    def __exit__(self, *_: object) -> None:
        self.depth = (self.depth or 0) - 1

    def may_enter(self) -> bool:
        return threading.current_thread() is threading.main_thread() if self.depth is None else not self.depth


IN_PLUGIN = _Entries()
