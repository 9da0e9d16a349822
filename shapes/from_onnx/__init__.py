"""The ONNX front end. `load` reads a model, and `translate` turns it into core ops."""

from .annotation import annotated
from .loading import ModelFile, ModelLike, load
from .tensors import MissingDataError
from .translation import Translation, Unknown, translate

__all__ = [
    "MissingDataError",
    "ModelFile",
    "ModelLike",
    "Translation",
    "Unknown",
    "annotated",
    "load",
    "translate",
]
