"""Picks the front end for a model."""

from os import PathLike
from pathlib import Path

from dimfuse._plugins import load_installed_plugins
from dimfuse.shapes import from_onnx, from_paddle
from dimfuse.shapes.from_onnx import ModelLike as ModelLike
from dimfuse.shapes.frontend import Program


def load(model: ModelLike) -> Program:
    """A file's contents decide. What is not Paddle's goes to ONNX, which tells what is wrong with it."""
    load_installed_plugins()
    if isinstance(model, str | PathLike) and from_paddle.is_paddle(Path(model)):
        return from_paddle.load(Path(model))
    return from_onnx.OnnxProgram(from_onnx.load(model))
