"""The ONNX front end. `load` reads a model, and `translate` turns it into core ops."""

from . import microsoft  # noqa: F401  (Importing it registers the translations.)
from .annotation import annotated
from .loading import ModelFile, ModelLike, load
from .program import OnnxProgram
from .redeclaring import input_dims
from .tensors import MissingDataError
from .translation import translate

__all__ = [
    "MissingDataError",
    "ModelFile",
    "ModelLike",
    "OnnxProgram",
    "annotated",
    "input_dims",
    "load",
    "translate",
]
