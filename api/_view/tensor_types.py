"""The distinct types of a model's tensors, and the distinct formulas in them, as the page's data."""

from typing import Any

from dimfuse._report.report import described
from dimfuse._report.tables import dtype_name
from dimfuse._text import printable
from dimfuse._view.formulas import FormulaTable
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim, Facts
from dimfuse.shapes.dtypes import COMPUTABLE, INTEGERS
from dimfuse.shapes.frontend import Composite, Unknown
from dimfuse.shapes.graph import Value

_MOST_ELEMENTS = 8


class Types:
    def __init__(self, facts: Facts, table: FormulaTable) -> None:
        self._facts, self._table = facts, table
        self._types: dict[tuple[tuple[str, Any], ...], int] = {}
        self._terms: dict[Dim, int] = {}

    def data(self) -> dict[str, Any]:
        terms = [{"text": printable(dims.to_text(x)), "row": self._table.of(x)} for x in self._terms]
        return {"types": list(map(dict, self._types)), "terms": terms}

    def add(self, item: Value | Composite | Unknown | None, *, is_declared: bool) -> int:
        """An input `is_declared`, and so keeps the names of its dims. None was never translated."""
        return self._types.setdefault(tuple(self._fields(item, is_declared).items()), len(self._types))

    def _fields(self, item: Value | Composite | Unknown | None, is_declared: bool) -> dict[str, Any]:
        if item is None:
            return {"text": "no type", "remark": "Its subgraph is never entered, or cannot run."}
        report = described(item, self._facts)
        if not isinstance(item, Value) or report.shape is None:
            return {"text": printable(str(report)), "unknown": printable(report.why_unknown or "")}
        fields = {
            "dtype": dtype_name(item.dtype),
            "shape": tuple(map(self._term, item.shape if is_declared else report.shape)),
            "itemsize": item.dtype.itemsize if item.dtype in COMPUTABLE else None,  # Others may be packed.
        }
        contents = item.type.contents
        if (
            contents is not None
            and item.dtype in INTEGERS
            and item.rank <= 1
            and contents.size <= _MOST_ELEMENTS
        ):
            fields["contents"] = tuple(self._term(self._facts.simplify(x)) for x in contents.flat)
        return fields

    def _term(self, dim: Dim) -> int:
        return self._terms.setdefault(dim, len(self._terms))
