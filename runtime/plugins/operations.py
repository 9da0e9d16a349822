"""Nodes as a plug-in sees them: at fixed sizes, and with fewer kinds of op."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from sympy import Symbol

from ...shapes import dims
from ...shapes.dtypes import Array
from ...shapes.errors import InputError
from ...shapes.graph import Node
from ...shapes.registry import map_dims, op_named
from ..operation import Operand, Operation

_SAME_AT_EQUAL_SIZE = frozenset(
    {"broadcast_to", "cast", "concat", "custom_gradient", "reshape", "stop_gradient", "sum"}
)


def operation_of(node: Node, inputs: Sequence[Operand], sizes: Mapping[Symbol, int]) -> Operation:
    attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, sizes))
    operation = Operation(
        name="cast" if node.op == "narrow" else node.op,
        inputs=tuple(inputs),
        output=Operand(node.output.dtype, tuple(dims.evaluate(dim, sizes) for dim in node.output.shape)),
        attributes=MappingProxyType({**op_named(node.op).defaults, **attributes}),
    )
    return _as_sum(operation) if node.op == "reduce_as" else operation


def evaluate(operation: Operation, operands: Sequence[Array], source: object) -> Array:
    try:
        return op_named(operation.name).evaluate(*operands, **operation.attributes)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _as_sum(operation: Operation) -> Operation:
    (x,), shape = operation.inputs, operation.output.shape
    padded = (1,) * (len(x.shape) - len(shape)) + shape
    axes = tuple(k for k, size in enumerate(x.shape) if size != padded[k])
    attributes = MappingProxyType({"axes": axes, "keepdims": True})
    return replace(operation, name="sum", output=Operand(x.dtype, padded), attributes=attributes)


def is_reshape(operation: Operation) -> bool:
    """Whether the result is its one operand's bytes, in their order."""
    given = operation.attributes
    if len(operation.inputs) != 1:
        return False
    (x,), result = operation.inputs, operation.output
    if (x.dtype, x.size) != (result.dtype, result.size):
        return False
    if operation.name == "transpose":
        moved = [axis for axis in given["permutation"] if x.shape[axis] > 1]
        return moved == sorted(moved)
    if operation.name == "slice":
        return bool(given["step"] == 1)
    return operation.name in _SAME_AT_EQUAL_SIZE
