"""The forms of non-maximum suppression."""

import math
from typing import Any, NamedTuple

import numpy as np

from ... import dims, idioms
from ...dtypes import INT32, INT64
from ...graph import Value
from ...ops.suppression import overlaps
from ..call import Call
from ..registry import translates
from .candidates import best_places, listed, survivors
from .regions import images_of


@translates("nms")
def nms(node: Call, x: Value, *, threshold: float = 1) -> Any:
    """The boxes are in the order of their scores. One that is inside out covers nothing."""
    node.require_shape(x, "the boxes", [None, 4])
    corners = node.tensor(x)[None]
    boxes: Any = np.concatenate([corners[..., :2], np.maximum(corners[..., :2], corners[..., 2:])], -1)
    scores = idioms.full(node.builder, [1, 1, x.shape[0]], 0, x.dtype)
    limits = idioms.scalar(node.builder, x.shape[0], INT64), node.builder.constant(min(threshold, 1), x.dtype)
    (found,) = node.onnx("NonMaxSuppression", boxes.value, scores, *limits)
    return node.tensor(found)[:, 2]


class _Candidates(NamedTuple):
    """The best boxes of each image and class, as ``[images, classes, candidates, ...]``."""

    boxes: Any
    scores: Any
    places: Any  # Among the boxes that were given.


def _candidates(
    node: Call, boxes: Any, scores: Any, threshold: float, limit: int, background: int
) -> _Candidates:
    """Of ``[images, classes, N, 4]``, which may broadcast, and ``[images, classes, N]``."""
    labels = node.tensor(idioms.positions(node.builder, scores.value.shape[1], 1, 3))
    scores = np.where((scores > threshold) & (labels != background), scores, -math.inf)
    places = best_places(scores, limit)
    boxes = np.take_along_axis(np.broadcast_to(boxes, (*scores.shape, 4)), places[..., None], 2)
    return _Candidates(boxes, np.take_along_axis(scores, places, 2), places)


def _batched(node: Call, boxes: Value, scores: Value) -> tuple[Any, Any]:
    images, _, count = node.require_rank(scores, "the scores", 3)
    node.require_shape(boxes, "the boxes", [images, count, 4])
    return node.tensor(boxes)[:, None], node.tensor(scores)


def _by_image(x: Any) -> Any:
    images, classes, count = x.value.shape
    return x.apply("reshape", shape=[images, dims.mul(classes, count)])


def _detections(
    node: Call, found: _Candidates, limit: int, keys: Any = None
) -> tuple[Any, Any, Any, Any, Any]:
    """The `limit` best of each image, ordered by `keys` or else by score.

    These are the rows ``label, score, *box``, each one's image, label and place, and their number by image.
    """
    scores = _by_image(found.scores)
    order = best_places(scores, limit)
    if keys is not None:
        order = np.take_along_axis(order, np.take_along_axis(_by_image(keys), order, 1).argsort(1), 1)
    is_left = np.take_along_axis(scores, order, 1) > -math.inf
    images, ranks, counts = listed(node, is_left, "detections", order.value.type.size)
    chosen, count = order[images, ranks], found.scores.shape[2]
    labels, candidates = chosen // count, chosen % count
    boxes, scores, places = (x[images, labels, candidates] for x in found)
    rows = np.concatenate([labels.astype(scores.dtype)[:, None], scores[:, None], boxes], 1)
    return rows, images, labels, places, counts


@translates("multiclass_nms3")
def multiclass_nms(
    node: Call,
    bboxes: Value,
    scores: Value,
    rois_num: Value | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1,
    background_label: int = 0,
) -> tuple[Any, Any, Any]:
    """Of ``[B, N, 4], [B, C, N]``; or of ``[N, C, 4], [N, C]`` for the regions of all images together.

    An image's detections are ordered by class, and then by score; regions stay in their own order.
    """
    if is_batched := scores.rank != 2:
        boxes, table = _batched(node, bboxes, scores)
    elif rois_num is None:
        raise node.ctx.unsupported("scores of rank 2 need rois_num")
    else:
        node.require_shape(bboxes, "the boxes", [*scores.shape, 4])
        owners = images_of(node, bboxes, rois_num)
        batch = idioms.positions(node.builder, rois_num.shape[0], 0, 3)
        boxes = node.tensor(bboxes).swapaxes(0, 1)
        table = np.where(owners == node.tensor(batch), node.tensor(scores).T, -math.inf)
    found = _candidates(node, boxes, table, score_threshold, nms_top_k, background_label)
    kept = survivors(node, found.boxes, found.scores, nms_threshold, nms_eta, int(not normalized))
    found = found._replace(scores=np.where(kept, found.scores, -math.inf))
    _, classes, count = table.shape
    label, rank = (node.tensor(idioms.positions(node.builder, kept.value.shape[k], k, 3)) for k in (1, 2))
    keys = np.broadcast_to(label * count + (rank if is_batched else found.places), kept.shape)
    rows, images, labels, places, counts = _detections(node, found, keep_top_k, keys)
    index = images * count + places if is_batched else places * classes + labels
    return rows, index.astype(INT32)[:, None], counts


@translates("matrix_nms")
def matrix_nms(
    node: Call,
    bboxes: Value,
    scores: Value,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Any, Any, Any]:
    """A score decays with its box's overlap with better ones, and less so if those are covered themselves."""
    boxes, table = _batched(node, bboxes, scores)
    found = _candidates(node, boxes, table, score_threshold, nms_top_k, background_label)
    corners: Any = np.moveaxis(found.boxes, -1, 0)
    shared: Any = overlaps(corners[..., None], corners[..., None, :], int(not normalized))
    shared = np.tril(np.where(np.isnan(shared), 0, shared), -1)
    covered = shared.apply("max", axes=[3], allow_empty=True)[:, :, None]
    decay = (
        np.exp((covered**2 - shared**2) * gaussian_sigma) if use_gaussian else (1 - shared) / (1 - covered)
    )
    decayed = found.scores * np.fmin(decay, 1).apply("min", axes=[3], allow_empty=True)
    found = found._replace(scores=np.where(decayed > post_threshold, decayed, -math.inf))
    rows, images, _, places, counts = _detections(node, found, keep_top_k)
    return rows, (images * table.shape[2] + places).astype(INT32)[:, None], counts
