"""Indented lines of one kernel, and fresh names for its variables."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class Writer:
    def __init__(self, wide: bool) -> None:
        self.wide = wide
        self.lines: list[str] = []
        self._depth = 1
        self._used: Counter[str] = Counter()

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    def comment(self, text: str) -> None:
        self.lines.append("")
        self.line(f"// {text}")

    @contextmanager
    def block(self, header: str, end: str = "") -> Iterator[None]:
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}" + end)

    def fresh(self, stem: str) -> str:
        self._used[stem] += 1
        return f"{stem}{self._used[stem] - 1}"

    def define(self, ctype: str, stem: str, text: str) -> str:
        """A constant with a fresh name."""
        name = self.fresh(stem)
        self.line(f"const {ctype} {name} = {text};")
        return name
