"""Sequences of tensors. One whose length is fixed is a tuple of values, and leaves no trace in the graph."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from ... import control, dims, idioms
from ...dims import Dim
from ...dtypes import FLOAT32, INT64
from ...errors import ModelError
from ...graph import Value
from ..call import Call
from ..values import MAX_ITEMS, CommonShape, Container, Item, SequenceValue, Unknown, common_shape
from .carrying import carried_as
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
    stored = None if items else _on_list(node, "list_insert", sequence, x, position=index)
    return SequenceValue(x.dtype, dims.add(sequence.length, 1), shape, items, stored)


@handles("SequenceErase")
def erase(node: Call, sequence: SequenceValue, position: Value | None = None) -> Item:
    node.ctx.require(dims.ge(sequence.length, 1), "the sequence must not be empty")
    index = dims.sub(sequence.length, 1) if position is None else _index(node, sequence, position)
    if sequence.items is not None and index is not None and index.is_Integer:
        return SequenceValue.of(sequence.dtype, [x for k, x in enumerate(sequence.items) if k != index])
    stored = _on_list(node, "list_erase", sequence, position=index)
    return replace(sequence, length=dims.sub(sequence.length, 1), items=None, stored=stored)


@handles("SequenceAt")
def at(node: Call, sequence: SequenceValue, position: Value) -> Item:
    node.ctx.require(dims.ge(sequence.length, 1), "the sequence must not be empty")
    index = _index(node, sequence, position)
    if sequence.items is not None and index is not None and index.is_Integer:
        return sequence.items[int(index)]
    return _item_at(node, sequence, index)


@handles("SplitToSequence")
def split_to_sequence(
    node: Call, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> Item:
    """`split` lists the sizes, or is the size of all parts but the last. Without it, each part has size 1."""
    ctx, axis = node.ctx, node.axis(axis, x)
    total = ctx.simplify(x.shape[axis])
    if split is not None and split.rank and not (count := ctx.simplify(split.type.size)).is_Integer:
        if not node.shapes_only and (bounds := split.type.bounds) and bounds[0] == bounds[1]:
            ctx.require_equal(dims.mul(count, bounds[0]), total, what=f"the sum of the sizes and axis {axis}")
            return _split_evenly(node, x, axis, count, bounds[0], drops_axis=False)
        stored = None if node.shapes_only else _split_by_sizes(node, x, axis, split)
        return SequenceValue(x.dtype, count, (*x.shape[:axis], None, *x.shape[axis + 1 :]), stored=stored)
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
    return _split_evenly(node, x, axis, count, chunk, drops_axis=drops_axis)


def _split_evenly(node: Call, x: Value, axis: int, count: Dim, chunk: Dim, *, drops_axis: bool) -> Item:
    """Into a number of parts that is a formula. Only the last may be shorter than `chunk`."""
    total = node.ctx.simplify(x.shape[axis])
    size = chunk if node.ctx.proves_equal(dims.mod(total, chunk), 0) else None
    shape = (*x.shape[:axis], *([] if drops_axis else [size]), *x.shape[axis + 1 :])
    if node.shapes_only:
        return SequenceValue(x.dtype, count, shape)
    loop = control.counted_loop(node.builder, count)
    with node.builder.inside(loop.body):
        start = dims.mul(loop.turn, chunk)
        size = dims.minimum(chunk, dims.sub(total, start)) if size is None else size
        part = node.emit("slice", x, axis=axis, start=start, step=1, size=size)
        part = idioms.squeeze(node.builder, part, [axis]) if drops_axis else part
    stored = loop.collect(part, count)
    loop.close(count)
    return SequenceValue(x.dtype, count, shape, stored=stored)


def _split_by_sizes(node: Call, x: Value, axis: int, sizes: Value) -> Value:
    """The list of the parts, where their number is a formula."""
    (count,) = node.require_rank(sizes, "the sizes", 1)
    total = node.size(node.emit("sum", sizes, axes=[0]), "the sum of the sizes")
    node.ctx.require_equal(total, x.shape[axis], what=f"the sum of the sizes and axis {axis}")
    ends, loop = node.emit("cumsum", sizes, axis=0), control.counted_loop(node.builder, count)
    with node.builder.inside(loop.body) as ctx:
        turn = idioms.scalar(node.builder, loop.turn, INT64)
        end, size = (node.size(node.emit("gather", table, turn), "a size") for table in (ends, sizes))
        inside = dims.all_of(dims.ge(size, 0), dims.le(size, end), dims.le(end, x.shape[axis]))
        ctx.require(inside, "the sizes must not be negative")
        part = node.emit("slice", x, axis=axis, start=dims.sub(end, size), step=1, size=size)
    stored = loop.collect(part, count)
    loop.close(count)
    return stored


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
    y = node.opaque(sequence.dtype, [ctx.data_size("item") if dim is None else dim for dim in shape])
    joined = _on_list(
        node, "list_join", sequence, along=axis, stack=bool(new_axis), dtype=y.dtype, shape=y.shape
    )
    return joined or y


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
    if not node.shapes_only:
        return _mapped_in_loop(node, first.length, operands, body)
    with node.builder.inside(node.builder.supposing(dims.ge(first.length, 1))) as inner:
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


def _mapped_in_loop(
    node: Call, count: Dim, operands: Sequence[SequenceValue | Value], body: Body
) -> list[Item]:
    loop = control.counted_loop(node.builder, count)
    with node.builder.inside(loop.body) as inner:
        results = body.run(
            [_item_at(node, x, loop.turn) if isinstance(x, SequenceValue) else x for x in operands]
        )
    sequences = [
        SequenceValue(
            x.dtype,
            count,
            tuple(None if inner.is_local(dim) else dim for dim in x.shape),
            stored=loop.collect(x, count),
        )
        if isinstance(x, Value)
        else _collected(node, [x])
        for x in results
    ]
    loop.close(count)
    return sequences


def _item_at(node: Call, sequence: SequenceValue, index: Dim | None) -> Value:
    x = _any_item(node, sequence, index)
    return _on_list(node, "list_at", sequence, position=index, dtype=x.dtype, shape=x.shape) or x


def _on_list(
    node: Call, op: str, sequence: SequenceValue, *operands: Value, **attributes: Any
) -> Value | None:
    """The result of a core op on the sequence's list, if the graph is to run."""
    if node.shapes_only:
        return None
    return node.builder.add(op, carried_as(node, sequence), *operands, **attributes)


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
    """A position, counted from the start, or None if it depends on data and only shapes are wanted."""
    position = node.scalar(position, "the position")
    if position.type.contents is None and node.shapes_only:
        return None
    ctx, index, count = node.ctx, node.size(position, "the position"), sequence.length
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
