"""What one call of a model costs: its memory and its arithmetic."""

from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from dimfuse._text import columns, printable, section
from dimfuse.codegen.explain import bytes_text

_ROWS = 20
_RUNS = 4
_BAR = 32
_LONGEST_OP = 48
_LONGEST_CONDITIONS = 200


@dataclass(frozen=True, slots=True)
class Moment:
    """One launch, and the inputs, outputs and temporary tensors that hold data while it runs."""

    step: int
    op: str
    live_bytes: int


@dataclass(frozen=True, slots=True)
class RankMemory:
    """What a call costs one rank of a mesh."""

    rank: int
    peak_bytes: int
    weight_bytes: int
    sent_bytes: int


@dataclass(frozen=True, kw_only=True)
class MemoryReport:
    """What `Model.memory` returns. Print it. Formulas are Python expressions over the names of input dims."""

    sizes: dict[str, int]
    peak_bytes: int
    """The inputs, the outputs, the arena and the workspace. It leaves the weights out."""
    formula: str
    """Gives `peak_bytes`, here and wherever `conditions` hold and the workspace is as large."""
    conditions: tuple[str, ...]
    weight_bytes: int
    input_bytes: int
    output_bytes: int
    arena_bytes: int
    """For the tensors between the steps."""
    workspace_bytes: int
    """For cuBLAS, and for kernels that take several launches."""
    lower_bound_bytes: int
    """The most that the arena's tensors hold at one time. No arena could be smaller."""
    flops: int
    flops_formula: str
    product_flops: int
    """The part of `flops` that is in matrix products, convolutions, attention and recurrent cells."""
    timeline: tuple[Moment, ...]
    notes: tuple[str, ...]
    """What was taken for granted about control flow, and about each size that depends on data."""
    ranks: tuple[RankMemory, ...] = ()
    """On a mesh, each of them. The other figures are then those of the rank that needs most."""

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "ranks" or value}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from dimfuse._view.notebook import memory_html

        return memory_html(self)

    def __str__(self) -> str:
        figures = [
            ("Peak", self.peak_bytes, "without the weights"),
            ("  inputs", self.input_bytes, ""),
            ("  outputs", self.output_bytes, ""),
            ("  arena", self.arena_bytes, f"its tensors hold {bytes_text(self.lower_bound_bytes)} at most"),
            ("  workspace", self.workspace_bytes, ""),
            ("Weights", self.weight_bytes, ""),
            ("In all", self.peak_bytes + self.weight_bytes, ""),
        ]
        rows = [(label, bytes_text(count).rjust(10), remark) for label, count, remark in figures]
        rows.append(("FLOPs", f"{self.flops:.3g}".rjust(10), f"{self.product_flops:.3g} in products"))
        parts = [
            "\n".join(columns(rows)),
            section("Ranks; the other figures are of the fullest", self._rank_table()),
            section("Formulas", self._formulas()),
            section("Live tensors", self._picture()),
            section("What depends on data", [*map(printable, self.notes)]),
        ]
        return "\n\n".join(filter(None, parts))

    def _rank_table(self) -> list[str]:
        """Ranks with the same figures share a row."""
        alike: dict[tuple[int, ...], list[int]] = {}
        for x in self.ranks:
            alike.setdefault((x.peak_bytes, x.weight_bytes, x.sent_bytes), []).append(x.rank)
        rows = [
            (_runs(ranks), *(bytes_text(count).rjust(10) for count in figures))
            for figures, ranks in sorted(alike.items(), reverse=True)
        ]
        more = [f"and {len(rows) - _ROWS} more kinds (see `ranks`)"] * (len(rows) > _ROWS)
        header = "", *(title.rjust(10) for title in ("peak", "weights", "sent"))
        return [*columns([header, *rows[:_ROWS]]), *more] if rows else []

    def _formulas(self) -> list[str]:
        lines = [f"peak  = {self.formula}"]
        if where := " and ".join(f"({text})" if " or " in text else text for text in self.conditions):
            is_short = len(where) <= _LONGEST_CONDITIONS
            lines.append(
                f"        if {where}" if is_short else "        at sizes like these (see `conditions`)"
            )
        return [*map(printable, lines), printable(f"FLOPs = {self.flops_formula}")]

    def _picture(self) -> list[str]:
        """A bar for each run of steps, with the fullest of them."""
        length = max(-(-len(self.timeline) // _ROWS), 1)
        most = max((moment.live_bytes for moment in self.timeline), default=0)
        rows = []
        for start in range(0, len(self.timeline), length):
            run = self.timeline[start : start + length]
            top = max(run, key=lambda moment: moment.live_bytes)
            steps = "-".join(dict.fromkeys((str(run[0].step), str(run[-1].step))))
            bar = "#" * round(_BAR * top.live_bytes / max(most, 1))
            op = top.op if len(top.op) <= _LONGEST_OP else f"{top.op[: _LONGEST_OP - 3]}..."
            rows.append((steps, bytes_text(top.live_bytes).rjust(10), bar, op))
        return columns(rows)


def _runs(ranks: list[int]) -> str:
    """As ``0-3, 8``."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda x: x[1] - x[0])]
    texts = ["-".join(map(str, dict.fromkeys((run[0], run[-1])))) for run in runs]
    return ", ".join(texts[:_RUNS]) + f", ... ({len(ranks)} ranks)" * (len(texts) > _RUNS)
