"""Reports as HTML for notebooks. They bring no colours but one, so they suit light and dark themes."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

_OPEN_ROWS = 12
_MOST_ROWS = 200
_LONGEST_CELL = 500
_LONGEST_UNWRAPPED = 28
_CELL = "text-align:left;vertical-align:top;padding:2px 14px 2px 0"
_WRAPPED = "white-space:pre-wrap;overflow-wrap:anywhere;max-width:80ch"
_CODE = "font-family:var(--jp-code-font-family,monospace);white-space:pre"


class Bar(NamedTuple):
    """A cell that pictures a share of the whole."""

    share: float


Row = Sequence[str | Bar]


def report(heading: str, parts: Iterable[str]) -> str:
    """The classes keep MathJax away from names with dollar signs."""
    body = f"<p><strong>{_text(heading)}</strong></p>{''.join(parts)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def table(title: str, rows: Sequence[Row], *, header: Sequence[str] = (), is_open: bool = True) -> str:
    """Nothing, without rows. A long table starts folded, and a very long one is cut."""
    if not rows:
        return ""
    lines = ["".join(f'<th style="{_CELL}">{_text(name)}</th>' for name in header)] if header else []
    lines += ("".join(map(_cell, row)) for row in rows[:_MOST_ROWS])
    rest = f"<p>and {len(rows) - _MOST_ROWS} more</p>" if len(rows) > _MOST_ROWS else ""
    is_open = is_open and len(rows) <= _OPEN_ROWS
    summary = (
        f'<summary style="cursor:pointer">{_text(title)}{"" if is_open else f" ({len(rows)})"}</summary>'
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return (
        f"<details{' open' * is_open}>{summary}"
        f'<table style="margin:2px 0 8px 16px;table-layout:auto;{_CODE}">{body}</table>{rest}</details>'
    )


def _cell(content: str | Bar) -> str:
    if isinstance(content, Bar):
        bar = (
            f'<div style="width:{max(round(120 * content.share), 1)}px;height:1em;background:#5b8def"></div>'
        )
        return f'<td style="{_CELL}">{bar}</td>'
    style = _CELL if len(content) <= _LONGEST_UNWRAPPED else f"{_CELL};{_WRAPPED}"
    return f'<td style="{style}">{_text(content)}</td>'


def _text(text: str) -> str:
    return escape(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…")
