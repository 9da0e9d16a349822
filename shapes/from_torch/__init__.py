"""Translation of torch's ATen graphs. Importing the modules of translations registers them, and loads torch."""

from . import creation, elementwise, indexing, layers, reductions, views  # noqa: F401
from .decompositions import decompositions
from .stitching import Stitched, stitch

__all__ = ["Stitched", "decompositions", "stitch"]
