"""Attention as one kernel, which never stores the scores."""

from ...shapes.graph import Graph
from . import formulas  # noqa: F401  (It registers the op's formula.)
from .layouts import with_layouts
from .narrowing import in_half_precision
from .recovery import with_attention


def recover(graph: Graph) -> Graph:
    """Find the attention that `graph` spells out, and tell each op how its reader wants the result."""
    return with_layouts(in_half_precision(with_attention(graph)))
