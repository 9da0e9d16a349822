"""Where only one end of a sorted order is read, the rest need not be sorted."""

from dataclasses import replace

from ...shapes import dims
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Facts
from ...shapes.graph import Graph, Node, Value
from ..readers import Readers, readers_in


def find_top_k(graph: Graph) -> Graph:
    """Replace each `argsort` of which only ends are sliced by a `top_k` for each slice."""
    sorts = [node for node in graph.nodes if node.op == "argsort"]
    if not sorts:
        return graph
    readers, outputs = readers_in(graph), set(graph.outputs)
    replaced: dict[Node, tuple[Node, ...]] = {}
    for sort in (node for node in sorts if node.output not in outputs):
        chains = [_slices(node, sort.attributes["axis"], readers, outputs) for node in readers[sort.output]]
        ends = {chain[-1]: _end(sort, chain, graph.facts) for chain in chains if chain}
        if all(chains) and all(ends.values()):
            replaced.update(ends.items())
    return replace(graph, nodes=tuple(new for old in graph.nodes for new in replaced.get(old, (old,))))


def _slices(node: Node, axis: int, readers: Readers, outputs: set[Value]) -> list[Node]:
    """The slices along `axis` from `node` on, each the only user of the one before."""
    if node.op != "slice" or node.attributes["axis"] != axis:
        return []
    following = readers[node.output]
    is_private = len(following) == 1 and node.output not in outputs
    return [node, *(_slices(following[0], axis, readers, outputs) if is_private else [])]


def _end(sort: Node, slices: list[Node], facts: Facts) -> tuple[Node, ...]:
    """Nodes that compute the last of `slices` without `sort`; none if it is not an end of the order."""
    (x,), axis, descending = sort.inputs, sort.attributes["axis"], sort.attributes["descending"]
    start, step, size = dims.ZERO, 1, slices[-1].output.shape[axis]
    for node in slices:
        start, step = (
            dims.add(start, dims.mul(node.attributes["start"], step)),
            step * node.attributes["step"],
        )
    length, builder = x.shape[axis], GraphBuilder(facts=facts.copy())
    lowest = start if step > 0 else dims.sub(dims.add(start, 1), size)

    def starts_at(place: dims.Dim) -> bool:
        return abs(step) == 1 and bool(facts.proves(dims.any_of(dims.eq(lowest, place), dims.eq(size, 0))))

    def flipped(value: Value) -> Value:
        count = value.shape[axis]
        return builder.add("slice", value, axis=axis, start=dims.sub(count, 1), step=-1, size=count)

    with builder.at(sort.source):
        if starts_at(dims.ZERO):
            found = builder.add("top_k", x, axis=axis, descending=descending, size=size)
        elif starts_at(dims.sub(length, size)):
            # Read from its end, the order is the opposite one of the flipped input, ties included.
            found = builder.add("top_k", flipped(x), axis=axis, descending=not descending, size=size)
            last = builder.add("from_dims", dims=(dims.sub(length, 1),), shape=(), dtype=found.dtype)
            found, step = builder.add("sub", last, found), -step
        else:
            return ()
        found = found if step > 0 else flipped(found)
    *steps, final = builder.finish([found]).nodes
    return *steps, replace(final, outputs=slices[-1].outputs)
