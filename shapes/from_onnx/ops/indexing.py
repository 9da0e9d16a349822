"""Slices and gathers."""

from ... import dims, idioms
from ...dims import Dim
from ...graph import Value
from ..call import Call, Integers
from ..registry import translates

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)
"""onnxruntime reads these as "to the end", whichever way the slice goes."""


@translates("Slice")
def slice_(
    node: Call,
    x: Value,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Value | None = None,
) -> Value:
    firsts, stops = node.sizes(starts, "the starts"), node.sizes(ends, "the ends")
    if not node.is_fixed(axes):
        return node.opaque(x.dtype, [node.ctx.data_size("slice", high=size) for size in x.shape])
    sliced = node.axes(range(len(firsts)) if axes is None else axes, x)
    strides = node.sizes([1] * len(firsts) if steps is None else steps, "the steps")
    if not len(firsts) == len(stops) == len(strides) == len(sliced):
        raise node.ctx.error("there must be one start, end and step for each axis")
    for axis, first, stop, step in zip(sliced, firsts, stops, strides, strict=True):
        if step.is_Integer:
            x = _sliced(node, x, axis, first, stop, int(step))
        else:
            x = _sliced_by_formula(node, x, axis, first, stop, step)
    return x


def _sliced(node: Call, x: Value, axis: int, first: Dim, stop: Dim, step: int) -> Value:
    start = first if step > 0 else _start_of_reversal(node, first, x.shape[axis])
    return idioms.slice_axis(node.builder, x, axis, start, None if stop in _OPEN_ENDS else stop, step)


def _sliced_by_formula(node: Call, x: Value, axis: int, first: Dim, stop: Dim, step: Dim) -> Value:
    """The core op has a fixed step, so this takes the whole span and gathers from it."""
    node.ctx.require(dims.ne(step, 0), "the step must not be 0")
    forwards = _sliced(node, x, axis, first, stop, 1)
    if node.ctx.proves(dims.gt(step, 0)):
        count = dims.ceildiv(forwards.shape[axis], step)
        # Through `minimum`, since the prover may not see that the last multiple lies in the span.
        places = node.emit("mul", idioms.arange(node.builder, 0, count), step)
        return idioms.take(
            node.builder, forwards, node.emit("minimum", places, forwards.shape[axis] - 1), axis
        )
    spans = forwards.shape[axis], -_sliced(node, x, axis, first, stop, -1).shape[axis]
    size = node.ctx.select(dims.gt(step, 0), *(dims.ceildiv(span, step) for span in spans))
    if node.shapes_only:
        return node.opaque(x.dtype, x.type.with_dim(axis, size).shape)
    length = x.shape[axis]
    start = node.ctx.select(dims.ge(first, 0), first, dims.add(first, length))
    start = dims.maximum(dims.minimum(start, dims.sub(length, 1)), 0)
    places = node.emit("add", node.emit("mul", idioms.arange(node.builder, 0, size), step), start)
    return idioms.take(node.builder, x, node.emit("minimum", places, length - 1), axis)


def _start_of_reversal(node: Call, start: Dim, length: Dim) -> Dim:
    """Going backwards from before the first element, ONNX takes that element, and Python takes none."""
    if start == -1:
        return start
    if start.is_Integer and start <= -idioms.BEYOND_ANY_SIZE:
        return dims.ZERO
    return node.ctx.select(dims.ge(start, 0), start, dims.maximum(dims.add(start, length), 0))


@translates("Gather")
def gather(node: Call, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return idioms.take(node.builder, x, indices, axis)


@translates("GatherElements")
def gather_elements(node: Call, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return node.emit("gather", x, *coordinates_along(node, x, indices, axis), wrap=True)


def coordinates_along(node: Call, x: Value, indices: Value, axis: int) -> list[Value]:
    """An index for each axis of `x`: `indices` for `axis`, and an element's own place for the others."""
    axis, coordinates = node.axis(axis, x), []
    for k, size in enumerate(node.require_rank(indices, "the indices", x.rank)):
        if k != axis:
            node.ctx.require(
                dims.le(size, x.shape[k]), f"axis {k} of the indices must not be longer than the data's"
            )
        coordinates.append(indices if k == axis else idioms.positions(node.builder, size, k, x.rank))
    return coordinates


@translates("GatherND")
def gather_nd(node: Call, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise node.ctx.error(f"{x.type} and {indices.type} cannot share {batch_dims} batch axes")
    depth = index_depth(node, indices, 1, x.rank - batch_dims)
    batches = []
    for axis in range(batch_dims):
        node.ctx.require_equal(x.shape[axis], indices.shape[axis], what=f"the batch axes {axis}")
        batches.append(idioms.positions(node.builder, x.shape[axis], axis, indices.rank - 1))
    return node.emit("gather", x, *batches, *index_columns(node, indices, depth), wrap=True)


def index_depth(node: Call, indices: Value, least: int, most: int) -> int:
    """The length of the index tuples in the last axis."""
    depth = node.ctx.simplify(indices.shape[-1])
    if not depth.is_Integer:
        raise node.ctx.unsupported(f"the number of axes that are indexed depends on {dims.to_text(depth)}")
    if not least <= depth <= most:
        raise node.ctx.error(f"an index must have {least} to {most} elements, got {depth}")
    return int(depth)


def index_columns(node: Call, indices: Value, depth: int) -> list[Value]:
    """The last axis, taken apart. Exporters have often just joined it, from parts with known bounds."""
    producer = node.builder.producer(indices)
    parts = producer.inputs if producer and producer.op == "concat" else ()
    if len(parts) != depth or any(part.shape[-1] != 1 for part in parts):
        parts = tuple(node.emit("slice", indices, axis=-1, start=k, step=1, size=1) for k in range(depth))
    return [idioms.squeeze(node.builder, part, [-1]) for part in parts]
