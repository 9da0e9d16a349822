"""Ops that sample images at places given as data."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import FLOATS, INT64
from ...graph import Value
from ..call import Call
from ..registry import translates
from .interpolation import (
    Neighbourhood,
    channels_first,
    channels_last,
    column,
    counted,
    elements_at,
    interpolated,
)


@translates("RoiAlign")
def roi_align_at_corners(node: Call, x: Value, regions: Value, images: Value, **sampling: Any) -> Value:
    """Before opset 16, coordinates are not shifted by half a pixel."""
    return roi_align(node, x, regions, images, coordinate_transformation_mode="output_half_pixel", **sampling)


@translates("RoiAlign", since=16)
def roi_align(
    node: Call,
    x: Value,
    regions: Value,
    images: Value,
    *,
    output_height: int = 1,
    output_width: int = 1,
    mode: str = "avg",
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str = "half_pixel",
) -> Value:
    """Each bin of each region is sampled on a grid: ``[regions, *bins, *samples]``."""
    channels = node.require_rank(x, "the input", 4)[1]
    (count,) = node.require_rank(images, "the batch indices", 1)
    node.require_shape(regions, "the regions", [count, 4])
    op = "sum" if node.choice(mode, "the mode", "avg", "max") == "avg" else "max"
    shifted = coordinate_transformation_mode == "half_pixel"
    if node.shapes_only:
        return node.opaque(x.dtype, [regions.shape[0], channels, output_height, output_width])
    emit, per_region = node.emit, functools.partial(idioms.unsqueeze, node.builder, axes=range(1, 5))
    corners = emit("sub", emit("mul", node.widen(regions), spatial_scale), 0.5 if shifted else 0)
    places, counts, taken, inside = [], [], [], []
    for axis, bins in enumerate((output_height, output_width)):
        start, end = (per_region(column(node, corners, k - axis)) for k in (1, 3))
        length = emit("sub", end, start) if shifted else emit("maximum", emit("sub", end, start), 1)
        width = emit("div", length, bins)
        samples, most = _samples_in(node, width, sampling_ratio)
        sample = counted(node, most, 3 + axis, start)
        first = emit("add", start, emit("mul", counted(node, bins, 1 + axis, start), width))
        place = emit("add", first, emit("div", emit("mul", emit("add", sample, 0.5), width), samples))
        size = x.shape[2 + axis]
        places.append(emit("minimum", emit("maximum", place, 0), dims.sub(size, 1)))
        inside.append(emit("and", emit("ge", place, -1), emit("le", place, size)))
        taken.append(emit("lt", sample, samples))
        counts.append(samples)
    values = interpolated(node, channels_last(node, x), [per_region(images)], places, zeros=False, op=op)
    for masks, fill in (inside, 0), (taken, 0 if op == "sum" else -math.inf):
        values = emit("where", idioms.unsqueeze(node.builder, emit("and", *masks), [-1]), values, fill)
    total = emit(op, values, axes=[3, 4])
    samples = emit("mul", *counts)
    samples = emit("reshape", samples, shape=samples.shape[:4])
    pooled = emit("div", total, node.cast(samples, total.dtype)) if op == "sum" else total
    return channels_first(node, node.narrow(emit("where", emit("gt", samples, 0), pooled, 0), x.dtype))


def _samples_in(node: Call, width: Value, ratio: int) -> tuple[Value, Dim]:
    """How many samples lie across each region's bins, and the most. By default, one for each pixel."""
    if ratio > 0:
        return idioms.full(node.builder, width.shape, ratio, width.dtype), dims.as_dim(ratio)
    samples = node.emit("where", node.emit("gt", width, 0), node.emit("ceil", width), 0)
    greatest = node.emit("max", samples, axes=range(samples.rank), allow_empty=True)
    most = node.ctx.data_size("samples", low=1)
    node.builder.read_back(node.cast(node.emit("maximum", greatest, 1), INT64), most)
    return samples, most


@translates("MaxRoiPool")
def max_roi_pool(
    node: Call, x: Value, regions: Value, *, pooled_shape: Sequence[int], spatial_scale: float = 1
) -> Value:
    channels = node.require_rank(x, "the input", len(pooled_shape) + 2)[1]
    node.require_shape(regions, "the regions", [None, 5])
    return node.opaque(x.dtype, [regions.shape[0], channels, *pooled_shape])


@translates("GridSample")
def grid_sample(
    node: Call,
    x: Value,
    grid: Value,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Value:
    batch, channels, *image = node.require_rank(x, "the input", 3, math.inf)
    node.require_shape(grid, "the grid", [batch, *[None] * len(image), len(image)])
    node.require_filled(*image, what="the image")
    mode = node.choice(mode.removeprefix("bi"), "the mode", "nearest", "linear", "cubic")
    padding = node.choice(padding_mode, "the padding", "zeros", "border", "reflection")
    if node.shapes_only or (mode != "nearest" and x.dtype not in FLOATS):
        return node.opaque(x.dtype, [batch, channels, *grid.shape[1:-1]])
    emit, table = node.emit, channels_last(node, x)
    images = idioms.positions(node.builder, batch, 0, grid.rank - 1)
    places: list[Value] = []
    for position, size in enumerate(image[::-1]):  # A grid has x before y.
        share = emit("add", column(node, node.widen(grid), position), 1)
        stretched = (
            emit("mul", share, dims.sub(size, 1))
            if align_corners
            else emit("sub", emit("mul", share, size), 1)
        )
        places.insert(0, emit("mul", stretched, 0.5))

    def elements(leading: Value, whole: Sequence[Value]) -> Value:
        if padding == "reflection":
            whole = [_reflected(node, *pair, bool(align_corners)) for pair in zip(whole, image, strict=True)]
        return elements_at(node, table, [leading], whole, zeros=padding == "zeros")

    if mode == "nearest":
        y = elements(images, [emit("round", along) for along in places])
    else:
        near = Neighbourhood(node, places, mode)
        y = near.combined(elements(near.extended(images), near.places))
    return channels_first(node, node.narrow(y, x.dtype))


def _reflected(node: Call, whole: Value, size: Dim, at_centres: bool) -> Value:
    """The mirrors stand in the first and the last element, or at their outer edges."""
    period = dims.maximum(dims.mul(dims.sub(size, 1), 2), 1) if at_centres else dims.mul(size, 2)
    phase = node.emit("mod", whole, period)
    return node.emit("minimum", phase, node.emit("sub", period if at_centres else dims.sub(period, 1), phase))


@translates("AffineGrid")
def affine_grid(node: Call, theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    sizes = node.sizes(size, "the size")
    if len(sizes) not in (4, 5):
        raise node.ctx.error(f"the size must have 4 or 5 elements, got {len(sizes)}")
    batch, _, *image = sizes
    node.require_shape(theta, "theta", [batch, len(image), len(image) + 1])
    node.require_filled(*image, what="the image")
    if node.shapes_only:
        return node.opaque(theta.dtype, [theta.shape[0], *image, len(image)])
    emit, matrix = node.emit, idioms.unsqueeze(node.builder, node.widen(theta), range(1, 1 + len(image)))
    grid = column(node, matrix, len(image))
    for axis, length in enumerate(image, start=1):
        doubled = emit("sub", emit("mul", counted(node, length, axis, grid), 2), dims.sub(length, 1))
        share = emit("div", doubled, dims.maximum(dims.sub(length, 1), 1) if align_corners else length)
        grid = emit("add", grid, emit("mul", column(node, matrix, len(image) - axis), share))
    return node.narrow(grid, theta.dtype)


@translates("ImageDecoder")
def decode_image(node: Call, stream: Value, *, pixel_format: str = "RGB") -> Value:
    gray = node.choice(pixel_format, "the pixel format", "RGB", "BGR", "Grayscale") == "Grayscale"
    return node.opaque(
        np.dtype(np.uint8), [node.ctx.data_size("height"), node.ctx.data_size("width"), 1 if gray else 3]
    )
