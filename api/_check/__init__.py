"""`dimfuse check`: runs a model in onnxruntime, and compares every formula and constraint with the run."""

from .comparison import Outcome, check

__all__ = ["Outcome", "check"]
