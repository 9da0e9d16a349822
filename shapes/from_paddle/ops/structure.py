"""Ops that only pass tensors on: packing, copies, and tensor arrays, which are ONNX's sequences."""

from typing import Any

from ... import contents, dims, idioms
from ...dtypes import INT32, DType
from ...errors import ModelError
from ...from_onnx.flow import sequences
from ...from_onnx.values import SequenceValue
from ...graph import Value
from ..call import Call
from ..placements import placed
from ..registry import translates


@translates("builtin.combine")
def combine(node: Call, *parts: Value) -> list[Value]:
    return list(parts)


@translates("builtin.split")
def unpack(node: Call, parts: list[Value]) -> tuple[Value, ...]:
    node.ctx.require_equal(len(parts), node.output_count, what="the numbers of tensors and of results")
    return tuple(parts)


@translates("builtin.slice")
def pick(node: Call, parts: list[Value], *, index: int) -> Value:
    return parts[index]


@translates(
    "assign", "assign_out", "assign_array", "share_data", "depend", "print", "memcpy", "memcpy_d2h",
    "memcpy_h2d", "shadow_feed",
)  # fmt: skip
def identity(node: Call, x: Any, other: Any = None) -> Any:
    return x


@translates("dist_op.shard_tensor", "dist_op.reshard")
def reshard(node: Call, x: Value) -> Value:
    """The type of its result has the mesh and the placements."""
    saved = node.saved[0] if node.saved else None
    if saved is None or saved.sharding is None:
        raise ModelError(f"{node.ctx.source}: its result must be a distributed tensor")
    return placed(node.builder, x, saved.sharding)


@translates("assert")
def assert_(node: Call, condition: Value, shown: Any = None) -> tuple[()]:
    """One on sizes is a constraint. One on data is not checked."""
    if condition.type.contents is not None and condition.dtype.kind == "b":
        for element in condition.type.contents.flat:
            node.ctx.require(contents.truth(element), "the program asserts it")
    return ()


@translates("create_array")
def create_array(node: Call, *, dtype: DType | None) -> SequenceValue:
    """That of a Python list has no type until something is written to it, and only the file tells which."""
    (saved,) = node.saved
    if saved is None:
        raise node.ctx.unsupported("the type of its elements is not known")
    return SequenceValue.of(saved.dtype if dtype is None else dtype, [])


@translates("array_length")
def array_length(node: Call, array: SequenceValue) -> Value:
    return node.vector([array.length])


@translates("array_read", "slice_array_dense")
def array_read(node: Call, array: SequenceValue, position: Value) -> Any:
    return sequences.at(node, array, node.scalar(position, "the position"))


@translates("array_write")
def array_write(node: Call, array: SequenceValue, x: Value, position: Value) -> Any:
    """It appends, or replaces an item."""
    index = node.size(position, "the position")
    if node.ctx.proves(dims.lt(index, array.length)):
        position = idioms.scalar(node.builder, index, position.dtype)
        rest = sequences.erase(node, array, position)
        assert isinstance(rest, SequenceValue)
        return sequences.insert(node, rest, x, position)
    node.ctx.assume(dims.eq(index, array.length), "a write that may lie at the end of an array does")
    return sequences.insert(node, array, x)


@translates("array_pop")
def array_pop(node: Call, array: SequenceValue, *, index: int) -> tuple[Any, Any]:
    position = node.builder.constant(index)
    return sequences.erase(node, array, position), sequences.at(node, array, position)


@translates("array_to_tensor")
def array_to_tensor(node: Call, array: SequenceValue, *, axis: int, use_stack: bool) -> tuple[Any, Any]:
    """The second result has each item's size along the axis."""
    joined = sequences.concat_from_sequence(node, array, axis=axis, new_axis=use_stack)
    if use_stack or array.items is None:
        return joined, None
    return joined, node.cast(node.vector([x.shape[axis] for x in array.items]), INT32)
