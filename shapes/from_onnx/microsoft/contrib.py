"""Registers rules for ops whose schemas onnx does not have, and lets them build on the standard rules."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

from onnx import AttributeProto

from ... import dims
from ...dims import Dim, DimLike
from ...dtypes import FLOAT32
from ...errors import ModelError
from ...graph import Value
from ..call import Call
from ..registry import Translate, rule_for, translates
from ..schemas import schema_for

Optional: TypeAlias = Value | None
_Function = TypeVar("_Function", bound=Translate)

_STANDARD_OPSET = 22
_ATTRIBUTE_TYPES: dict[int, Any] = {
    AttributeProto.INT: int,
    AttributeProto.FLOAT: float,
    AttributeProto.STRING: str,
    AttributeProto.INTS: Sequence[int],
    AttributeProto.FLOATS: Sequence[float],
    AttributeProto.STRINGS: Sequence[bytes | str],
}


def contrib(*ops: str, ignoring: str = "", domain: str = "com.microsoft") -> Callable[[_Function], _Function]:
    """Like `translates`. The function's annotations stand in for a schema, and each node is held to them.

    `ignoring` names the attributes that have no bearing on shapes, for a rule that computes no values.
    """
    ignored = frozenset(ignoring.split())

    def register(function: _Function) -> _Function:
        signature = inspect.signature(function)

        def checked(node: Call, /, *inputs: Optional, **attributes: Any) -> Value | Sequence[Value]:
            attributes = {name: value for name, value in attributes.items() if name not in ignored}
            try:
                arguments = signature.bind(node, *inputs, **attributes).arguments
            except TypeError as error:
                raise node.ctx.unsupported(f"this form of the op is not supported ({error})") from None
            for name, given in arguments.items():
                parameter = signature.parameters[name]
                values = given if parameter.kind is parameter.VAR_POSITIONAL else [given]
                if parameter.kind is not parameter.VAR_KEYWORD and not _fit(values, parameter.annotation):
                    raise ModelError(f"{node.ctx.source} lacks a valid {name!r}")
            return function(node, *inputs, **attributes)

        translates(*ops, since=1, domain=domain)(checked)
        return function

    return register


def _fit(values: Sequence[Any], annotation: Any) -> bool:
    if get_origin(annotation) is Sequence:
        return all(isinstance(x, list) and _fit(x, *get_args(annotation)) for x in values)
    return all(isinstance(x, annotation) for x in values)


def standard_outputs(node: Call, op: str, /, *inputs: Optional, **attributes: Any) -> Sequence[Value]:
    """The results of a standard op, as a part of `node`. The attributes are held to that op's schema."""
    rule, schema = rule_for("", op, _STANDARD_OPSET), schema_for(op, _STANDARD_OPSET)
    assert rule is not None and schema is not None
    given = {name.replace("_", ""): value for name, value in attributes.items()}
    for name, kind in schema.attribute_types.items():
        value = given.get(name.replace("_", "").lower())
        if name in schema.required if value is None else not _fit([value], _ATTRIBUTE_TYPES[kind]):
            raise ModelError(f"{node.ctx.source} lacks a valid {name!r}")
    return rule.apply(replace(node, op=op, opset=_STANDARD_OPSET), inputs, attributes)


def standard(node: Call, op: str, /, *inputs: Optional, **attributes: Any) -> Value:
    return standard_outputs(replace(node, output_count=1), op, *inputs, **attributes)[0]


def as_float(node: Call, x: Value) -> Value:
    """A stand-in for a quantized tensor, for a standard rule that is asked only for its shapes."""
    return node.opaque(FLOAT32, x.shape)


def channels_first(node: Call, x: Value, channels_last: int) -> Value:
    if not channels_last or x.rank < 3:
        return x
    return node.emit("transpose", x, permutation=(0, -1, *range(1, x.rank - 1)))


def channels_back(node: Call, x: Value, channels_last: int) -> Value:
    if not channels_last or x.rank < 3:
        return x
    return node.emit("transpose", x, permutation=(0, *range(2, x.rank), 1))


def require_among(node: Call, dim: Dim, what: str, *allowed: DimLike) -> None:
    names = " or ".join(dims.to_text(dims.as_dim(size)) for size in allowed)
    node.ctx.require(node.ctx.either(*(dims.eq(dim, size) for size in allowed)), f"{what} must be {names}")


def number(node: Call, x: Value, what: str) -> Dim:
    """The one element of an integer tensor."""
    return node.sizes(node.scalar(x, what), what)[0]
