"""The last stage of a region proposal network."""

import math
from typing import Any

import numpy as np

from ... import dims, idioms
from ...graph import Value
from ..call import Call
from ..registry import translates
from .boxes import clipped, decoded
from .candidates import best_places, listed, survivors

_MOST_GROWTH = math.log(1000 / 16)


@translates("generate_proposals")
def generate_proposals(
    node: Call,
    scores: Value,
    bbox_deltas: Value,
    im_shape: Value,
    anchors: Value,
    variances: Value,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float = 1,
    pixel_offset: bool = True,
) -> tuple[Any, Any, Any]:
    """Decode the best anchors, and drop the small and the covered. An image with none gets a box of 0s."""
    batch, kinds, *image = node.require_rank(scores, "the scores", 4)
    node.require_shape(bbox_deltas, "the deltas", [batch, dims.mul(kinds, 4), *image])
    node.require_shape(im_shape, "the images' shapes", [batch, 2])
    node.require_filled(kinds, *image, what="the scores")
    count, margin, extents = dims.mul(kinds, *image), int(pixel_offset), node.tensor(im_shape)
    table: Any = node.tensor(scores).transpose(0, 2, 3, 1).apply("reshape", shape=[batch, count])
    deltas: Any = node.tensor(bbox_deltas).transpose(0, 2, 3, 1).apply("reshape", shape=[batch, count, 4])
    order = best_places(table, pre_nms_top_n or -1)
    priors, spread = (node.tensor(x).apply("reshape", shape=[count, 4])[order] for x in (anchors, variances))
    boxes = decoded(priors, np.take_along_axis(deltas, order[..., None], 1) * spread, margin, _MOST_GROWTH)
    boxes, best = clipped(boxes, extents, margin), np.take_along_axis(table, order, 1)
    sides = boxes[..., 2:] - boxes[..., :2] + margin
    kept, most = (sides >= max(min_size, 1)).all(-1), order.value.shape[1]
    if pixel_offset:
        kept = kept & (boxes[..., :2] + sides / 2 <= extents[:, None, ::-1]).all(-1)
    if nms_thresh > 0:
        kept = survivors(
            node, boxes, np.where(kept, best, -math.inf), nms_thresh, eta, margin, post_nms_top_n
        )
        most = dims.minimum(most, post_nms_top_n) if post_nms_top_n > 0 else most
    filler = ~kept.any(1, keepdims=True) & (
        node.tensor(idioms.arange(node.builder, 0, order.value.shape[1])) == 0
    )
    images, ranks, counts = listed(node, kept | filler, "proposals", dims.mul(batch, most), low=batch)
    is_real = kept[images, ranks, None]
    return np.where(is_real, boxes[images, ranks], 0), np.where(is_real, best[images, ranks, None], 0), counts
