"""Resizing and warping. Places are computed in Paddle's order, since `nearest` shows their rounding."""

import math

from ... import contents, dims, idioms
from ...dims import Dim
from ...dtypes import BOOL, FLOAT32, FLOAT64, INT64
from ...from_onnx.ops import regions
from ...from_onnx.ops.interpolation import clamped
from ...from_onnx.ops.resampling import Sampling, repeated, weighed
from ...from_onnx.ops.resize import scaled_size
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import from_format, rounded, to_format

_MODES = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}
_EXACT_FACTORS = range(1, 41)
"""Whole scales by whose float32 reciprocal Paddle finds the very elements that integer division would."""


@translates(*(f"{name}_interp" for name in _MODES))
def interpolate(
    node: Call,
    x: Value,
    out_size: list[Dim] | None,
    size_tensor: list[Dim] | None,
    scale_tensor: list[float] | None,
    *,
    scale: list[float],
    data_format: str = "NCHW",
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    align_corners: bool = True,
    align_mode: int = 1,
) -> Value:
    y = images = from_format(node, x, data_format)
    image, mode = node.require_rank(images, "the input", 3, 5)[2:], _MODES[node.op.removesuffix("_interp")]
    node.require_filled(*image, what="the image")
    scales = [] if size_tensor else scale_tensor or scale
    scales = scales * len(image) if len(scales) == 1 else scales
    if scales and (len(scales) != len(image) or not all(0 < factor < math.inf for factor in scales)):
        raise node.ctx.error(f"it takes {len(image)} positive scales, got {scales}")
    sizes = size_tensor or out_size or [_scaled(node, *pair) for pair in zip(image, scales, strict=False)]
    sizes = sizes or [dims.as_dim(size) for size in (out_d, out_h, out_w)[-len(image) :]]
    if len(sizes) != len(image):
        raise node.ctx.error(f"an image of {len(image)} axes cannot take {len(sizes)} sizes")
    node.require_filled(*sizes, what="the result")
    if node.shapes_only:
        return to_format(node, node.opaque(x.dtype, [*images.shape[:2], *sizes]), data_format)
    # Paddle copies an image whose size stays the same, whatever the scales are.
    copied = contents.flag(node.ctx, dims.all_of(*map(dims.eq, image, sizes))) if scales else dims.ZERO
    centred = not align_corners and (mode == "cubic" or (mode == "linear" and align_mode == 0))
    for axis, old, new in zip(range(2, x.rank), image, sizes, strict=True):
        given = scales[axis - 2] if scales and not align_corners else None
        factor = dims.exact_quotient(new, old)
        repeats = factor == 1 or (mode == "nearest" and not align_corners and factor in _EXACT_FACTORS)
        if factor is not None and repeats and given in (None, float(factor)):
            y = repeated(node, y, axis, int(factor))
            continue
        step, index = _step(node, old, new, given, align_corners), node.emit("iota", size=new, dtype=FLOAT32)
        places = node.emit("mul", node.emit("add", index, 0.5) if centred else index, step)
        places = node.emit("sub", places, 0.5) if centred else places
        if copied != 0:
            places = node.emit("where", idioms.scalar(node.builder, copied, BOOL), index, places)
        if mode == "nearest":
            places = rounded(node.tensor(places)).value if align_corners else places
            y = idioms.take(node.builder, y, clamped(node, places, old), axis, wrap=False)
        else:
            y = weighed(node, y, axis, places, step, Sampling(mode=mode))
    return to_format(node, node.narrow(y, x.dtype), data_format)


def _scaled(node: Call, size: Dim, scale: float) -> Dim:
    """The product is rounded to float64 before it is rounded down."""
    if scale.is_integer():
        return dims.mul(size, int(scale))
    scaled = scaled_size(node.ctx, node.ctx.simplify(size), scale, FLOAT64)
    if scaled.is_Symbol and scaled != size and dims.depends_on_data(scaled) and not node.shapes_only:
        product = node.emit("mul", idioms.scalar(node.builder, size, FLOAT64), scale)
        node.builder.read_back(node.cast(product, INT64), scaled)
    return scaled


def _step(node: Call, old: Dim, new: Dim, scale: float | None, align_corners: bool) -> Value:
    """From the place of one element of the result to that of the next. It is 0 if there is only one."""
    span, steps = (
        idioms.scalar(node.builder, dims.sub(size, int(align_corners)), FLOAT32) for size in (old, new)
    )
    step = node.emit("div", span, steps) if scale is None else node.builder.constant(1 / scale, FLOAT32)
    return node.emit("where", node.emit("gt", steps, int(not align_corners)), step, 0)


@translates("grid_sample")
def grid_sample(
    node: Call,
    x: Value,
    grid: Value,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Value:
    node.choice(mode, "the mode", "bilinear", "nearest")
    return regions.grid_sample(
        node, x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners
    )


@translates("affine_grid")
def affine_grid(node: Call, theta: Value, output_shape: list[Dim], *, align_corners: bool = True) -> Value:
    """Of `output_shape`, Paddle reads only the image."""
    batch = node.require_rank(theta, "theta", 3)[0]
    return regions.affine_grid(
        node, theta, node.vector([batch, *output_shape[1:]]), align_corners=align_corners
    )
