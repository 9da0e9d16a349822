"""Resizing. Each axis is interpolated by itself: a few elements are gathered and weighed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ... import contents, dims, idioms, reals
from ...context import ShapeContext
from ...dims import Dim
from ...dtypes import BOOL, FLOAT32, FLOATS, INT64
from ...graph import Value
from ..call import Call
from ..registry import translates

_PLACINGS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip
_EXACT_PRODUCT = 2**21
"""Below it, float32 cannot move a ratio of sizes across the midpoint between two integers."""
_DRIFT = Fraction(1, 2**22)
"""Rounding a size to float32, and then its product, changes the product by less than this part of it."""
_DECIMALS = 10**7


@dataclass(frozen=True, slots=True, kw_only=True)
class _Sampling:
    mode: str
    placing: str = "asymmetric"
    rounding: str = "floor"
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    filtered: bool = False


@translates("Upsample")
@translates("Resize")
def resize_by_scales(
    node: Call, x: Value, scales: Value | Sequence[float], *, mode: str = "nearest"
) -> Value:
    """The forms before opset 11."""
    factors = scales if isinstance(scales, Value) else node.builder.constant(scales, FLOAT32)
    sampling = _Sampling(
        mode=node.choice(mode.lower().removeprefix("bi"), "the mode", "nearest", "linear"), rounding="legacy"
    )
    return _resampled(node, x, _scaled_sizes(node, x, range(x.rank), factors), factors, sampling)


@translates("Resize", since=11)
def resize(
    node: Call,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    extrapolation_value: float = 0,
) -> Value:
    """As in onnxruntime, `roi` has no part in the result's size."""
    resized = node.axes(axes, x) or range(x.rank)
    policy = node.choice(keep_aspect_ratio_policy, "the policy", "stretch", "not_larger", "not_smaller")
    sampling = _Sampling(
        mode=node.choice(mode, "the mode", "nearest", "linear", "cubic"),
        placing=node.choice(coordinate_transformation_mode, "the transformation", *_PLACINGS),
        rounding=node.choice(
            nearest_mode, "the rounding", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        ),
        cubic_coefficient=cubic_coeff_a,
        exclude_outside=bool(exclude_outside),
        filtered=bool(antialias),
    )
    scales, sizes = (None if given is None or given.type.size == 0 else given for given in (scales, sizes))
    if scales is not None and sizes is None:
        return _resampled(node, x, _scaled_sizes(node, x, resized, scales), scales, sampling)
    if sizes is None or scales is not None:
        raise node.ctx.error("there must be either scales or sizes")
    node.require_shape(sizes, "the sizes", [len(resized)])
    targets = dict(zip(resized, node.sizes(sizes, "the sizes"), strict=True))
    for axis, target in targets.items():
        _require_scalable(node, x.shape[axis], target, axis)
    if policy == "stretch":
        return _resampled(node, x, targets, None, sampling)
    return node.opaque(
        x.dtype, _shape_with(x, _in_proportion(node, x, targets, larger=policy == "not_smaller"))
    )


def _require_scalable(node: Call, size: Dim, target: Dim, axis: int) -> None:
    if size != target:
        filled, empty = (dims.all_of(test(size, 1), test(target, 1)) for test in (dims.ge, dims.lt))
        node.ctx.require(dims.ge(target, 0), f"the size of axis {axis} must not be negative")
        node.ctx.require(
            node.ctx.either(filled, empty), f"axis {axis} must be empty before and after, or never"
        )


def _scaled_sizes(node: Call, x: Value, axes: Sequence[int], scales: Value) -> dict[int, Dim]:
    """The product is rounded to float32 before it is rounded down."""
    node.require_shape(scales, "the scales", [len(axes)])
    known = scales.type.contents
    sizes = {}
    for axis, scale in zip(axes, [None] * len(axes) if known is None else known.flat, strict=True):
        if isinstance(scale, float) and not 0 < scale < math.inf:
            raise node.ctx.error(f"a scale must be positive, got {scale}")
        size = node.ctx.simplify(x.shape[axis])
        sizes[axis] = size if scale == 1 else _scaled_size(node.ctx, size, scale)
    return sizes


def _scaled_size(ctx: ShapeContext, size: Dim, scale: reals.Element) -> Dim:
    """A formula, or else a symbol with the best bounds that are known."""
    if scale is None:
        return ctx.data_size("resize")
    product = reals.mul(reals.of_dim(size, FLOAT32), scale, FLOAT32)
    if (exact := reals.truncated(ctx, product)) is not None:
        return exact
    if isinstance(scale, float):
        low, high = reals.truncated_bounds(ctx, product) or _bounds_at_any_size(size, scale)
        return ctx.data_size("resize", low=low, high=high, from_rounding=_is_settled(ctx, size))
    return ctx.data_size("resize", from_rounding=_is_settled(ctx, size, scale.numerator, scale.denominator))


def _bounds_at_any_size(size: Dim, scale: float) -> tuple[Dim, Dim]:
    """For a scale that is near no simple fraction."""
    least = math.floor(Fraction(scale) * (1 - _DRIFT) * _DECIMALS)
    most = math.ceil(Fraction(scale) * (1 + _DRIFT) * _DECIMALS)
    return dims.floordiv(dims.mul(size, least), _DECIMALS), dims.floordiv(dims.mul(size, most), _DECIMALS)


def _is_settled(ctx: ShapeContext, *formulas: Dim) -> bool:
    """Whether the input sizes alone decide them."""
    rounded = {size.symbol for size in ctx.data_sizes if size.from_rounding}
    return not any(
        dims.depends_on_data(x) for formula in formulas for x in dims.symbols_of(formula) - rounded
    )


def _in_proportion(node: Call, x: Value, targets: dict[int, Dim], *, larger: bool) -> dict[int, Dim]:
    """One scale for all axes: the greatest or the least of those that `targets` ask for."""
    ctx, pairs = node.ctx, [(x.shape[axis], target) for axis, target in targets.items()]
    for size, _ in pairs:
        ctx.assume(dims.ge(size, 1), "an image whose proportions are kept is not empty")
    if all(size.is_Integer and target.is_Integer for size, target in pairs):
        scale = (max if larger else min)(
            np.float32(int(target)) / np.float32(int(size)) for size, target in pairs
        )
        return {
            axis: dims.as_dim(math.floor(float(scale * np.float32(int(x.shape[axis]))) + 0.5))
            for axis in targets
        }

    def rounded(size: Dim, reference: Dim, target: Dim) -> Dim:
        if size == reference:
            return target
        product, reason = (
            dims.mul(size, target),
            "a size that is computed in floats is within their precision",
        )
        numerator, denominator = dims.add(dims.mul(product, 2), reference), dims.mul(reference, 2)
        ctx.assume(dims.le(product, _EXACT_PRODUCT), reason)
        ctx.assume(
            dims.ne(dims.mod(numerator, denominator), 0), "no scaled size lies halfway between two integers"
        )
        return dims.floordiv(numerator, denominator)

    extreme = dims.maximum if larger else dims.minimum
    return {axis: extreme(*(rounded(x.shape[axis], *pair) for pair in pairs)) for axis in targets}


def _shape_with(x: Value, sizes: dict[int, Dim]) -> list[Dim]:
    return [sizes.get(axis, size) for axis, size in enumerate(x.shape)]


def _resampled(
    node: Call, x: Value, sizes: dict[int, Dim], scales: Value | None, sampling: _Sampling
) -> Value:
    """`x` with `sizes`. The scales, if there are any, are in the same order."""
    weighs = sampling.mode != "nearest"
    has_core_form = not sampling.filtered and sampling.placing != "tf_crop_and_resize"
    if node.shapes_only or not has_core_form or (weighs and x.dtype not in FLOATS):
        return node.opaque(x.dtype, _shape_with(x, sizes))
    y = node.widen(x) if weighs else x
    # onnxruntime copies a tensor whose shape stays the same, whatever the scales are.
    copied = contents.flag(
        node.ctx, dims.all_of(*(dims.eq(x.shape[axis], size) for axis, size in sizes.items()))
    )
    for position, (axis, size) in enumerate(sizes.items()):
        if node.ctx.proves_equal(size, x.shape[axis]) and (scales is None or _is_one(scales, position)):
            continue
        old, new = (idioms.scalar(node.builder, dim, FLOAT32) for dim in (x.shape[axis], size))
        if scales is None:
            scale = node.emit("div", new, old)
        else:
            scale = node.emit("slice", scales, axis=0, start=position, step=1, size=1)
        index = node.emit("iota", size=size, dtype=FLOAT32)
        places = _places(node, index, old, new, scale, sampling.placing)
        if copied != 0:
            places = node.emit("where", idioms.scalar(node.builder, copied, BOOL), index, places)
        y = (
            _weighed(node, y, axis, places, sampling)
            if weighs
            else _nearest(node, y, axis, places, scale, sampling)
        )
    return node.narrow(y, x.dtype)


def _is_one(scales: Value, position: int) -> bool:
    return scales.type.contents is not None and bool(scales.type.contents[position] == 1)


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


def _clamped(node: Call, places: Value, size: Dim) -> Value:
    return node.emit("minimum", node.emit("maximum", node.cast(places, INT64), 0), dims.sub(size, 1))


def _nearest(node: Call, x: Value, axis: int, places: Value, scale: Value, sampling: _Sampling) -> Value:
    emit = node.emit
    if sampling.rounding == "round_prefer_floor":
        whole = emit("ceil", emit("sub", places, 0.5))
    elif sampling.rounding == "round_prefer_ceil":
        whole = emit("floor", emit("add", places, 0.5))
    elif sampling.rounding == "legacy":
        whole = emit("where", emit("lt", scale, 1), emit("ceil", places), emit("floor", places))
    else:
        whole = emit(sampling.rounding, places)
    return idioms.take(node.builder, x, _clamped(node, whole, x.shape[axis]), axis, wrap=False)


def _weighed(node: Call, x: Value, axis: int, places: Value, sampling: _Sampling) -> Value:
    emit, size = node.emit, x.shape[axis]
    steps = node.builder.constant([0, 1] if sampling.mode == "linear" else [-1, 0, 1, 2], FLOAT32)
    places = idioms.unsqueeze(node.builder, places, [1])
    neighbours = emit("add", emit("floor", places), steps)
    distance = emit("abs", emit("sub", places, neighbours))
    weights = (
        emit("sub", 1, distance)
        if sampling.mode == "linear"
        else _cubic(node, distance, sampling.cubic_coefficient)
    )
    if sampling.exclude_outside:
        weights = emit(
            "where", emit("and", emit("ge", neighbours, 0), emit("lt", neighbours, size)), weights, 0
        )
        weights = emit("div", weights, emit("sum", weights, axes=[1], keepdims=True))
    taken = idioms.take(node.builder, x, _clamped(node, neighbours, size), axis, wrap=False)
    aligned = emit("reshape", node.cast(weights, x.dtype), shape=[*weights.shape, *[1] * (x.rank - axis - 1)])
    return emit("sum", emit("mul", taken, aligned), axes=[axis + 1])


def _cubic(node: Call, distance: Value, a: float) -> Value:
    """Keys' convolution kernel."""

    def polynomial(leading: float, *rest: float) -> Value:
        total = node.builder.constant(leading, FLOAT32)
        for coefficient in rest:
            total = node.emit("add", node.emit("mul", total, distance), coefficient)
        return total

    near, far = polynomial(a + 2, -(a + 3), 0, 1), polynomial(a, -5 * a, 8 * a, -4 * a)
    return node.emit("where", node.emit("le", distance, 1), near, far)
