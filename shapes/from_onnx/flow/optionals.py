"""Optionals. From opset 18, their ops also take a plain tensor or sequence, which is always there."""

from onnx import TypeProto

from ... import contents, dims, idioms
from ...dtypes import BOOL
from ...graph import Value
from ..call import Call
from ..values import Absent, Item, OptionalValue, SequenceValue
from .registry import handles


@handles("Optional")
def optional(node: Call, x: Value | SequenceValue | None = None, *, type: TypeProto | None = None) -> Item:
    if x is not None:
        return OptionalValue(dims.TRUE, x)
    if type is None:
        raise node.ctx.error("it needs an input or a type")
    if type.HasField("sequence_type"):
        dtype = node.dtype(type.sequence_type.elem_type.tensor_type.elem_type)
        return OptionalValue(dims.FALSE, SequenceValue.of(dtype, []))
    return OptionalValue(dims.FALSE, Absent(node.dtype(type.tensor_type.elem_type)))


@handles("OptionalHasElement")
def has_element(node: Call, x: Item | None = None) -> Item:
    if isinstance(x, OptionalValue):
        return idioms.scalar(node.builder, contents.flag(node.ctx, x.present), BOOL)
    return node.builder.constant(x is not None, BOOL)


@handles("OptionalGetElement")
def get_element(node: Call, x: Item) -> Item:
    if not isinstance(x, OptionalValue):
        return x
    node.ctx.require(x.present, "the optional must not be empty")
    if isinstance(x.content, Absent):
        raise node.ctx.error("the optional must not be empty")
    return x.content
