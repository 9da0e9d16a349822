"""The reports of `infer` and `memory`, as a notebook shows them."""

from typing import TYPE_CHECKING

from dimfuse._report.tables import INNER_TENSORS, sections, verdict
from dimfuse._text import printable
from dimfuse.codegen import markup

if TYPE_CHECKING:
    from dimfuse._memory.report import MemoryReport
    from dimfuse._report.report import Report

_MOST_COLUMNS = 160
_HEIGHT = 80


def report_html(report: "Report") -> str:
    tables = (
        markup.table(title, [[*map(printable, row)] for row in rows], is_open=title != INNER_TENSORS)
        for title, rows, _ in sections(report, every=True)
    )
    return markup.report(verdict(report), tables)


def memory_html(report: "MemoryReport") -> str:
    from dimfuse.codegen.explain import bytes_text

    total = report.peak_bytes + report.weight_bytes
    shares = {
        "inputs": report.input_bytes,
        "outputs": report.output_bytes,
        "arena": report.arena_bytes,
        "workspace": report.workspace_bytes,
        "weights": report.weight_bytes,
        "in all": total,
    }
    formulas = [
        ("peak", report.formula),
        *(("  if", condition) for condition in report.conditions),
        ("FLOPs", report.flops_formula),
    ]
    launches = [(str(x.step), bytes_text(x.live_bytes), printable(x.op)) for x in report.timeline]
    ranks = [
        (str(x.rank), *map(bytes_text, (x.peak_bytes, x.weight_bytes, x.sent_bytes))) for x in report.ranks
    ]
    sizes = ", ".join(f"{name}={size}" for name, size in report.sizes.items())
    heading = f"Peak {bytes_text(report.peak_bytes)} without the weights, {report.flops:.3g} FLOPs"
    parts = (
        markup.table(
            "Memory", [(k, bytes_text(n), markup.Bar(n / max(total, 1))) for k, n in shares.items()]
        ),
        markup.table("Formulas", [(label, printable(text)) for label, text in formulas]),
        markup.table("Ranks", ranks, header=("Rank", "Peak", "Weights", "Sent")),
        _timeline([moment.live_bytes for moment in report.timeline]),
        markup.table("Live tensors at each launch", launches, is_open=False),
        markup.table("What depends on data", [(printable(note),) for note in report.notes]),
    )
    return markup.report(printable(f"{heading}, at {sizes}" if sizes else heading), parts)


def _timeline(live: list[int]) -> str:
    """A column for each run of launches, as high as the fullest. Notebooks may strip SVG, but keep boxes."""
    if not any(live):
        return ""
    length, most = -(-len(live) // _MOST_COLUMNS), max(live)
    tops = [max(live[start : start + length]) for start in range(0, len(live), length)]
    style = f"display:inline-block;width:{min(640 // len(tops), 24)}px;background:#5b8def"
    columns = "".join(
        f'<span style="{style};height:{max(_HEIGHT * top // most, 1)}px"></span>' for top in tops
    )
    return (
        f'<div title="Live tensors at each launch" style="margin:8px 16px;white-space:nowrap">{columns}</div>'
    )
