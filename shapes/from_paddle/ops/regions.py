"""Ops on regions of interest. The boxes of all images are one list, and a vector says how many each has."""

from typing import Any

import numpy as np

from ... import idioms, layers
from ...dtypes import INT64, INTEGERS
from ...from_numpy import Tensor
from ...from_onnx.ops import regions
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import rounded


def images_of(node: Call, boxes: Value, counts: Value) -> Any:
    """The image of each box."""
    node.require_rank(counts, "the numbers of boxes", 1)
    node.ctx.common_dtype(counts.type, among=INTEGERS)
    places = node.tensor(idioms.positions(node.builder, boxes.shape[0], 0, 2))
    return (places >= node.tensor(counts).cumsum(dtype=INT64)).sum(1)


def _owners(node: Call, x: Value, boxes: Value, counts: Value | None) -> Any:
    """Without `counts`, there must be one image."""
    node.require_shape(boxes, "the boxes", [None, 4])
    batch = node.require_rank(x, "the input", 4)[0]
    if counts is None:
        node.ctx.require_equal(batch, 1, what="the number of images and, without boxes_num, 1")
        return node.tensor(idioms.full(node.builder, boxes.shape[:1], 0, INT64))
    node.require_shape(counts, "the numbers of boxes", [batch])
    return images_of(node, boxes, counts)


@translates("roi_align")
def roi_align(
    node: Call,
    x: Value,
    boxes: Value,
    boxes_num: Value | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float = 1,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Value:
    return regions.roi_align(
        node,
        x,
        boxes,
        _owners(node, x, boxes, boxes_num).value,
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


@translates("roi_pool")
def roi_pool(
    node: Call,
    x: Value,
    boxes: Value,
    boxes_num: Value | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float = 1,
) -> Any:
    """The maximum of each bin of whole pixels, or 0 if it has none."""
    owners = _owners(node, x, boxes, boxes_num)
    node.require_filled(*x.shape[2:], pooled_height, pooled_width, what="an image")
    if node.shapes_only:
        return node.opaque(x.dtype, [boxes.shape[0], x.shape[1], pooled_height, pooled_width])
    corners = rounded(node.tensor(node.widen(boxes)) * spatial_scale)
    rows, height = _pixels(node, corners[:, 1::2], pooled_height, x, 2)
    columns, width = _pixels(node, corners[:, ::2], pooled_width, x, 3)
    table = node.tensor(x).transpose(0, 2, 3, 1)
    taps = table[owners[:, None, None, None, None], rows[:, :, None, :, None], columns[:, None, :, None]]
    is_filled = (height[:, :, None] > 0) & (width[:, None] > 0)
    return np.where(is_filled, taps.max((3, 4)), 0).transpose(0, 3, 1, 2)


def _pixels(node: Call, ends: Any, bins: int, x: Value, axis: int) -> tuple[Any, Any]:
    """``[boxes, bins, most]``: the pixels of each bin along `axis`, its last repeated; and their number."""
    start, size = ends[:, :1, None], node.tensor(x).shape[axis]
    step, index = (
        np.maximum(ends[:, 1:, None] - start + 1, 1) / bins,
        np.arange(bins, dtype=ends.dtype)[:, None],
    )
    first, stop = (
        (start + edge).astype(INT64).clip(0, size)
        for edge in (np.floor(index * step), np.ceil((index + 1) * step))
    )
    most = node.ctx.data_size("pixels", low=1, high=x.shape[axis])
    widest = (stop - first).apply("max", axes=range(3), allow_empty=True)
    node.builder.read_back(np.maximum(widest, 1).value, most)
    places = first + node.tensor(idioms.arange(node.builder, 0, most))
    return np.maximum(np.minimum(places, stop - 1), 0), stop - first


@translates("distribute_fpn_proposals")
def distribute_fpn_proposals(
    node: Call,
    fpn_rois: Tensor,
    rois_num: Tensor | None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
) -> tuple[list[Tensor], list[Tensor] | None, Tensor]:
    boxes, restore, counts = layers.distribute_fpn_proposals(
        fpn_rois, min_level, max_level, refer_level, refer_scale, pixel_offset, rois_num
    )
    return boxes, counts, restore
