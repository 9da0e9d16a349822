"""Ops that are defined by functions: a shape rule, and perhaps a decomposition, a gradient or a kernel.

A use of one becomes ordinary nodes: those of its decomposition, or the core ops of `ops/custom.py`.
"""

from .context import RuleContext
from .definition import TORCH_OPS, Definition
from .emission import emit, stand_ins
from .inference import infer
from .use import Use

__all__ = ["TORCH_OPS", "Definition", "RuleContext", "Use", "emit", "infer", "stand_ins"]
