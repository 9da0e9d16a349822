"""The lines of one kernel, and fresh names for its variables."""

from collections import Counter

from ..lines import Lines


class Writer(Lines):
    def __init__(self, wide: bool) -> None:
        super().__init__()
        self.wide = wide
        self._used: Counter[str] = Counter()

    def comment(self, text: str) -> None:
        self.lines.append("")
        self.line(f"// {text}")

    def fresh(self, stem: str) -> str:
        self._used[stem] += 1
        return f"{stem}{self._used[stem] - 1}"

    def define(self, ctype: str, stem: str, text: str) -> str:
        """A constant with a fresh name."""
        name = self.fresh(stem)
        self.line(f"const {ctype} {name} = {text};")
        return name
