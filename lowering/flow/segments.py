"""Segments as plain graphs, which say all that the planner needs to know and nothing that may be false."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from ...shapes import contents, dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import INT64
from ...shapes.graph import Constraint, Graph, Node, Value
from ...shapes.liveness import formulas_of
from ...shapes.tensor import TensorType
from .program import Join, Segment
from .recipes import inputs_of

_STACKED_AT_ONCE, _JOINED_AT_ONCE = (8, 2, 1), (8, 2)


def segment_of(
    nodes: Sequence[Node],
    writes: Sequence[Value],
    checked: Iterable[Constraint],
    orders: Mapping[Value, tuple[int, ...] | None],
) -> Segment:
    """`checked` has the conditions that are known to hold when it runs. Those of later sizes may yet fail."""
    reads = inputs_of(nodes)
    formulas = dict.fromkeys(formula for node in nodes for formula in formulas_of(node))
    symbols = dict.fromkeys(x for formula in formulas for x in sorted(dims.symbols_of(formula), key=str))
    shown = {dim for value in reads for dim in value.shape}
    sizes = tuple(symbol for symbol in symbols if symbol not in shown)
    holding = tuple(x for x in checked if dims.symbols_of(x.condition) <= symbols.keys())
    facts = dims.Facts()
    facts.declare(*symbols)
    with suppress(dims.ContradictionError):  # In a branch that no call can take.
        for known in holding:
            facts.assume(known.condition)
    graph = Graph(
        inputs=(*reads, *(Value(TensorType(INT64, (), contents.pack([x], ())), x.name) for x in sizes)),
        nodes=tuple(nodes),
        outputs=tuple(writes),
        facts=facts,
        constraints=(),
        assumptions=(),
        guards=holding,  # Which lowering relies on, and no call checks again.
        output_orders=tuple(map(orders.get, writes)),
    )
    return Segment(graph, reads, sizes)


def join_of(node: Node) -> Join:
    stack = node.attributes["stack"]
    stacking = {parts: _joined(node, parts, stack=True) for parts in _STACKED_AT_ONCE if stack}
    return Join(node, stacking, {parts: _joined(node, parts, stack=False) for parts in _JOINED_AT_ONCE})


def copy_of(value: Value) -> Segment:
    """Makes a fresh array of any tensor of that type and rank."""
    builder = GraphBuilder()
    x = builder.input(
        "x", TensorType(value.dtype, tuple(dims.symbol(f"x.shape[{k}]") for k in range(value.rank)))
    )
    return Segment(builder.finish([x]), (x,), ())


def _joined(node: Node, count: int, *, stack: bool) -> Segment:
    builder, result, axis = GraphBuilder(), node.output, node.attributes["along"]
    shape = [dim if dim.is_Integer else dims.symbol(f"size[{k}]") for k, dim in enumerate(result.shape)]
    parts = []
    with builder.at(node.source):
        for position in range(count):
            shape[axis] = dims.symbol(f"length[{position}]")
            own = tuple(dim for k, dim in enumerate(shape) if k != axis or not stack)
            parts.append(builder.input(f"part {position}", TensorType(result.dtype, own)))
        rows = [idioms.unsqueeze(builder, part, [axis]) for part in parts] if stack else parts
        return Segment(builder.finish([builder.add("concat", *rows, axis=axis)]), tuple(parts), ())
