"""The ONNX front end. `load` reads a model, and `translate` turns it into core ops."""

from . import microsoft  # noqa: F401  (Importing it registers the translations.)
from .annotation import annotated
from .loading import ModelFile, ModelLike, load
from .redeclaring import input_dims, redeclared
from .tensors import MissingDataError
from .translation import Translation, translate
from .values import Container, Item, Unknown

__all__ = [
    "Container",
    "Item",
    "MissingDataError",
    "ModelFile",
    "ModelLike",
    "Translation",
    "Unknown",
    "annotated",
    "input_dims",
    "load",
    "redeclared",
    "translate",
]
