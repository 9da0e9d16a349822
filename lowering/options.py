"""What `Options` change in a specialised graph: which functions are approximate, and what stays apart.

The nodes of one op of the user's program share one `Source` object. `fuse=False` keeps them from all others.
"""

from collections.abc import Iterable
from dataclasses import replace

from ..shapes.dtypes import FLOAT32, widened
from ..shapes.graph import NO_OPTIONS, Graph, Node, Value
from .decompose import decompose
from .formula import Formula, Workspace
from .indexing import axes_of, coordinates
from .ir import Apply, Load, Lookup, loads_in, walk
from .online import bare
from .op_formulas import formula_of

_APPROXIMATE = {
    "exp": "fast_exp", "log": "fast_log", "sqrt": "fast_sqrt", "div": "fast_divide",
    "sin": "fast_sin", "cos": "fast_cos", "tanh": "quick_tanh", "erf": "fast_erf",
}  # fmt: skip
_ONLY_ADDRESSING = ("reshape", "broadcast_to")


def with_options(graph: Graph) -> Graph:
    if all(node.source.options == NO_OPTIONS for node in graph.nodes):
        return graph
    return replace(graph, nodes=tuple(map(_approximate, _with_boundaries(graph))))


def may_fuse(nodes: Iterable[Node]) -> bool:
    """Whether one launch may compute all of `nodes`."""
    return len({None if node.source.options.fuse is not False else id(node.source) for node in nodes}) <= 1


def unfused(graph: Graph) -> Graph:
    """A graph in which not even the steps of one composite op share a kernel."""

    def apart(node: Node) -> Node:
        inner = {name: unfused(x) for name, x in node.attributes.items() if isinstance(x, Graph)}
        source = replace(node.source, options=node.source.options._replace(fuse=False))
        return replace(node, attributes={**node.attributes, **inner}, source=source)

    return replace(graph, nodes=tuple(map(apart, decompose(graph).nodes)))


def _with_boundaries(graph: Graph) -> Iterable[Node]:
    """The nodes, with a boundary wherever a value passes between two that may not fuse."""
    makers: dict[Value, Node] = {}
    crossed: dict[Value, Value] = {}
    for node in graph.nodes:
        apart = [x for x in node.inputs if x in makers and not may_fuse([makers[x], node])]
        for x in apart:
            if x not in crossed:
                crossed[x], maker = Value(x.type), makers[x]
                copies = maker.source.options.fuse is False and maker.op not in _ONLY_ADDRESSING
                yield Node("boundary", (x,), {"copies": copies}, (crossed[x],), maker.source)
        makers.update(dict.fromkeys(node.outputs, node))
        yield replace(node, inputs=tuple(crossed[x] if x in apart else x for x in node.inputs))


@formula_of("boundary")
def _boundary(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    """Stores what is computed. A view is read in place, unless it is itself an op that may not fuse."""
    (formula,) = operands
    is_number = not formula.body.axes and all(load.buffer.by_value for load in loads_in([formula.body]))
    gathers = any(isinstance(term, Lookup) for term in walk([formula.body]))
    is_view = isinstance(bare(formula.body), Load) and not gathers
    if is_number or (is_view and not (node.attributes["copies"] and formula.nodes)):
        return Formula(formula.shape, formula.body)
    return space.store(formula)


def _approximate(node: Node) -> Node:
    if node.source.options.fast_math and node.op in _APPROXIMATE and widened(node.output.dtype) == FLOAT32:
        return replace(node, op=_APPROXIMATE[node.op])
    return node


@formula_of(*_APPROXIMATE.values())
def _approximation(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    here = coordinates(axes_of(node.output.shape))
    body = Apply(node.output.dtype, node.op, tuple(space.read(operand, here) for operand in operands))
    return Formula.of_node(node, body, operands)
