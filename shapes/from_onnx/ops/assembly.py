"""Joining, splitting and padding."""

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import INT64
from ...graph import Value
from ..call import Call, Integers
from ..registry import translates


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
        return idioms.pad(node.builder, x, [widths.get(axis, (0, 0)) for axis in range(x.rank)], fill)
    if mode not in ("edge", "reflect", "wrap"):
        raise node.ctx.error(f"there is no mode {mode!r}")
    for axis, (before, after) in widths.items():
        if (before, after) != (0, 0):
            x = idioms.take(
                node.builder, x, _sources(node, mode, x.shape[axis], before, after), axis, wrap=False
            )
    return x


def _sources(node: Call, mode: str, length: Dim, before: Dim, after: Dim) -> Value:
    """For each element of a padded axis, the one that it copies."""
    node.ctx.require(dims.ge(length, 1), "an axis that is padded with its own elements must not be empty")
    last = dims.sub(length, 1)
    for width in (before, after):
        node.ctx.assume(dims.ge(width, 0), f"a pad in {mode} mode is not negative")
        if mode == "reflect":
            node.ctx.require(dims.le(width, last), "a reflection must be shorter than its axis")
    index = idioms.arange(node.builder, dims.neg(before), dims.add(length, after), dtype=INT64)
    if mode == "wrap":
        return node.emit("mod", index, length)
    if mode == "edge":
        return node.emit("minimum", node.emit("maximum", index, 0), last)
    return node.emit("sub", last, node.emit("abs", node.emit("sub", last, node.emit("abs", index))))
