"""Inputs of a model that are sequences, optionals or maps."""

from onnx import TypeProto, ValueInfoProto

from ... import dims
from ...builder import GraphBuilder
from ...errors import UnsupportedError
from ...graph import Value
from ..tensors import dtype_of
from ..values import CommonShape, Container, MapValue, OptionalValue, SequenceValue


def container_input(builder: GraphBuilder, info: ValueInfoProto) -> Container:
    """Only fixed dims are taken from the declaration: a named one may differ among a sequence's tensors."""
    ctx, owner, declared = builder.context, f"input {info.name!r}", info.type
    if declared.HasField("map_type"):
        value = dtype_of(_tensor(declared.map_type.value_type, owner).elem_type, owner)
        return MapValue(dtype_of(declared.map_type.key_type, owner), value)
    if not declared.HasField("optional_type"):
        return _sequence(builder, declared, owner)
    inner = declared.optional_type.elem_type
    content = (
        _opaque(builder, inner, owner) if inner.HasField("tensor_type") else _sequence(builder, inner, owner)
    )
    return OptionalValue(dims.ge(ctx.data_size("present", high=1), 1), content)


def _sequence(builder: GraphBuilder, declared: TypeProto, owner: str) -> SequenceValue:
    tensor = _tensor(declared.sequence_type.elem_type, owner)
    return SequenceValue(
        dtype_of(tensor.elem_type, owner), builder.context.data_size("length"), _shape(tensor)
    )


def _opaque(builder: GraphBuilder, declared: TypeProto, owner: str) -> Value:
    if (shape := _shape(declared.tensor_type)) is None:
        raise UnsupportedError(f"{owner} has no declared rank")
    sizes = [builder.context.data_size("item") if dim is None else dim for dim in shape]
    return builder.add("opaque", dtype=dtype_of(declared.tensor_type.elem_type, owner), shape=sizes)


def _tensor(declared: TypeProto, owner: str) -> TypeProto.Tensor:
    if not declared.HasField("tensor_type"):
        raise UnsupportedError(f"{owner} is not declared as a tensor, or as something that holds tensors")
    return declared.tensor_type


def _shape(tensor: TypeProto.Tensor) -> CommonShape:
    if not tensor.HasField("shape"):
        return None
    sizes = (dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    return tuple(dims.as_dim(size) if size >= 0 else None for size in sizes)
