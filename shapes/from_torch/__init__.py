"""Translation of torch's ATen graphs. Importing the modules of translations registers them."""

from . import attention, complex, creation, elementwise, indexing, layers, products, reductions, views  # noqa: F401
from .capture import compile_aten
from .stitching import RunSegment, Stitched, stitch

__all__ = ["RunSegment", "Stitched", "compile_aten", "stitch"]
