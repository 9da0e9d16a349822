"""Users' CUDA kernels. Each is a routine whose operands lie in memory, and whose scheduler is the user's."""

from . import routine  # noqa: F401  (Importing it registers the formulas.)
from .source import CudaKernel

__all__ = ["CudaKernel"]
