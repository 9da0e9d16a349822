"""The declared types of a model's inputs, with a symbol for each dynamic dim."""

import re
from collections.abc import Sequence

from onnx import TensorShapeProto, ValueInfoProto

from .. import dims
from ..dims import Dim
from ..errors import ModelError, UnsupportedError
from ..tensor import TensorType
from .tensors import dtype_of

_NO_NAME = re.compile(r"\s*(|\?|\*|None|-?[0-9]+)\s*")


def is_nameless(name: str) -> bool:
    """Whether this is how exporters spell a dim that they have no name for. Two such need not be equal."""
    return bool(_NO_NAME.fullmatch(name))


class InputTypes:
    """A dim's name is only a name: `past + 1` is one symbol, since such dims often have other sizes."""

    def __init__(self, inputs: Sequence[ValueInfoProto]) -> None:
        self._taken = {dim.dim_param for info in inputs for dim in info.type.tensor_type.shape.dim}
        if not all(isinstance(name, str) for name in self._taken):
            raise ModelError("the name of an input dim is not UTF-8")

    def of(self, info: ValueInfoProto) -> TensorType:
        owner, tensor = f"input {info.name!r}", info.type.tensor_type
        if not info.type.HasField("tensor_type"):
            raise UnsupportedError(f"{owner} is not declared as a tensor")
        if not tensor.HasField("shape"):
            raise UnsupportedError(f"{owner} has no declared rank")
        shape = tuple(self._dim(dim, info.name, axis) for axis, dim in enumerate(tensor.shape.dim))
        return TensorType(dtype_of(tensor.elem_type, owner), shape)

    def _dim(self, dim: TensorShapeProto.Dimension, input_name: str, axis: int) -> Dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dims.as_dim(dim.dim_value)
        if not is_nameless(dim.dim_param):
            return dims.symbol(dim.dim_param)
        name = re.sub(r"\W|^(?=\d)", "_", input_name, flags=re.ASCII) + f"_dim{axis}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return dims.symbol(name)
