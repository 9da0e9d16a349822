"""`dimfuse check`: compares every formula and constraint with runs in onnxruntime or in Paddle."""

from .command import run_check

__all__ = ["run_check"]
