"""A report as text for people, and as JSON for programs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dimfuse._text import NO_CLOSED_FORM, columns, counted, section
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.dtypes import DType
from dimfuse.shapes.graph import Constraint, DataSize
from dimfuse.shapes.tensor import shape_text

if TYPE_CHECKING:
    from dimfuse._report.report import Report, TensorReport

INNER_TENSORS = "Tensors"
_ROWS_SHOWN = 5  # Of the lists that can grow with the model.


def dtype_name(dtype: DType | None) -> str | None:
    return None if dtype is None else "string" if dtype.kind == "O" else dtype.name


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]
    noun: str = ""
    """What a row is, if there may be so many that a short table cuts them."""


def as_table(report: "Report", every: bool) -> str:
    def lines(part: Section) -> list[str]:
        if every or not part.noun or len(part.rows) <= _ROWS_SHOWN + 1:
            return columns(part.rows)
        rest = counted(len(part.rows) - _ROWS_SHOWN, f"more {part.noun}")
        return columns([*part.rows[:_ROWS_SHOWN], ("...", rest)])

    parts = (section(part.title, lines(part)) for part in sections(report, every))
    return "\n\n".join([*filter(None, parts), verdict(report)])


def sections(report: "Report", every: bool) -> list[Section]:
    ends = {*report.inputs, *report.outputs}
    inner = {name: x for name, x in report.items() if every and name not in ends}
    causes, made = Counter(report.unknown.values()), report.data_sizes.values()
    rounded = [(str(x), f"{x.source}: {NO_CLOSED_FORM}") for x in made if x.from_rounding]
    from_data = [(str(x), str(x.source)) for x in made if not x.from_rounding]
    return [
        Section("Inputs", _tensor_rows(report.inputs)),
        Section("Dims whose names are in quotes", _quoted_name_rows(report)),
        Section("Input dims that were found to be equal", _equality_rows(report), "pair"),
        Section(INNER_TENSORS, _tensor_rows(inner)),
        Section("Outputs", _tensor_rows(report.outputs)),
        Section("On a mesh, with the part of its first rank", _mesh_rows(report), "tensor"),
        Section(
            "Constraints of the known part" if causes else "Constraints",
            _condition_rows(report.constraints) or [("none",)],
        ),
        Section("Assumptions", _condition_rows(report.assumptions)),
        Section("Sizes that depend on rounding", rounded, "size"),
        Section("Sizes that depend on data", from_data, "size"),
        Section("Constraints on those", _condition_rows(report.data_constraints), "constraint"),
        Section("Assumptions on those", _condition_rows(report.data_assumptions), "assumption"),
        Section("Unknown", [(counted(n, "tensor"), cause) for cause, n in causes.items()], "cause"),
    ]


def verdict(report: "Report") -> str:
    """How many of its shapes are exact."""
    rounded = {x.symbol for x in report.data_sizes.values() if x.from_rounding}
    inexact = [symbols for x in report.values() if (symbols := _made_symbols(x))]
    on_data = sum(not symbols <= rounded for symbols in inexact)
    on_rounding = len(inexact) - on_data
    return (
        f"{len(report) - len(report.unknown) - len(inexact)} of {counted(len(report), 'tensor')} exact"
        + (f", and {on_rounding} in terms of sizes that depend on rounding" if on_rounding else "")
        + (f", and {on_data} in terms of sizes that depend on data" if on_data else "")
    )


def as_json(report: "Report") -> dict[str, Any]:
    equalities = [{**x._asdict(), "source": str(x.source)} for x in report.equalities]
    distributed = {
        name: {
            "mesh": x.process_mesh.mesh.tolist(),
            "dim_names": x.process_mesh.dim_names,
            "placements": [*map(repr, x.placements)],
            "local_shape": [*map(_dim_json, x.local_shape())],
        }
        for name, x in report.distributed.items()
    }
    return {
        "inputs": {name: _tensor_json(x) for name, x in report.inputs.items()},
        "values": {name: _tensor_json(x) for name, x in report.items() if name not in report.inputs},
        "constraints": _conditions_json(report.constraints),
        "assumptions": _conditions_json(report.assumptions),
        "data_sizes": {name: _size_json(x) for name, x in report.data_sizes.items()},
        "data_constraints": _conditions_json(report.data_constraints),
        "data_assumptions": _conditions_json(report.data_assumptions),
        "outputs": list(report.outputs),
        "unknown": report.unknown,
        **({"equalities": equalities} if equalities else {}),
        **({"distributed": distributed} if distributed else {}),
    }


def _dim_json(dim: Dim | None) -> int | str | None:
    return None if dim is None else int(dim) if dim.is_Integer else dims.to_stored_text(dim)


def _size_json(x: DataSize) -> dict[str, Any]:
    entry = {"low": _dim_json(x.low), "high": _dim_json(x.high), "source": str(x.source)}
    return {**entry, "reason": NO_CLOSED_FORM} if x.from_rounding else entry


def _tensor_json(x: "TensorReport") -> dict[str, Any]:
    entry = {"dtype": dtype_name(x.dtype), "shape": None if x.shape is None else [*map(_dim_json, x.shape)]}
    return entry if x.container is None else {**entry, "container": x.container}


def _conditions_json(conditions: Sequence[Constraint]) -> list[dict[str, str]]:
    return [
        {"expr": dims.to_stored_text(x.condition), "source": str(x.source), "reason": x.reason}
        for x in conditions
    ]


def _made_symbols(x: "TensorReport") -> set[dims.Symbol]:
    """Those in its shape that are no input dims."""
    inexact = filter(dims.depends_on_data, x.shape or ())
    return {symbol for dim in inexact for symbol in dims.symbols_of(dim) if dims.depends_on_data(symbol)}


def _quoted_name_rows(report: "Report") -> list[tuple[str, str]]:
    """A name such as ``past + 1`` looks like a formula, so the reader is told the first axis that has it."""
    places: dict[str, str] = {}
    for name, x in report.inputs.items():
        for axis, dim in enumerate(x.shape or ()):
            if dim.is_Symbol and (text := dims.to_text(dim)) != dim.name:
                places.setdefault(text, f"the name of axis {axis} of {name!r}, not a formula")
    return list(places.items())


def _equality_rows(report: "Report") -> list[tuple[str, str]]:
    return [
        (f"axis {x.axis} of {x.input!r} and axis {x.other_axis} of {x.other_input!r}", str(x.source))
        for x in report.equalities
    ]


def _mesh_rows(report: "Report") -> list[tuple[str, str, str]]:
    return [(name, shape_text(x.local_shape()), repr(x)) for name, x in report.distributed.items()]


def _tensor_rows(tensors: Mapping[str, "TensorReport"]) -> list[tuple[str, str]]:
    return [(name, str(x)) for name, x in tensors.items()]


def _condition_rows(conditions: Sequence[Constraint]) -> list[tuple[str, str]]:
    return [(dims.to_text(x.condition), f"{x.source}: {x.reason}".removesuffix(": ")) for x in conditions]
