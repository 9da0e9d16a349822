"""Writes inferred types back into a model."""

from collections.abc import Mapping

from onnx import ModelProto, TypeProto, helper

from .. import dims
from ..tensor import TensorType
from .blocks import Block, read_graph
from .redeclaring import name_dims


def annotated(model: ModelProto, types: Mapping[str, TensorType | TypeProto]) -> ModelProto:
    """A copy whose outputs and `value_info` have `types`. Entries for other tensors stay as they are.

    Nameless input dims get the names that the formulas use, and unsorted nodes the order that ONNX demands.
    """
    copy = ModelProto()
    copy.CopyFrom(model)
    graph = copy.graph
    name_dims(copy)
    _sort(read_graph(graph))
    described = {info.name for info in (*graph.value_info, *graph.output)}
    for name in (name for node in graph.node for name in node.output):
        if name in types and name not in described:
            graph.value_info.add(name=name)
    for info in (*graph.value_info, *graph.output):
        match types.get(info.name):
            case TensorType() as tensor:
                _write(tensor, info.type.tensor_type)
            case TypeProto() as container:
                info.type.CopyFrom(container)
    return copy


def _sort(block: Block) -> None:
    assert block.graph is not None
    for step in block.steps:
        for body in step.bodies.values():
            _sort(body)
    positions = {tuple(step.outputs): position for position, step in enumerate(block.steps)}
    block.graph.node.sort(key=lambda node: positions[tuple(node.output)])


def _write(tensor: TensorType, entry: TypeProto.Tensor) -> None:
    entry.elem_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    entry.shape.SetInParent()  # A scalar has a shape too.
    del entry.shape.dim[tensor.rank :]
    for axis, dim in enumerate(tensor.shape):
        slot = entry.shape.dim[axis] if axis < len(entry.shape.dim) else entry.shape.dim.add()
        if dim.is_Integer and int(dim) < 2**63:
            slot.dim_value = int(dim)
        else:
            slot.dim_param = dims.to_stored_text(dim)
