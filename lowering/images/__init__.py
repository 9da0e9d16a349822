"""Convolutions and pooling."""

from ...shapes.graph import Graph


def rewrite(graph: Graph) -> Graph:
    return graph
