"""The core ops, by family. Importing a module registers its shape rules and NumPy evaluations."""

from . import arithmetic, composites, floats, indexing, logic, matmul, opaque, reductions, sources, views

__all__ = [
    "arithmetic",
    "composites",
    "floats",
    "indexing",
    "logic",
    "matmul",
    "opaque",
    "reductions",
    "sources",
    "views",
]
