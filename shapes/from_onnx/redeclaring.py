"""Names, renames and fixes the dims of a model's inputs."""

from collections.abc import Iterator, Mapping

from onnx import ModelProto, TensorShapeProto

from .. import dims
from ..errors import UnsupportedError
from .inputs import InputTypes
from .loading import ModelFile
from .walking import graphs_of


def input_dims(model: ModelProto) -> dict[str, dims.Symbol]:
    """The symbol of each dynamic dim of the input tensors, by name."""
    return {symbol.name: symbol for _, symbol in _dynamic_dims(model)}


def name_dims(model: ModelProto) -> None:
    """Give each nameless input dim the name that formulas have for it."""
    for slot, symbol in list(_dynamic_dims(model)):
        slot.dim_param = symbol.name


def redeclared(model: ModelFile, changes: Mapping[str, int | str]) -> ModelFile:
    copy = ModelProto()
    copy.CopyFrom(model.proto)
    name_dims(copy)
    for graph in graphs_of(copy):
        for info in (*graph.input, *graph.value_info, *graph.output):
            for slot in info.type.tensor_type.shape.dim:
                match changes.get(slot.dim_param):
                    case int(size):
                        slot.dim_value = size
                    case str(name):
                        slot.dim_param = name
    return ModelFile(copy, model.path)


def _dynamic_dims(model: ModelProto) -> Iterator[tuple[TensorShapeProto.Dimension, dims.Symbol]]:
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    infos = [info for info in graph.input if info.name not in stored]
    types = InputTypes(infos)
    for info in infos:
        try:
            shape = types.of(info).shape
        except UnsupportedError:
            continue
        slots = zip(info.type.tensor_type.shape.dim, shape, strict=True)
        yield from ((slot, dim) for slot, dim in slots if dim.is_Symbol)
