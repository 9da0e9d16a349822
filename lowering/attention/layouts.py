"""Have attention store its result in the order in which it will be read, so that no copy follows."""

from collections.abc import Mapping
from dataclasses import replace

from ...shapes.graph import Graph, Node, Value
from ...shapes.ops.attention import Layout
from ..readers import Readers, readers_in


def with_layouts(graph: Graph) -> Graph:
    if all(node.op != "attention" for node in graph.nodes):
        return graph
    readers, orders = readers_in(graph), dict(zip(graph.outputs, graph.output_orders, strict=True))

    def laid_out(node: Node) -> Node:
        return replace(node, attributes={**node.attributes, "layout": _layout(node.output, readers, orders)})

    return replace(graph, nodes=tuple(laid_out(n) if n.op == "attention" else n for n in graph.nodes))


def _layout(value: Value, readers: Readers, orders: Mapping[Value, tuple[int, ...] | None]) -> Layout | None:
    """Follows the views of `value`: first reshapes of its leading axes, then transposes."""
    shape, axes = value.shape, tuple(range(value.rank))
    while value not in orders and len(readers[value]) == 1:
        (reader,) = readers[value]
        if reader.op == "transpose":
            axes = tuple(axes[k] for k in reader.attributes["permutation"])
        elif reader.op == "reshape" and list(axes) == sorted(axes) and reader.output.shape[-2:] == shape[-2:]:
            shape, axes = reader.output.shape, tuple(range(reader.output.rank))
        elif not (reader.op in ("cast", "narrow", "reshape") and reader.output.shape == value.shape):
            break
        value = reader.output
    order = tuple(axes[k] for k in orders.get(value) or range(len(axes)))
    return (shape, order) if order[-1] == len(shape) - 1 else None  # The kernel stores contiguous rows.
