"""The core ops, by family. Importing a module registers its shape rules and NumPy evaluations."""

from . import (
    arithmetic,
    composites,
    floats,
    indexing,
    logic,
    matmul,
    opaque,
    reductions,
    scans,
    scatter,
    sources,
    views,
    windows,
)

__all__ = [
    "arithmetic",
    "composites",
    "floats",
    "indexing",
    "logic",
    "matmul",
    "opaque",
    "reductions",
    "scans",
    "scatter",
    "sources",
    "views",
    "windows",
]
