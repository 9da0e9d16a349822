"""What a backward pass keeps of the forward pass, when it runs in a later call."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...shapes.dtypes import LIST
from ...shapes.graph import Graph, Node, Value
from ...shapes.liveness import data_sizes_in, without_dead_nodes
from ...shapes.registry import op_named

_FUSED = frozenset(
    {"reshape", "transpose", "broadcast_to", "slice", "concat", "gather", "unfold"}
    | {"softmax", "log_softmax", "layer_norm", "rms_norm"}
)
"""Beside elementwise ops, those that cost no more to compute in a kernel than their results cost to read."""


def split(joint: Graph, forward: Collection[Node]) -> tuple[Sequence[Value], Graph]:
    """The residuals, and the graph that takes them after the inputs of `joint` and gives its outputs."""
    costly = {node for node in forward if _is_worth_keeping(node)}
    backward = without_dead_nodes(replace(joint, nodes=tuple(x for x in joint.nodes if x not in costly)))
    read = {*backward.outputs, *(value for node in backward.nodes for value in node.inputs)}
    residuals = [value for node in joint.nodes if node in costly for value in node.outputs if value in read]
    return residuals, replace(backward, inputs=(*joint.inputs, *residuals))


def _is_worth_keeping(node: Node) -> bool:
    """Data sizes cannot pass between calls, so all that has to do with them is computed again."""
    if node.binds or any(x.dtype == LIST or data_sizes_in(x.shape) for x in node.outputs):
        return False
    if all(x.type.contents is not None for x in node.outputs):
        return False
    return node.on_host or not (not node.inputs or node.op in _FUSED or op_named(node.op).elementwise)
