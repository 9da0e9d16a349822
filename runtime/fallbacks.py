"""Telling the user of work that the CPU does in place of a device."""

import threading
import warnings
from collections.abc import Iterable


class CpuFallbackWarning(UserWarning):
    """A device is not usable, or lacks some ops, so the CPU does that work."""


def lacking(label: str, ops: Iterable[str]) -> str:
    return f"{label} has no kernel for {', '.join(sorted(ops))}: the CPU runs these ops, with copies each way"


class Fallbacks:
    """Those of one compiled function. They are gathered, so that a call with many segments warns once."""

    def __init__(self) -> None:
        self._known: set[tuple[str, str]] = set()
        self._new: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def note(self, label: str, ops: Iterable[str]) -> None:
        with self._lock:
            for op in ops:
                if (label, op) not in self._known:
                    self._known.add((label, op))
                    self._new.setdefault(label, []).append(op)

    def warn(self) -> None:
        """Where a filter makes the warning an error, it stays due, so that every later call fails too."""
        if self._new:
            with self._lock:
                for label, ops in self._new.items():
                    warnings.warn(f"{lacking(label, ops)}. See explain.", CpuFallbackWarning, stacklevel=1)
                self._new.clear()
