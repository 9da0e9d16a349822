"""Recognises a tensor that is ``(bytes - zero) * scale``."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import FLOAT32, INT8, INT32, UINT8, DType, widened
from ...shapes.graph import Node, Value

Makers = Mapping[Value, Node]


class Quantized(NamedTuple):
    """The parameters broadcast onto `levels`."""

    levels: Value
    """Of int8 or uint8."""
    zero: Value | None = None
    """Of the same type. None if it is known to be 0."""
    scale: Value | None = None
    """Of float32. None for a tensor of int32."""


def quantized(builder: GraphBuilder, x: Value, makers: Makers) -> Quantized | None:
    """`builder` gets the views that `x` was read through."""
    node = makers.get(x)
    if node is None or widened(x.dtype) not in (INT32, FLOAT32):
        return None
    if node.op in ("transpose", "reshape", "narrow"):
        source = quantized(builder, node.inputs[0], makers)
        return source if source is None or node.op == "narrow" else _viewed(builder, node, source)
    return _centred(builder, node, makers) if x.dtype == INT32 else _scaled(builder, node, makers)


def is_constant_along(parameter: Value | None, *axes: int) -> bool:
    """The axes count from the end."""
    return parameter is None or all(parameter.shape[axis] == 1 for axis in axes if -axis <= parameter.rank)


def _centred(builder: GraphBuilder, node: Node, makers: Makers) -> Quantized | None:
    if levels := _as_bytes(builder, node.output, makers, (INT8, UINT8)):
        return Quantized(levels)
    if node.op != "sub":
        return None
    levels = _as_bytes(builder, node.inputs[0], makers, (INT8, UINT8))
    zero = levels and _as_bytes(builder, node.inputs[1], makers, [levels.dtype])
    if not (levels and zero and _same_shape(builder, levels, node.output)):
        return None
    return Quantized(levels, None if _is_zero(node.inputs[1], makers) else zero)


def _scaled(builder: GraphBuilder, node: Node, makers: Makers) -> Quantized | None:
    if node.op != "mul" or node.output.dtype != FLOAT32:
        return None
    steps, scale = node.inputs
    cast = makers.get(steps)
    if cast is None or cast.op != "cast" or cast.inputs[0].dtype != INT32:
        return None
    centred = quantized(builder, cast.inputs[0], makers)
    return centred._replace(scale=scale) if centred and _same_shape(builder, steps, node.output) else None


def _viewed(builder: GraphBuilder, view: Node, source: Quantized) -> Quantized | None:
    def moved(x: Value) -> Value:
        if view.op == "reshape":
            return builder.add("reshape", x, shape=())
        aligned = idioms.unsqueeze(builder, x, range(view.output.rank - x.rank))
        return builder.add("transpose", aligned, **view.attributes)

    levels, *parameters = source
    if view.op == "reshape" and any(x and x.type.size != dims.ONE for x in parameters):
        return None
    assert levels is not None
    return Quantized(builder.add(view.op, levels, **view.attributes), *(x and moved(x) for x in parameters))


def _as_bytes(builder: GraphBuilder, x: Value, makers: Makers, dtypes: Sequence[DType]) -> Value | None:
    """The same values in one of `dtypes`, if `x` was widened from that, or is a constant that fits."""
    node = makers.get(x)
    if node and node.op == "constant":
        array = node.attributes["value"]
        fitting = (dtype for dtype in dtypes if np.array_equal(array.astype(dtype), array))
        return next((builder.constant(array, dtype) for dtype in fitting), None)
    return node.inputs[0] if node and node.op == "cast" and node.inputs[0].dtype in dtypes else None


def _same_shape(builder: GraphBuilder, a: Value, b: Value) -> bool:
    return a.rank == b.rank and all(map(builder.context.proves_equal, a.shape, b.shape))


def _is_zero(x: Value, makers: Makers) -> bool:
    node = makers.get(x)
    if node and node.op in ("reshape", "cast"):
        return _is_zero(node.inputs[0], makers)
    return bool(node and node.op == "constant" and not node.attributes["value"].any())
