"""Resizing: its attributes, and the sizes of its result."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ... import dims, idioms, reals
from ...context import ShapeContext
from ...dims import Dim
from ...dtypes import FLOAT32, INT64, DType
from ...graph import Value
from ..call import Call
from ..registry import translates
from .interpolation import column
from .resampling import PLACINGS, Sampling, resampled

_EXACT_PRODUCT = 2**21
"""Below it, float32 cannot move a ratio of sizes across the midpoint between two integers."""
_DRIFT = Fraction(1, 2**22)
"""Rounding a size to float32, and then its product, changes the product by less than this part of it."""
_DECIMALS = 10**7


@translates("Upsample")
@translates("Resize")
def resize_by_scales(
    node: Call, x: Value, scales: Value | Sequence[float], *, mode: str = "nearest"
) -> Value:
    """The forms before opset 11."""
    factors = scales if isinstance(scales, Value) else node.builder.constant(scales, FLOAT32)
    sampling = Sampling(
        mode=node.choice(mode.lower().removeprefix("bi"), "the mode", "nearest", "linear"), rounding="legacy"
    )
    return resampled(node, x, _scaled_sizes(node, x, range(x.rank), factors), factors, sampling)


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
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    sampling = Sampling(
        mode=node.choice(mode, "the mode", "nearest", "linear", "cubic"),
        placing=node.choice(coordinate_transformation_mode, "the transformation", *PLACINGS),
        rounding=node.choice(
            nearest_mode, "the rounding", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        ),
        cubic_coefficient=cubic_coeff_a,
        exclude_outside=bool(exclude_outside),
        filtered=bool(antialias),
        region=roi if crops and roi is not None and roi.type.size != 0 else None,
        beyond=extrapolation_value,
    )
    if crops and not node.shapes_only:
        if sampling.region is None:
            raise node.ctx.error("a crop needs a region")
        node.require_shape(roi, "the region", [2 * len(resized)])
    scales, sizes = (None if given is None or given.type.size == 0 else given for given in (scales, sizes))
    if scales is not None and sizes is None:
        return resampled(node, x, _scaled_sizes(node, x, resized, scales), scales, sampling)
    if sizes is None or scales is not None:
        raise node.ctx.error("there must be either scales or sizes")
    node.require_shape(sizes, "the sizes", [len(resized)])
    targets = dict(zip(resized, node.sizes(sizes, "the sizes"), strict=True))
    for axis, target in targets.items():
        _require_scalable(node, x.shape[axis], target, axis)
    if policy == "stretch":
        return resampled(node, x, targets, None, sampling)
    larger = policy == "not_smaller"
    kept = _in_proportion(node, x, targets, larger=larger)
    return resampled(node, x, kept, _common_scale(node, x, targets, larger=larger), sampling)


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
    for position, axis in enumerate(axes):
        scale = None if known is None else known[position]
        if isinstance(scale, float) and not 0 < scale < math.inf:
            raise node.ctx.error(f"a scale must be positive, got {scale}")
        size = node.ctx.simplify(x.shape[axis])
        sizes[axis] = size if scale == 1 else scaled_size(node.ctx, size, scale)
        if sizes[axis] != size and dims.depends_on_data(sizes[axis]) and not node.shapes_only:
            product = node.emit("mul", node.cast(column(node, scales, position), FLOAT32), size)
            node.builder.read_back(node.cast(product, INT64), sizes[axis])
    return sizes


def scaled_size(ctx: ShapeContext, size: Dim, scale: reals.Element, dtype: DType = FLOAT32) -> Dim:
    """A formula, or else a symbol with the best bounds that are known."""
    if scale is None:
        return ctx.data_size("resize")
    product = reals.mul(reals.of_dim(size, dtype), scale, dtype)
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


def _common_scale(node: Call, x: Value, targets: dict[int, Dim], *, larger: bool) -> Value:
    ratios = (
        node.emit("div", idioms.scalar(node.builder, target, FLOAT32), x.shape[axis])
        for axis, target in targets.items()
    )
    scale = functools.reduce(functools.partial(node.emit, "maximum" if larger else "minimum"), ratios)
    return node.emit("broadcast_to", scale, shape=[len(targets)])
