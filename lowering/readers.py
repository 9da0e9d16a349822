"""Who reads each value of a graph."""

from collections import defaultdict
from collections.abc import Mapping

from ..shapes.graph import Graph, Node, Value

Readers = Mapping[Value, list[Node]]


def readers_in(graph: Graph) -> Readers:
    """Each node once, in order. Being an output of the graph does not count."""
    readers = defaultdict(list)
    for node in graph.nodes:
        for value in dict.fromkeys(node.inputs):
            readers[value].append(node)
    return readers
