"""Passes over a graph: patterns with their replacements, and compile options for chosen ops."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from ...shapes.graph import Graph
from .choosing import Choice
from .recognition import Recogniser
from .sweep import Rewrite
from .values import NOTHING_KNOWN, Known

__all__ = ["Choice", "Known", "Pass", "Recogniser", "Rewrite", "apply_all"]


@runtime_checkable
class Pass(Protocol):
    @property
    def name(self) -> str: ...

    def apply(self, graph: Graph, known: Known = NOTHING_KNOWN) -> Graph:
        """A graph with the same inputs and outputs, and with one more report in `passes`."""


def apply_all(passes: Iterable[Pass], graph: Graph, known: Known = NOTHING_KNOWN) -> Graph:
    for one in passes:
        graph = one.apply(graph, known)
    return graph
