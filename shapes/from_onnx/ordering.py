"""Puts a graph's nodes in execution order, and checks that every tensor has exactly one origin."""

import heapq
from collections import defaultdict
from collections.abc import Container, Sequence

from onnx import NodeProto

from ..errors import ModelError
from ..graph import Source


def source_of(node: NodeProto) -> Source:
    """A node without a name goes by that of its first output."""
    return Source(node.op_type, node.name or next(iter(node.output), ""))


def execution_order(nodes: Sequence[NodeProto], given: Container[str]) -> list[NodeProto]:
    """The file's own order, wherever that is a valid one. `given` has the names that need no node."""
    producers = _producers(nodes, given)
    readers: defaultdict[int, list[int]] = defaultdict(list)
    waiting = [0] * len(nodes)
    for position, node in enumerate(nodes):
        for name in filter(None, node.input):
            if name in producers:
                readers[producers[name]].append(position)
                waiting[position] += 1
            elif name not in given:
                raise ModelError(f"{source_of(node)} reads {name!r}, which nothing defines")
    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        position = heapq.heappop(ready)
        order.append(nodes[position])
        for reader in readers[position]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise ModelError(f"the graph has a cycle, at or before {source_of(stuck)}")
    return order


def _producers(nodes: Sequence[NodeProto], given: Container[str]) -> dict[str, int]:
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        require_text(node.name, node.op_type, node.domain, *node.output)
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise ModelError(f"{source_of(node)} defines {name!r}, which is defined already")
            producers[name] = position
    return producers


def require_text(*names: object) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for name in names:
        if not isinstance(name, str):
            raise ModelError(f"the name {name!r} is not UTF-8")
