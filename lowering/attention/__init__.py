"""Attention."""

from ...shapes.graph import Graph


def recover(graph: Graph) -> Graph:
    return graph
