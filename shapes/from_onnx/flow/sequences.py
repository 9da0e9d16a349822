"""Sequences of tensors. One whose length is fixed is a tuple of values, and leaves no trace in the graph."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import FLOAT32, INT64
from ...errors import ModelError
from ...graph import Value
from ..call import Call
from ..values import MAX_ITEMS, CommonShape, Container, Item, SequenceValue, Unknown, common_shape
from .registry import Body, handles

_MAX_CHOICES = 4
"""A choice among more tensors than this is a symbol, since its formula would be long."""


@handles("Identity")
def identity(node: Call, x: Container) -> Item:
    return x


@handles("SequenceEmpty")
def empty(node: Call, *, dtype: int | None = None) -> Item:
    return SequenceValue.of(FLOAT32 if dtype is None else node.dtype(dtype), [])


@handles("SequenceConstruct")
def construct(node: Call, first: Value, *rest: Value) -> Item:
    sequence = SequenceValue.of(first.dtype, [first, *rest])
    _require_type(node, sequence, *rest)
    return sequence


@handles("SequenceLength")
def length(node: Call, sequence: SequenceValue) -> Item:
    return idioms.scalar(node.builder, sequence.length, INT64)


@handles("SequenceInsert")
def insert(node: Call, sequence: SequenceValue, x: Value, position: Value | None = None) -> Item:
    _require_type(node, sequence, x)
    index = sequence.length if position is None else _index(node, sequence, position, past_the_end=True)
    items = None
    if (
        sequence.items is not None
        and index is not None
        and index.is_Integer
        and len(sequence.items) < MAX_ITEMS
    ):
        items = (*sequence.items[: int(index)], x, *sequence.items[int(index) :])
    if node.ctx.proves_equal(sequence.length, 0):
        return SequenceValue.of(x.dtype, [x])
    shape = common_shape(_simplified(node, sequence.shape), _simplified(node, x.shape))
    return SequenceValue(x.dtype, dims.add(sequence.length, 1), shape, items)


@handles("SequenceErase")
def erase(node: Call, sequence: SequenceValue, position: Value | None = None) -> Item:
    node.ctx.require(dims.ge(sequence.length, 1), "the sequence must not be empty")
    index = dims.sub(sequence.length, 1) if position is None else _index(node, sequence, position)
    if sequence.items is not None and index is not None and index.is_Integer:
        return SequenceValue.of(sequence.dtype, [x for k, x in enumerate(sequence.items) if k != index])
    return replace(sequence, length=dims.sub(sequence.length, 1), items=None)


@handles("SequenceAt")
def at(node: Call, sequence: SequenceValue, position: Value) -> Item:
    node.ctx.require(dims.ge(sequence.length, 1), "the sequence must not be empty")
    index = _index(node, sequence, position)
    if sequence.items is not None and index is not None and index.is_Integer:
        return sequence.items[int(index)]
    return _any_item(node, sequence, index)


@handles("SplitToSequence")
def split_to_sequence(
    node: Call, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> Item:
    """`split` lists the sizes, or is the size of all parts but the last. Without it, each part has size 1."""
    ctx, axis = node.ctx, node.axis(axis, x)
    total = ctx.simplify(x.shape[axis])
    if split is not None and split.rank and not (count := ctx.simplify(split.type.size)).is_Integer:
        return SequenceValue(x.dtype, count, (*x.shape[:axis], None, *x.shape[axis + 1 :]))
    if split is not None and split.rank:
        sizes = node.sizes(split, "the sizes")
        for size in sizes:
            ctx.require(dims.ge(size, 0), f"the size {dims.to_text(size)} must not be negative")
        ctx.require_equal(dims.add(*sizes), total, what=f"the sum of the sizes and axis {axis}")
        return SequenceValue.of(x.dtype, _parts(node, x, axis, sizes))
    (chunk,) = [dims.ONE] if split is None else node.sizes(split, "the size")
    ctx.require(dims.ge(chunk, 1), "the size of a part must be positive")
    count, drops_axis = ctx.simplify(dims.ceildiv(total, chunk)), split is None and not keepdims
    if count.is_Integer and count <= MAX_ITEMS:
        sizes = [dims.minimum(chunk, dims.sub(total, dims.mul(k, chunk))) for k in range(int(count))]
        parts = _parts(node, x, axis, sizes)
        return SequenceValue.of(
            x.dtype, [idioms.squeeze(node.builder, p, [axis]) if drops_axis else p for p in parts]
        )
    size = chunk if ctx.proves_equal(dims.mod(total, chunk), 0) else None
    return SequenceValue(
        x.dtype, count, (*x.shape[:axis], *([] if drops_axis else [size]), *x.shape[axis + 1 :])
    )


@handles("ConcatFromSequence")
def concat_from_sequence(node: Call, sequence: SequenceValue, *, axis: int, new_axis: int = 0) -> Item:
    ctx = node.ctx
    ctx.require(dims.ge(sequence.length, 1), "the sequence must not be empty")
    if sequence.items is not None:
        parts = [idioms.unsqueeze(node.builder, x, [axis]) if new_axis else x for x in sequence.items]
        return node.builder.add("concat", *parts, axis=axis)
    shape = list(_common_dims(node, sequence))
    axis = ctx.normalize_axis(axis, len(shape) + bool(new_axis))
    if new_axis:
        shape.insert(axis, sequence.length)
    elif (size := shape[axis]) is not None:
        shape[axis] = dims.mul(sequence.length, size)
    return node.opaque(sequence.dtype, [ctx.data_size("item") if dim is None else dim for dim in shape])


@handles("SequenceMap")
def sequence_map(node: Call, first: SequenceValue, *rest: SequenceValue | Value, body: Body) -> list[Item]:
    """A tensor among the operands goes to every turn whole."""
    operands = (first, *rest)
    body.require_counts(node, len(operands), node.output_count)
    sequences = [x for x in operands if isinstance(x, SequenceValue)]
    for other in sequences[1:]:
        node.ctx.require_equal(first.length, other.length, what="the lengths of the sequences")
    if all(x.items for x in sequences):
        rows = [
            body.run([x.items[k] if isinstance(x, SequenceValue) and x.items else x for x in operands])
            for k in range(int(first.length))
        ]
        return [_collected(node, column) for column in zip(*rows, strict=True)]
    if node.ctx.proves_equal(first.length, 0):
        raise node.ctx.unsupported("the sequence is empty, so its body says nothing")
    with node.builder.supposing(dims.ge(first.length, 1)) as inner:
        results = body.run(
            [_any_item(node, x, None) if isinstance(x, SequenceValue) else x for x in operands]
        )
    for records, record in ((inner.assumptions, node.ctx.assume), (inner.constraints, node.ctx.require)):
        for constraint in (x for x in records if not inner.is_local(x.condition)):
            with node.builder.at(constraint.source):
                record(node.ctx.either(constraint.condition, dims.eq(first.length, 0)), constraint.reason)
    return [
        SequenceValue(x.dtype, first.length, tuple(None if inner.is_local(dim) else dim for dim in x.shape))
        if isinstance(x, Value)
        else _collected(node, [x])
        for x in results
    ]


def _collected(node: Call, column: Sequence[Item]) -> Item:
    tensors = []
    for x in column:
        if isinstance(x, Unknown):
            return x
        if not isinstance(x, Value):
            raise ModelError(f"{node.ctx.source} has a result that is not a tensor")
        tensors.append(x)
    return SequenceValue.of(tensors[0].dtype, tensors)


def _parts(node: Call, x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    starts = accumulate(sizes, dims.add, initial=dims.ZERO)
    return [
        node.emit("slice", x, axis=axis, start=start, step=1, size=size)
        for size, start in zip(sizes, starts, strict=False)
    ]


def _index(node: Call, sequence: SequenceValue, position: Value, *, past_the_end: bool = False) -> Dim | None:
    """A position, counted from the start, or None if it depends on data."""
    elements = node.scalar(position, "the position").type.contents
    if elements is None:
        return None
    ctx, index, count = node.ctx, elements.item(), sequence.length
    reason = f"position {dims.to_text(index)} must lie in a sequence of length {dims.to_text(count)}"
    ctx.require((dims.le if past_the_end else dims.lt)(index, count), reason)
    ctx.require(dims.ge(index, dims.neg(count)), reason)
    return ctx.simplify(ctx.select(dims.ge(index, 0), index, dims.add(index, count)))


def _any_item(node: Call, sequence: SequenceValue, index: Dim | None) -> Value:
    """The tensor at a position that is a formula, or at any position."""
    shape = []
    for axis, common in enumerate(_common_dims(node, sequence)):
        options = list(dict.fromkeys(x.shape[axis] for x in sequence.items or ()))
        if common is not None:
            shape.append(common)
        elif not sequence.items:
            shape.append(node.ctx.data_size("item"))
        elif index is None or len(sequence.items) > _MAX_CHOICES:
            shape.append(node.ctx.data_size("item", low=dims.minimum(*options), high=dims.maximum(*options)))
        else:
            *others, dim = (x.shape[axis] for x in sequence.items)
            for k, option in enumerate(others):
                dim = node.ctx.select(dims.eq(index, k), option, dim)
            shape.append(dim)
    return node.opaque(sequence.dtype, shape)


def _common_dims(node: Call, sequence: SequenceValue) -> tuple[Dim | None, ...]:
    if sequence.shape is None:
        raise node.ctx.unsupported("the tensors of the sequence are not known to have one rank")
    return sequence.shape


def _simplified(node: Call, shape: CommonShape) -> CommonShape:
    return None if shape is None else tuple(None if dim is None else node.ctx.simplify(dim) for dim in shape)


def _require_type(node: Call, sequence: SequenceValue, *tensors: Value) -> None:
    for x in tensors:
        if x.dtype != sequence.dtype:
            raise node.ctx.error(f"a sequence of {sequence.dtype.name} cannot hold {x.type}")
