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


def size_sources(graph: fx.Graph) -> dict[sympy.Expr, fx.Node]:
    """Edit `graph` so that sizes are known before any op runs where they can be. Returns a node for each."""
    inputs = [node for node in graph.nodes if node.op == "placeholder"]
    for node in inputs:
        example = example_of(node)
        for axis, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
            if isinstance(size, torch.SymInt):
                with graph.inserting_after(inputs[-1]):
                    graph.call_function(torch.ops.aten.sym_size.int, (node, axis)).meta["val"] = size
    early = set(inputs)
    sources: dict[sympy.Expr, fx.Node] = {}
    for node in graph.nodes:
        example = example_of(node)
        if isinstance(example, torch.SymInt) and not early.issuperset(node.all_input_nodes):
            _compute_from(sources, node)
        if isinstance(example, torch.SymInt | torch.SymFloat) and early.issuperset(node.all_input_nodes):
            early.add(node)
            if isinstance(example, torch.SymInt):
                sources.setdefault(example.node.expr, node)
    return sources


def _compute_from(sources: Mapping[sympy.Expr, fx.Node], node: fx.Node) -> None:
    """Compute a size by its formula. To ask a tensor for it, that tensor would have to be stored."""
    sizes = Sizes(ShapeContext(), sources)
    try:
        formula = sizes.dim(example_of(node))
    except UnsupportedError:
        return
    evaluate = sympy.lambdify(list(sizes.used), formula, "math", dummify=True)

    def size(*values: int) -> int:
        return int(evaluate(*values))

    node.target, node.args, node.kwargs = size, tuple(sizes.used.values()), {}


class Sizes:
    """Translates the sizes of one segment, and remembers which symbols they use."""

    def __init__(self, context: ShapeContext, sources: Mapping[sympy.Expr, fx.Node]) -> None:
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
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(self._formula, operands))
        if name in ("Pow", "PowByNatural") and operands[1].is_Integer and operands[1] >= 0:
            return dims.mul(*[self._formula(operands[0])] * int(operands[1]))
        if name in _ROUNDED_QUOTIENTS and type(operands[0]).__name__ == "IntTrueDiv":
            return _ROUNDED_QUOTIENTS[name](*map(self._formula, operands[0].args))
        if expression in self._sources:
            return self._symbol(expression)
        raise UnsupportedError(f"the size {expression} is no integer formula of the input sizes")

    def _symbol(self, theirs: sympy.Expr) -> sympy.Symbol:
        """One of torch's symbols, or a size that Python computes for us, such as ``int(1.5*s)``."""
        source = self._sources[theirs]
        size = example_of(source)
        hint(size)  # Refuses a size that depends on values.
        least = size.node.shape_env.bound_sympy(theirs).lower
        name = theirs.name if theirs.is_Symbol else source.name
        symbol = dims.symbol(name) if least >= 0 else dims.signed_symbol(name)
        if symbol not in self.used:
            self.used[symbol] = source
            # torch compiles again for the sizes 0 and 1, so no symbol here can turn out to be a broadcast.
            if least > 0:
                self._context.assume(dims.ge(symbol, int(least)), "torch guards this bound")
        return symbol
