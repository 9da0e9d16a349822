"""Plain text for terminals. Lines are never wrapped or cut, so that they can be searched and copied."""

from collections.abc import Sequence

NO_CLOSED_FORM = "float rounding leaves no closed form; fixing the input dims gives the number"

_WIDEST_COLUMN = 60  # One long name must not push all the other rows off the screen.


def printable(text: str) -> str:
    """Names come from models, and a control character in one could command the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def section(title: str, lines: Sequence[str]) -> str:
    """A heading over indented lines, or nothing if there are none."""
    return "\n  ".join([title, *lines]) if lines else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
