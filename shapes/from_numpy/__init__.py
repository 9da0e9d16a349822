"""Tracing of NumPy code. Importing the modules of functions registers them."""

from . import assembly, complex, creation, indexing, ordered, products, reductions, selection, ufuncs, views  # noqa: F401
from .scalars import Size, Traced
from .tensor import Tensor
from .tracing import trace

__all__ = ["Size", "Tensor", "Traced", "trace"]
