"""A cotangent goes back to where its operand lay."""

from collections.abc import Sequence

from ...shapes.builder import GraphBuilder
from ...shapes.graph import Node
from ...shapes.ops.placing import PLACING
from .registry import Cotangents, node_gradient


@node_gradient(*PLACING)
def reshard(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    assert given[0] is not None
    back = builder.add("reshard_like", given[0], node.inputs[0]) if wanted[0] else None
    return [back, None][: len(node.inputs)]
