"""Dealing regions of interest out to the levels of a feature pyramid."""

from typing import Any

import numpy as np

from .. import dims, idioms
from ..dims import Dim
from ..dtypes import INT32, INT64, INTEGERS
from ..from_numpy import Tensor
from ..from_numpy.creation import positions
from ..from_numpy.promotion import lift
from .precision import widen


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Any = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """The boxes ``[N, 4]`` of each level, and where each box is once those are joined, as int32 ``[N, 1]``.

    With `rois_num`, the number of boxes of each image, the third result has those numbers for each level.
    """
    builder, ctx = fpn_rois.builder, fpn_rois.builder.context
    if fpn_rois.ndim != 2:
        raise ctx.error(f"the boxes must be [N, 4], got {fpn_rois.value.type}")
    if min_level > max_level or refer_scale <= 0:
        raise ctx.error(f"levels {min_level} to {max_level} at scale {refer_scale} make no pyramid")
    total, width = fpn_rois.value.shape
    ctx.require_equal(width, 4, what="the coordinates of a box")
    level = np.floor(np.log2(_side(widen(fpn_rois), pixel_offset) / refer_scale + 1e-6) + refer_level)
    level = np.minimum(np.fmax(level, min_level), max_level).astype(INT32)
    members = (level == np.arange(min_level, max_level + 1, dtype=INT32)[:, None]).astype(INT64)
    order, start, boxes = level.argsort(), dims.ZERO, []
    rois_num = None if rois_num is None else _counts(lift(builder, rois_num))
    for size in _sizes(members.sum(1), total, rois_num):
        places = order.apply("slice", axis=0, start=start, step=1, size=size)
        boxes.append(fpn_rois.apply("gather", places, wrap=False))
        start = dims.add(start, size)
    blank = Tensor(builder, idioms.full(builder, [total], 0, INT32))
    restore = blank.apply("scatter", positions(builder, total).astype(INT32), order, distinct=True)
    return boxes, restore[:, None], None if rois_num is None else _by_image(members, rois_num)


def _side(boxes: Any, pixel_offset: bool) -> Any:
    """Of a square with the area of each box. A box that is inside out has none."""
    width, height = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    return np.sqrt(np.where((width < 0) | (height < 0), 0, (width + pixel_offset) * (height + pixel_offset)))


def _counts(rois_num: Tensor) -> Tensor:
    ctx = rois_num.builder.context
    ctx.common_dtype(rois_num.value.type, among=INTEGERS)
    if rois_num.ndim != 1:
        raise ctx.error(f"rois_num must be a vector, got {rois_num.value.type}")
    return rois_num


def _sizes(counts: Any, total: Dim, rois_num: Any) -> list[Dim]:
    """The last level has what the others leave, so that all levels together are known to have `total`."""
    builder, ctx, sizes = counts.builder, counts.builder.context, list[Dim]()
    for _ in range(int(counts.shape[0]) - 1):
        sizes.append(ctx.data_size("rois", high=dims.sub(total, dims.add(*sizes))))
    if rois_num is None:
        builder.read_back(counts[:-1].value, *sizes)
    else:  # Paddle would leave out the boxes that no image counts.
        listed = ctx.data_size("rois_num_total")
        both: Any = np.concatenate([counts[:-1], rois_num.sum(dtype=INT64, keepdims=True)])
        builder.read_back(both.value, *sizes, listed)
        ctx.assume(dims.eq(listed, total), "rois_num adds up to the number of boxes")
    return [*sizes, dims.sub(total, dims.add(*sizes))]


def _by_image(members: Any, rois_num: Tensor) -> list[Tensor]:
    before: Any = np.pad(members.cumsum(1).T, [(1, 0), (0, 0)])
    stops = rois_num.cumsum(dtype=INT64)
    first, last = (before.apply("gather", x, wrap=False) for x in (stops - rois_num.astype(INT64), stops))
    return list((last - first).astype(INT32).T)
