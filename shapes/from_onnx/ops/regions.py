"""Ops that sample images at places given as data. They have shape rules only."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("RoiAlign")
def roi_align(
    node: Call,
    x: Value,
    regions: Value,
    images: Value,
    *,
    output_height: int = 1,
    output_width: int = 1,
    **sampling: Any,
) -> Value:
    channels = node.require_rank(x, "the input", 4)[1]
    (count,) = node.require_rank(images, "the batch indices", 1)
    node.require_shape(regions, "the regions", [count, 4])
    return node.opaque(x.dtype, [regions.shape[0], channels, output_height, output_width])


@translates("MaxRoiPool")
def max_roi_pool(
    node: Call, x: Value, regions: Value, *, pooled_shape: Sequence[int], spatial_scale: float = 1
) -> Value:
    channels = node.require_rank(x, "the input", len(pooled_shape) + 2)[1]
    node.require_shape(regions, "the regions", [None, 5])
    return node.opaque(x.dtype, [regions.shape[0], channels, *pooled_shape])


@translates("GridSample")
def grid_sample(node: Call, x: Value, grid: Value, **sampling: Any) -> Value:
    batch, channels, *image = node.require_rank(x, "the input", 3, math.inf)
    node.require_shape(grid, "the grid", [batch, *[None] * len(image), len(image)])
    node.require_filled(*image, what="the image")
    return node.opaque(x.dtype, [batch, channels, *grid.shape[1:-1]])


@translates("AffineGrid")
def affine_grid(node: Call, theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    sizes = node.sizes(size, "the size")
    if len(sizes) not in (4, 5):
        raise node.ctx.error(f"the size must have 4 or 5 elements, got {len(sizes)}")
    batch, _, *image = sizes
    node.require_shape(theta, "theta", [batch, len(image), len(image) + 1])
    node.require_filled(*image, what="the image")
    return node.opaque(theta.dtype, [theta.shape[0], *image, len(image)])


@translates("ImageDecoder")
def decode_image(node: Call, stream: Value, *, pixel_format: str = "RGB") -> Value:
    gray = node.choice(pixel_format, "the pixel format", "RGB", "BGR", "Grayscale") == "Grayscale"
    return node.opaque(
        np.dtype(np.uint8), [node.ctx.data_size("height"), node.ctx.data_size("width"), 1 if gray else 3]
    )
