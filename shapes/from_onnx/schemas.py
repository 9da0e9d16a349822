"""Checks a node against ONNX's definition of its op, so that translations can trust their arguments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, cast

from onnx import AttributeProto, NodeProto, TensorProto, defs, helper

from ..dtypes import DType
from ..errors import ModelError, UnsupportedError
from ..graph import Source, Value
from .values import Container, Item


@dataclass(frozen=True, slots=True)
class _Input:
    name: str
    optional: bool
    types: frozenset[str]


@dataclass(frozen=True, slots=True)
class Schema:
    """What we need of an `OpSchema`, whose fields are slow to read."""

    version: int  # The latest opset in which the op may have changed.
    inputs: tuple[_Input, ...]  # The last one may repeat.
    input_counts: range
    output_counts: range
    attribute_types: dict[str, int]
    required: frozenset[str]

    def check(self, node: NodeProto, inputs: Sequence[Item | None], source: Source) -> None:
        if len(inputs) not in self.input_counts or len(node.output) not in self.output_counts:
            raise ModelError(f"{source} cannot have {len(inputs)} inputs and {len(node.output)} outputs")
        for position, value in enumerate(inputs):
            formal = self.inputs[min(position, len(self.inputs) - 1)]
            if value is None and not formal.optional:
                raise ModelError(f"{source} lacks its input {formal.name}")
            if isinstance(value, Value):
                if _type_name(value.dtype) not in formal.types:
                    raise ModelError(f"{source} cannot take {value.type} as its input {formal.name}")
            elif isinstance(value, Container) and not any(value.family in name for name in formal.types):
                kind = value.described(lambda dim: dim).text
                raise ModelError(f"{source} cannot take {kind} as its input {formal.name}")
        for attribute in node.attribute:
            if attribute.name not in self.attribute_types:
                raise UnsupportedError(f"{source}: the attribute {attribute.name!r} is not in this opset")
            if self.attribute_types[attribute.name] != attribute.type:
                raise ModelError(f"{source} has an attribute {attribute.name!r} of the wrong type")
        for name in sorted(self.required.difference(attribute.name for attribute in node.attribute)):
            raise ModelError(f"{source} lacks its attribute {name!r}")


@cache
def schema_for(op: str, opset: int, domain: str = "") -> Schema | None:
    """That of a standard op, or None if the op is not in that opset."""
    if not domain and op in ("MemcpyFromHost", "MemcpyToHost"):
        op = "Identity"
    if not domain and op in ("LayerNormalization", "SimplifiedLayerNormalization"):
        op, opset = "LayerNormalization", max(opset, 17)  # onnxruntime's optimiser writes both at any opset.
    try:
        schema = defs.get_schema(op, min(max(opset, 0), defs.onnx_opset_version()), domain)
    except defs.SchemaError:
        return None
    optional = defs.OpSchema.FormalParameterOption.Optional
    return Schema(
        schema.since_version if opset <= defs.onnx_opset_version() else opset,
        tuple(_Input(x.name, x.option == optional, frozenset(x.types)) for x in schema.inputs),
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        {name: int(cast(int, attribute.type)) for name, attribute in schema.attributes.items()},
        frozenset(name for name, attribute in schema.attributes.items() if attribute.required),
    )


def attributes_of(node: NodeProto, source: Source) -> dict[str, Any]:
    """The attributes as Python values, by their names in snake case."""
    attributes = {}
    for attribute in node.attribute:
        if attribute.ref_attr_name or not attribute.type or not isinstance(attribute.name, str):
            raise ModelError(f"{source} has a malformed attribute {attribute.name!r}")
        value = helper.get_attribute_value(attribute)
        attributes[snake_case(attribute.name)] = (
            value.decode(errors="replace") if attribute.type == AttributeProto.STRING else value
        )
    return attributes


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


@cache
def _type_name(dtype: DType) -> str:
    return f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()})"
