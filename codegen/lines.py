"""Indented lines of C++."""

from collections.abc import Iterator
from contextlib import contextmanager


class Lines:
    """Those of a function's body."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, header: str, end: str = "") -> Iterator[None]:
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}" + end)
