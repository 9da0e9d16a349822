"""Every formula of a page, as one table of integer operations. `assets/formulas.js` evaluates it."""

from collections.abc import Sequence

from sympy import Symbol

from dimfuse.codegen.ranges.expressions import Expression, Number, size
from dimfuse.codegen.ranges.formulas import Formulas
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim

_SIZES = range(10**18)
"""What a field of the page takes, as does `--dim`."""

Row = tuple[str | int, ...]


class FormulaTable:
    """A row is ``("int", digits)``, ``("size", position)``, or an op and the positions of earlier rows."""

    def __init__(self, symbols: Sequence[Symbol]) -> None:
        self.rows: dict[Row, int] = {}
        self.sizes = {symbol: size(position, _SIZES) for position, symbol in enumerate(symbols)}
        self._formulas = Formulas(self.sizes)
        self._symbols = tuple(symbols)
        self._known: dict[tuple[tuple[Symbol, ...], Number], int] = {}

    def of(self, formula: Dim | Condition) -> int | None:
        """Its row, or None if the input dims do not settle it."""
        return self.add(self._formulas(formula)) if dims.symbols_of(formula) <= self.sizes.keys() else None

    def add(self, number: Number, symbols: Sequence[Symbol] | None = None) -> int:
        """Its row. `symbols` are the dims that its sizes stand for, if they are not in the table's order."""
        order = self._symbols if symbols is None else tuple(symbols)
        pending = [number]  # An arena's formula is as deep as the model, which is too deep for recursion.
        while pending:
            x = pending[-1]
            if (order, x) in self._known:
                pending.pop()
            elif missing := [part for part in _parts(x) if (order, part) not in self._known]:
                pending += missing
            else:
                self._known[order, x] = self.rows.setdefault(self._row(x, order), len(self.rows))
        return self._known[order, number]

    def _row(self, x: Number, order: tuple[Symbol, ...]) -> Row:
        if isinstance(x, int):
            return "int", str(x)  # JSON's numbers lose digits beyond 2**53.
        if x.op == "size":
            (position,) = x.operands
            assert isinstance(position, int)
            return "size", self._symbols.index(order[position])
        return x.op, *(self._known[order, part] for part in x.operands)


def _parts(x: Number) -> tuple[Number, ...]:
    return x.operands if isinstance(x, Expression) and x.op != "size" else ()
