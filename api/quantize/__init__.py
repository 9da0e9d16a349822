"""Passes that run a model's matrix products in fewer bits."""

from dimfuse.quantize._int4 import int4
from dimfuse.quantize._int4_matrix import Int4Matrix
from dimfuse.quantize._int8 import int8

__all__ = ["Int4Matrix", "int4", "int8"]
