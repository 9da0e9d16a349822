"""The ONNX ops, by family. Importing a module registers its translations."""

from . import (
    activations,
    assembly,
    creation,
    elementwise,
    indexing,
    normalization,
    products,
    reductions,
    views,
)

__all__ = [
    "activations",
    "assembly",
    "creation",
    "elementwise",
    "indexing",
    "normalization",
    "products",
    "reductions",
    "views",
]
