"""Which nodes we run, in which segments, and which are left to torch.

Every node has one of three roles. *Compiled* nodes are grouped into segments. *Left* nodes run in torch, in
their original order. *Floating* nodes cost nothing (views, sizes, and arithmetic on host scalars), so they
belong to nobody: each segment that needs one repeats it, and torch runs it if a result or a left node needs
it. Thus a view stays a view, with torch's strides and aliasing, and only its base leaves a segment.
"""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from numpy.exceptions import AxisError
from torch import fx

from ..errors import DimfuseError
from .metadata import example_of, is_cpu_scalar, is_view, memory_order, tensors_of
from .segment import Segment, has_translation
from .sizes import size_sources


@dataclass(frozen=True, slots=True)
class Compiled:
    segment: Segment
    outputs: list[fx.Node]


class Partition:
    """`steps` lists the segments and the left nodes, inputs and output included, in the order to run them."""

    def __init__(self, graph: fx.Graph) -> None:
        self._sources = size_sources(graph)
        self._nodes = list(graph.nodes)
        self._compiled: set[fx.Node] = set()
        self._floating: set[fx.Node] = set()
        self._host_scalars: set[fx.Node] = set()
        for node in self._nodes:
            self._assign_role(node)
        self.steps = self._steps()
        # Kernels write dense results, so one that torch lays out otherwise is torch's to compute.
        while gapped := [node for node in self._outputs() if memory_order(example_of(node)) is None]:
            for node in gapped:
                self._compiled.difference_update(_with_parts(_whole(node)))
            self.steps = self._steps()

    def _assign_role(self, node: fx.Node) -> None:
        example = example_of(node)
        if node.op != "call_function":
            if is_cpu_scalar(example) and example.dtype == torch.float64:
                self._host_scalars.add(node)
        elif isinstance(example, torch.SymInt | torch.SymBool):
            self._floating.add(node)
        elif node.target is operator.getitem:
            for role in self._compiled, self._floating:
                if node.args[0] in role:
                    role.add(node)
        elif self._can_translate(node):
            operands = [source for source in node.all_input_nodes if tensors_of(source)]
            if is_cpu_scalar(example) and self._host_scalars.issuperset(operands):
                self._host_scalars.add(node)
            (self._floating if is_view(node) or node in self._host_scalars else self._compiled).add(node)

    def _can_translate(self, node: fx.Node) -> bool:
        if not has_translation(node):
            return False
        try:
            Segment(_device(node), self._sources, inlined=lambda _: False).add(node)
        except (DimfuseError, AxisError):  # torch lets some ops on empty tensors take any dim.
            return False
        return True

    def _steps(self) -> list[Compiled | fx.Node]:
        groups = list(self._groups())
        segments = {k: self._segment(group) for k, group in enumerate(groups) if isinstance(group, list)}
        read = [source for group in groups if not isinstance(group, list) for source in group.all_input_nodes]
        read += [source.node for segment in segments.values() for source in segment.inputs]
        needed = self._through_floating(read)
        steps = [
            Compiled(segments[k], [node for node in group if node in needed]) if k in segments else group
            for k, group in enumerate(groups)
        ]
        return [step for step in steps if not isinstance(step, Compiled) or step.outputs]

    def _groups(self) -> Iterator[list[fx.Node] | fx.Node]:
        """Put each segment off until a left node needs it, so that it gathers as many nodes as it can."""
        waiting: dict[fx.Node, None] = {}
        for node in self._nodes:
            if node in self._floating or (node in self._compiled and node is not _whole(node)):
                continue
            if waiting and self._must_wait_for(node, waiting):
                yield list(waiting)
                waiting = {}
            if node in self._compiled:
                waiting.update(dict.fromkeys(_with_parts(node)))
            else:
                yield node

    def _must_wait_for(self, node: fx.Node, waiting: dict[fx.Node, None]) -> bool:
        if node in self._compiled:
            return bool(_device(node) != _device(next(iter(waiting))))
        writes = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        needs = self._through_floating(node.all_input_nodes)
        return writes or node.op == "output" or any(source in waiting for source in needs)

    def _segment(self, nodes: list[fx.Node]) -> Segment:
        device = _device(nodes[0])

        def inlined(node: fx.Node) -> bool:
            return node in self._floating and (node in self._host_scalars or _device(node) == device)

        segment = Segment(device, self._sources, inlined)
        for node in nodes:
            segment.add(node)
        return segment

    def _through_floating(self, nodes: Iterable[fx.Node]) -> set[fx.Node]:
        """`nodes`, and all that torch needs in order to compute the floating ones among them."""
        found, unexplored = set(), list(nodes)
        while unexplored:
            node = unexplored.pop()
            if node not in found:
                found.add(node)
                unexplored += node.all_input_nodes if node in self._floating else []
        return found

    def _outputs(self) -> list[fx.Node]:
        return [node for step in self.steps if isinstance(step, Compiled) for node in step.outputs]


def _device(node: fx.Node) -> torch.device:
    return tensors_of(node)[0].device


def _whole(node: fx.Node) -> fx.Node:
    """The op behind `node`, which may be one of its several results."""
    return node.args[0] if node.target is operator.getitem else node


def _with_parts(node: fx.Node) -> list[fx.Node]:
    return [node, *(user for user in node.users if user.target is operator.getitem)]
