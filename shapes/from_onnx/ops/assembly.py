"""Joining, splitting and padding."""

from collections.abc import Sequence

from ... import dims, idioms
from ...dims import Dim
from ...graph import Value
from ..call import Call, Integers
from ..registry import translates
from .windows import with_borders


@translates("Concat")
def concat(node: Call, *parts: Value, axis: int) -> Value:
    return node.emit("concat", *parts, axis=axis)


@translates("Split")
def split(
    node: Call, x: Value, split: Integers | None = None, *, axis: int = 0, num_outputs: int | None = None
) -> list[Value]:
    length, count = x.shape[node.axis(axis, x)], node.output_count
    sizes = [] if split is None else node.sizes(split, "the sizes of the parts")
    if not sizes and num_outputs is None:
        node.ctx.require(
            dims.eq(dims.mod(length, count), 0), f"axis {axis} must split into {count} equal parts"
        )
        sizes = [dims.floordiv(length, count)] * count
    elif not sizes:  # Only the last part may be short.
        chunk = dims.ceildiv(length, count)
        sizes = [*[chunk] * (count - 1), dims.sub(length, dims.mul(chunk, count - 1))]
    if len(sizes) != count or num_outputs not in (None, count):
        raise node.ctx.error(f"the number of parts must be that of the outputs, {count}")
    node.ctx.require_equal(dims.add(*sizes), length, what=f"the sum of the parts and axis {axis}")
    parts, start = [], dims.ZERO
    for position, size in enumerate(sizes):
        node.ctx.require(dims.ge(size, 0), f"the size of part {position} must not be negative")
        parts.append(node.emit("slice", x, axis=axis, start=start, step=1, size=size))
        start = dims.add(start, size)
    return parts


@translates("Pad")
def pad(
    node: Call,
    x: Value,
    pads: Integers,
    value: Value | float | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    if not node.is_fixed(axes):
        return node.opaque(x.dtype, [node.ctx.data_size("pad") for _ in x.shape])
    padded = range(x.rank) if axes is None else [node.axis(k, x) for k in node.integers(axes, "the axes")]
    amounts = node.sizes(pads, "the pads")
    if len(amounts) != 2 * len(set(padded)) or len(amounts) != 2 * len(padded):
        raise node.ctx.error(f"the axes {list(padded)} cannot take {len(amounts)} pads")
    widths = {axis: (amounts[k], amounts[k + len(padded)]) for k, axis in enumerate(padded)}
    if mode == "constant":
        fill = (
            node.scalar(value, "the value")
            if isinstance(value, Value)
            else node.builder.constant(value or 0, x.dtype)
        )
        return with_borders(node, x, [widths.get(axis, (0, 0)) for axis in range(x.rank)], fill)
    if mode not in ("edge", "reflect", "wrap"):
        raise node.ctx.error(f"there is no mode {mode!r}")
    for axis, (before, after) in widths.items():
        x = _extended(node, x, axis, mode, before, after)
    return x


def _extended(node: Call, x: Value, axis: int, mode: str, before: Dim, after: Dim) -> Value:
    """Crop by the negative widths, and then pad with the elements that remain."""
    if (before, after) == (0, 0):
        return x
    ctx = node.ctx
    front, back = (ctx.simplify(dims.maximum(width, 0)) for width in (before, after))
    length = dims.add(x.shape[axis], before - front, after - back)
    untouched = dims.all_of(dims.eq(before, 0), dims.eq(after, 0))
    ctx.require(ctx.either(dims.ge(length, 1), untouched), f"axis {axis} must keep an element to pad with")
    for width in (front, back) if mode == "reflect" else ():
        ctx.require(
            ctx.either(dims.lt(width, length), untouched), "a reflection must be shorter than its axis"
        )
    kept = node.emit("slice", x, axis=axis, start=front - before, step=1, size=length)
    places = idioms.arange(node.builder, -front, length + back)
    return idioms.take(node.builder, kept, _copied(node, mode, places, length), axis, wrap=False)


def _copied(node: Call, mode: str, places: Value, length: Dim) -> Value:
    """For each place in or beyond an axis, the element that it copies."""
    last = dims.sub(length, 1)
    if mode == "wrap":
        return node.emit("mod", places, length)
    if mode == "edge":
        return node.emit("minimum", node.emit("maximum", places, 0), last)
    return node.emit("sub", last, node.emit("abs", node.emit("sub", last, node.emit("abs", places))))


@translates("CenterCropPad")
def center_crop_pad(node: Call, x: Value, shape: Value, *, axes: Sequence[int] = ()) -> Value:
    """Where the difference is odd, the end gains or loses one element more than the start."""
    changed = node.axes(axes, x) or range(x.rank)
    node.require_shape(shape, "the shape", [len(changed)])
    widths = [(dims.ZERO, dims.ZERO)] * x.rank
    for axis, size in zip(changed, node.sizes(shape, "the shape"), strict=True):
        growth = dims.sub(size, x.shape[axis])
        before = node.ctx.select(dims.ge(growth, 0), dims.floordiv(growth, 2), dims.ceildiv(growth, 2))
        widths[axis] = before, dims.sub(growth, before)
    return idioms.pad(node.builder, x, widths, node.builder.constant(0, x.dtype))
