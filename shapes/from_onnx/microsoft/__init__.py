"""The ops that onnxruntime's optimiser, quantiser and GenAI builder write.

They have no standard, so their constraints are those of onnxruntime's kernels. Importing a module
registers its translations.
"""

from . import attention, caches, convolution, fused, normalization, packing, quantized, recurrence, rotary

__all__ = [
    "attention",
    "caches",
    "convolution",
    "fused",
    "normalization",
    "packing",
    "quantized",
    "recurrence",
    "rotary",
]
