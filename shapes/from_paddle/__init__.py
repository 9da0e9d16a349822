"""The Paddle front end, for programs in PIR's JSON. Where ONNX has the same op, its rule is used."""

from .loading import is_paddle
from .program import load

__all__ = ["is_paddle", "load"]
