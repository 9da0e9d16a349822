"""A report as text for people, and as JSON for programs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dimfuse._text import columns, counted, section
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.dtypes import DType
from dimfuse.shapes.graph import Constraint

if TYPE_CHECKING:
    from dimfuse.report import Report, TensorReport

_ROWS_SHOWN = 5  # Of the lists that can grow with the model.


def dtype_name(dtype: DType | None) -> str | None:
    return None if dtype is None else "string" if dtype.kind == "O" else dtype.name


def as_table(report: "Report", every: bool) -> str:
    def cut(rows: list[tuple[str, str]], noun: str) -> list[str]:
        if not every and len(rows) > _ROWS_SHOWN + 1:
            rows[_ROWS_SHOWN:] = [("...", counted(len(rows) - _ROWS_SHOWN, f"more {noun}"))]
        return columns(rows)

    ends = {*report.inputs, *report.outputs}
    inner = {name: x for name, x in report.items() if every and name not in ends}
    causes = Counter(report.unknown.values())
    on_data = sum(any(map(dims.depends_on_data, x.shape or ())) for x in report.values())
    sections = [
        section("Inputs", _tensor_lines(report.inputs)),
        section("Tensors", _tensor_lines(inner)),
        section("Outputs", _tensor_lines(report.outputs)),
        section(
            "Constraints of the known part" if causes else "Constraints",
            columns(_condition_rows(report.constraints)) or ["none"],
        ),
        section("Assumptions", columns(_condition_rows(report.assumptions))),
        section(
            "Sizes that depend on data",
            cut([(str(x), str(x.source)) for x in report.data_sizes.values()], "size"),
        ),
        section("Constraints on those", cut(_condition_rows(report.data_constraints), "constraint")),
        section("Assumptions on those", cut(_condition_rows(report.data_assumptions), "assumption")),
        section("Unknown", cut([(counted(n, "tensor"), cause) for cause, n in causes.items()], "cause")),
        f"{len(report) - causes.total() - on_data} of {counted(len(report), 'tensor')} exact"
        + (f", and {on_data} in terms of sizes that depend on data" if on_data else ""),
    ]
    return "\n\n".join(filter(None, sections))


def as_json(report: "Report") -> dict[str, Any]:
    return {
        "inputs": {name: _tensor_json(x) for name, x in report.inputs.items()},
        "values": {name: _tensor_json(x) for name, x in report.items() if name not in report.inputs},
        "constraints": _conditions_json(report.constraints),
        "assumptions": _conditions_json(report.assumptions),
        "data_sizes": {
            name: {"low": _dim_json(x.low), "high": _dim_json(x.high), "source": str(x.source)}
            for name, x in report.data_sizes.items()
        },
        "data_constraints": _conditions_json(report.data_constraints),
        "data_assumptions": _conditions_json(report.data_assumptions),
        "outputs": list(report.outputs),
        "unknown": report.unknown,
    }


def _dim_json(dim: Dim | None) -> int | str | None:
    return None if dim is None else int(dim) if dim.is_Integer else dims.to_text(dim)


def _tensor_json(x: "TensorReport") -> dict[str, Any]:
    entry = {"dtype": dtype_name(x.dtype), "shape": None if x.shape is None else [*map(_dim_json, x.shape)]}
    return entry if x.container is None else {**entry, "container": x.container}


def _conditions_json(conditions: Sequence[Constraint]) -> list[dict[str, str]]:
    return [
        {"expr": dims.to_text(x.condition), "source": str(x.source), "reason": x.reason} for x in conditions
    ]


def _tensor_lines(tensors: Mapping[str, "TensorReport"]) -> list[str]:
    return columns([(name, str(x)) for name, x in tensors.items()])


def _condition_rows(conditions: Sequence[Constraint]) -> list[tuple[str, str]]:
    return [(dims.to_text(x.condition), f"{x.source}: {x.reason}".removesuffix(": ")) for x in conditions]
