"""Reverse-mode derivatives of graphs. A gradient is core ops too, so it fuses, and has a gradient itself.

Importing the modules of rules registers them.
"""

from . import (  # noqa: F401
    complex,
    composites,
    custom,
    elementwise,
    flow,
    indexing,
    placing,
    products,
    reductions,
    scans,
    views,
    windows,
)
from .registry import NO_GRADIENT, RULES, gradient, node_gradient
from .residuals import split
from .sweep import is_differentiable, pull_back, variable, vector_jacobian_product

__all__ = [
    "NO_GRADIENT",
    "RULES",
    "gradient",
    "is_differentiable",
    "node_gradient",
    "pull_back",
    "split",
    "variable",
    "vector_jacobian_product",
]
