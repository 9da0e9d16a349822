"""Writes inferred types back into a model."""

from collections.abc import Mapping

from onnx import ModelProto, TypeProto, helper

from .. import dims
from ..tensor import TensorType


def annotated(model: ModelProto, types: Mapping[str, TensorType]) -> ModelProto:
    """A copy whose outputs and `value_info` have `types`. Entries for other tensors stay as they are."""
    copy = ModelProto()
    copy.CopyFrom(model)
    graph = copy.graph
    described = {info.name for info in (*graph.value_info, *graph.output)}
    for name in (name for node in graph.node for name in node.output):
        if name in types and name not in described:
            graph.value_info.add(name=name)
    for info in (*graph.value_info, *graph.output):
        if info.name in types:
            _write(types[info.name], info.type.tensor_type)
    return copy


def _write(tensor: TensorType, entry: TypeProto.Tensor) -> None:
    entry.elem_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    entry.shape.SetInParent()  # A scalar has a shape too.
    del entry.shape.dim[tensor.rank :]
    for axis, dim in enumerate(tensor.shape):
        slot = entry.shape.dim[axis] if axis < len(entry.shape.dim) else entry.shape.dim.add()
        if dim.is_Integer and int(dim) < 2**63:
            slot.dim_value = int(dim)
        else:
            slot.dim_param = dims.to_text(dim)
