"""What the forward pass saves for the backward pass, and what that computes again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .seeding import seed_random_ops


def split_passes(joint: fx.GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
    """The forward and the backward graph, cut where the fewest bytes pass between them."""
    seed_random_ops(joint)
    _drop_detaches(joint.graph)
    joint.recompile()
    return min_cut_rematerialization_partition(joint, inputs, **options)


def _drop_detaches(graph: fx.Graph) -> None:
    """Autograd puts one after each result that it saves, and the partitioner would then store that."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        node.replace_all_uses_with(node.args[0], lambda user: user.op != "output")
        if not node.users:
            graph.erase_node(node)
