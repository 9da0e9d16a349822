"""torch's symbolic integers as dims."""

from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from torch import fx

from .. import dims
from ..context import ShapeContext
from ..dims import Dim
from ..errors import UnsupportedError
from .metadata import example_of, hint

# By class name, since torch moves these classes between its private modules.
_FUNCTIONS: dict[str, Callable[..., Dim]] = {
    "Add": dims.add,
    "Mul": dims.mul,
    "FloorDiv": dims.floordiv,
    "CleanDiv": dims.floordiv,
    "Mod": dims.mod,
    "PythonMod": dims.mod,
    "Min": dims.minimum,
    "Max": dims.maximum,
}
_ROUNDED_QUOTIENTS: dict[str, Callable[..., Dim]] = {"FloorToInt": dims.floordiv, "CeilToInt": dims.ceildiv}


def symbol_sources(graph: fx.Graph) -> dict[sympy.Symbol, fx.Node]:
    """A node that holds each symbol when the graph runs. One is added where only an input's shape has it."""
    inputs = [node for node in graph.nodes if node.op == "placeholder"]
    sources = {symbol: node for node in inputs if (symbol := _plain_symbol(example_of(node))) is not None}
    for node in inputs:
        example = example_of(node)
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
            if (symbol := _plain_symbol(size)) is not None and symbol not in sources:
                with graph.inserting_after(inputs[-1]):
                    sources[symbol] = graph.call_function(torch.ops.aten.sym_size.int, (node, axis))
                sources[symbol].meta["val"] = size
    return sources


def _plain_symbol(size: Any) -> sympy.Symbol | None:
    return size.node.expr if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol else None


class Sizes:
    """Translates the sizes of one segment, and remembers which symbols they use."""

    def __init__(self, context: ShapeContext, sources: Mapping[sympy.Symbol, fx.Node]) -> None:
        self.used: dict[sympy.Symbol, fx.Node] = {}
        """Each of our symbols, with the node that holds its value."""
        self._context = context
        self._sources = sources

    def dim(self, size: Any) -> Dim:
        return self._formula(size.node.expr) if isinstance(size, torch.SymInt) else dims.as_dim(size)

    def shape(self, tensor: Any) -> tuple[Dim, ...]:
        return tuple(map(self.dim, tensor.shape))

    def _formula(self, expression: sympy.Expr) -> Dim:
        name, operands = type(expression).__name__, expression.args
        if expression.is_Integer:
            return expression
        if expression in self._sources:
            return self._symbol(expression)
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(self._formula, operands))
        if name in ("Pow", "PowByNatural") and operands[1].is_Integer and operands[1] >= 0:
            return dims.mul(*[self._formula(operands[0])] * int(operands[1]))
        if name in _ROUNDED_QUOTIENTS and type(operands[0]).__name__ == "IntTrueDiv":
            return _ROUNDED_QUOTIENTS[name](*map(self._formula, operands[0].args))
        raise UnsupportedError(f"the size {expression} is no integer formula of the input sizes")

    def _symbol(self, theirs: sympy.Symbol) -> sympy.Symbol:
        source = self._sources[theirs]
        size = example_of(source)
        hint(size)
        least = size.node.shape_env.var_to_range[theirs].lower
        symbol = dims.symbol(theirs.name) if least >= 0 else dims.signed_symbol(theirs.name)
        if symbol not in self.used:
            self.used[symbol] = source
            # torch compiles again for the sizes 0 and 1, so no symbol here can turn out to be a broadcast.
            if least > 0:
                self._context.assume(dims.ge(symbol, int(least)), "torch guards this bound")
        return symbol
