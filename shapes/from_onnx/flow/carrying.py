"""Items as core branches and loops carry them: a tensor as itself, and a sequence as a list."""

from collections.abc import Callable
from dataclasses import replace

from ...dtypes import LIST
from ...graph import Value
from ...tensor import TensorType
from ..call import Call
from ..values import Item, SequenceValue


def stand_in(node: Call, item: Item, make: Callable[[TensorType], Value] = Value) -> Item:
    """An item of the same type, whose value a branch or a loop is yet to give."""
    if node.shapes_only:
        return item
    if isinstance(item, SequenceValue):
        return replace(item, stored=make(TensorType(LIST, (item.length,))))
    return make(item.type) if isinstance(item, Value) else item


def carried_as(node: Call, item: Item) -> Value:
    if isinstance(item, Value):
        return item
    if not isinstance(item, SequenceValue):
        raise node.ctx.unsupported("only tensors and sequences can pass through it as the model runs")
    if item.items is not None:
        return node.builder.add("list", *item.items)
    if item.stored is None:
        raise node.ctx.unsupported("its sequence has a type, but cannot be computed")
    return item.stored
