"""All that a page shows, as plain data."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dimfuse._memory.data_bounds import DataBounds
from dimfuse._report.report import Report, translation_of
from dimfuse._report.tables import verdict
from dimfuse._sizes import as_size, complete_sizes, require_dims
from dimfuse._text import NO_CLOSED_FORM, printable
from dimfuse._view.calls import Call
from dimfuse._view.cases import cases_of
from dimfuse._view.formulas import FormulaTable
from dimfuse._view.graphs import Graphs
from dimfuse._view.steps import Steps
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.errors import DimfuseError, InputError
from dimfuse.shapes.graph import Source


def content(
    report: Report, plan: Callable[[Mapping[str, int], Mapping[str, int]], Call], given: Mapping[str, object]
) -> dict[str, Any]:
    """`plan` takes the sizes of the input dims, and those that depend on data.

    A model that it refuses still gets its graph, and the reason as "refusal".
    """
    table = FormulaTable(list(report.dims.values()))
    for x in (*report.constraints, *report.assumptions):
        table.of(x.condition)  # First, so that the page can try sizes on the start of the table alone.
    graphs = Graphs(report, table)
    steps = Steps(table, graphs.nodes_of)
    fixed = {name: size for name, size in given.items() if name in report.dims}
    data = {name: as_size(name, size) for name, size in given.items() if name not in fixed}  # Of data sizes.
    sizes = _sizes(report, fixed)
    cases, passes, refusal, symbols = [], [], None, dict(report.dims)
    try:
        call = plan(sizes, data)
        symbols |= {symbol.name: symbol for symbol in DataBounds.sizes_in(call.preview.graph)}
        passes = list(map(_lines, call.preview.graph.passes))
        cases = cases_of(call, sizes, steps)
    except DimfuseError as error:
        refusal = _lines(error)
    require_dims(symbols, given)
    return {
        "verdict": verdict(report),
        "dims": [{"name": printable(name), "size": str(size)} for name, size in sizes.items()],
        "conditions": list(_conditions(report, table, graphs)),
        **graphs.data(),
        "cases": cases,
        "refusal": refusal,
        "passes": passes,
        **steps.data(),
        "formulas": list(table.rows),
    }


def _lines(message: object) -> str:
    return "\n".join(map(printable, str(message).split("\n")))


def _sizes(report: Report, fixed: Mapping[str, object]) -> dict[str, int]:
    found = complete_sizes(translation_of(report).graph, list(report.dims.values()), fixed)
    sizes = {symbol.name: size for symbol, size in found.items()}
    if any(size >= 10**18 for size in sizes.values()):
        raise InputError("a size on the page can have up to 18 digits")
    if fixed:
        report.evaluate(**sizes)  # Names the constraint that they break.
    return sizes


def _conditions(report: Report, table: FormulaTable, graphs: Graphs) -> Iterator[dict[str, Any]]:
    """One that depends on data has no row."""

    def entry(kind: str, text: str, formula: Dim | Condition, source: Source, reason: str) -> dict[str, Any]:
        return {
            "kind": kind,
            "text": printable(text),
            "row": table.of(formula),
            "dims": [k for k, symbol in enumerate(table.sizes) if symbol in dims.symbols_of(formula)],
            "source": printable(str(source)),
            "nodes": graphs.nodes_of([source]),
            "reason": printable(reason),
        }

    for kind, conditions in (
        ("constraint", (*report.constraints, *report.data_constraints)),
        ("assumption", (*report.assumptions, *report.data_assumptions)),
    ):
        for x in conditions:
            yield entry(kind, dims.to_text(x.condition), x.condition, x.source, x.reason)
    for size in report.data_sizes.values():
        reason = NO_CLOSED_FORM if size.from_rounding else "only running the model tells this size"
        yield entry("data size", str(size), size.symbol, size.source, reason)
