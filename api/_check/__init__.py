"""`dimfuse check`: runs a model in onnxruntime, and compares every formula and constraint with the runs."""

from .command import run_check

__all__ = ["run_check"]
