"""The values of a resized image. Each axis is interpolated by itself."""

from dataclasses import dataclass

from ... import contents, dims, idioms
from ...dims import Dim
from ...dtypes import BOOL, FLOAT32, FLOATS
from ...graph import Value
from ..call import Call
from .interpolation import RADII, clamped, column, is_inside, neighbours_of, weights_at

PLACINGS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip
_REPEATING = {
    ("asymmetric", "floor"), ("asymmetric", "legacy"), ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil"),
}  # fmt: skip
"""With these placings and roundings, a whole scale repeats each element."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sampling:
    mode: str
    placing: str = "asymmetric"
    rounding: str = "floor"
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    filtered: bool = False
    region: Value | None = None
    """What is cropped: the starts and then the ends, as shares of the axes."""
    beyond: float = 0
    """What lies outside the image, where a crop leaves it."""


def resampled(node: Call, x: Value, sizes: dict[int, Dim], scales: Value | None, sampling: Sampling) -> Value:
    """`x` with `sizes`. The scales, if there are any, are in the same order."""
    weighs = sampling.mode != "nearest"
    if node.shapes_only or (weighs and x.dtype not in FLOATS):
        return node.opaque(x.dtype, [sizes.get(axis, size) for axis, size in enumerate(x.shape)])
    # onnxruntime copies a tensor whose shape stays the same, whatever the scales are.
    copied = contents.flag(node.ctx, dims.all_of(*(dims.eq(x.shape[k], size) for k, size in sizes.items())))
    y, within = x, []
    for position, (axis, size) in enumerate(sizes.items()):
        factor = _whole_factor(node, x.shape[axis], size, scales, position)
        if factor == 1 or (factor and not weighs and (sampling.placing, sampling.rounding) in _REPEATING):
            y = repeated(node, y, axis, factor)
            continue
        old, new = (idioms.scalar(node.builder, dim, FLOAT32) for dim in (x.shape[axis], size))
        scale = node.emit("div", new, old) if scales is None else column(node, scales, position)
        index = node.emit("iota", size=size, dtype=FLOAT32)
        if sampling.region is None:
            places = _places(node, index, old, new, scale, sampling.placing)
        else:
            ends = (
                column(node, node.cast(sampling.region, FLOAT32), k)
                for k in (position, len(sizes) + position)
            )
            places = node.emit(
                "where", node.emit("eq", scale, 1), index, _cropped(node, index, old, new, *ends)
            )
        if copied != 0:
            places = node.emit("where", idioms.scalar(node.builder, copied, BOOL), index, places)
        if sampling.region is not None:
            within.append(_along(node, is_inside(node, places, x.shape[axis]), axis, x))
        y = (weighed if weighs else _nearest)(node, y, axis, places, scale, sampling)
    for inside in within:
        y = node.emit("where", inside, y, sampling.beyond)
    return node.narrow(y, x.dtype)


def _whole_factor(node: Call, old: Dim, new: Dim, scales: Value | None, position: int) -> int | None:
    """The scale of an axis, if it is known to be a whole number."""
    if scales is not None and scales.type.contents is None:
        return None
    factor = (
        dims.ONE if node.ctx.proves_equal(old, new) else None if old == 0 else dims.exact_quotient(new, old)
    )
    if factor is None or not factor.is_Integer or factor < 1:
        return None
    known = None if scales is None else scales.type.contents
    return int(factor) if known is None or known[position] == int(factor) else None


def repeated(node: Call, x: Value, axis: int, count: int) -> Value:
    """As a view, which a convolution can read in place."""
    if count == 1:
        return x
    apart = idioms.unsqueeze(node.builder, x, [axis + 1])
    copies = node.emit("broadcast_to", apart, shape=apart.type.with_dim(axis + 1, dims.as_dim(count)).shape)
    return node.emit("reshape", copies, shape=x.type.with_dim(axis, dims.mul(x.shape[axis], count)).shape)


def _along(node: Call, table: Value, axis: int, x: Value) -> Value:
    """`table`, shaped to broadcast where its axes replace `axis` of `x`."""
    return node.emit("reshape", table, shape=[*table.shape, *[1] * (x.rank - axis - 1)])


def _cropped(node: Call, index: Value, old: Value, new: Value, start: Value, end: Value) -> Value:
    emit, last = node.emit, node.emit("sub", old, 1)
    advance = emit("div", emit("mul", emit("mul", index, emit("sub", end, start)), last), emit("sub", new, 1))
    middle = emit("mul", emit("mul", emit("add", start, end), 0.5), last)
    return emit("where", emit("gt", new, 1), emit("add", emit("mul", start, last), advance), middle)


def _places(node: Call, index: Value, old: Value, new: Value, scale: Value, placing: str) -> Value:
    """Where in the input each element of the result lies."""
    emit = node.emit
    if placing == "asymmetric":
        return emit("div", index, scale)
    if placing == "align_corners":
        return emit("div", emit("mul", index, emit("sub", old, 1)), emit("maximum", emit("sub", new, 1), 1))
    centre = emit("div", emit("add", index, 0.5), scale)
    if placing == "tf_half_pixel_for_nn":
        return centre
    if placing == "half_pixel_symmetric":
        covered = emit("div", new, emit("mul", scale, old))
        centre = emit("add", emit("mul", emit("div", old, 2), emit("sub", 1, covered)), centre)
    place = emit("sub", centre, 0.5)
    return emit("where", emit("gt", new, 1), place, 0) if placing == "pytorch_half_pixel" else place


def _nearest(node: Call, x: Value, axis: int, places: Value, scale: Value, sampling: Sampling) -> Value:
    emit = node.emit
    if sampling.rounding == "round_prefer_floor":
        whole = emit("ceil", emit("sub", places, 0.5))
    elif sampling.rounding == "round_prefer_ceil":
        whole = emit("floor", emit("add", places, 0.5))
    elif sampling.rounding == "legacy":
        whole = emit("where", emit("lt", scale, 1), emit("ceil", places), emit("floor", places))
    else:
        whole = emit(sampling.rounding, places)
    return idioms.take(node.builder, x, clamped(node, whole, x.shape[axis]), axis, wrap=False)


def weighed(node: Call, x: Value, axis: int, places: Value, scale: Value, sampling: Sampling) -> Value:
    """A filter that prevents aliasing is stretched by as much as the axis shrinks."""
    emit, size, radius = node.emit, x.shape[axis], dims.as_dim(RADII[sampling.mode])
    if sampling.filtered:
        radius = dims.mul(radius, dims.maximum(dims.ceildiv(size, dims.maximum(places.shape[0], 1)), 1))
    places = idioms.unsqueeze(node.builder, places, [1])
    neighbours = neighbours_of(node, places, radius, 1)
    offsets = emit("sub", places, neighbours)
    if sampling.filtered:
        offsets = emit("mul", offsets, emit("minimum", scale, 1))
    weights = weights_at(node, offsets, sampling.mode, sampling.cubic_coefficient)
    if sampling.exclude_outside:
        weights = emit("where", is_inside(node, neighbours, size), weights, 0)
    if sampling.exclude_outside or sampling.filtered:
        weights = emit("div", weights, emit("sum", weights, axes=[1], keepdims=True))
    taken = node.widen(idioms.take(node.builder, x, clamped(node, neighbours, size), axis, wrap=False))
    return emit(
        "sum", emit("mul", taken, _along(node, node.cast(weights, taken.dtype), axis, x)), axes=[axis + 1]
    )
