"""Non-maximum suppression. Each choice depends on all earlier ones, so the host runs it."""

import numpy as np

from .. import dims
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import FLOATS, INT64, Array
from ..errors import InputError
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .numerics import widen

_BLOCK = 256
"""How many candidates are settled together."""


@infer_symbolic_shape("suppress", on_host=True)
def suppress(
    ctx: ShapeContext,
    boxes: TensorType,
    scores: TensorType,
    limit: TensorType,
    overlap: TensorType,
    threshold: TensorType | None = None,
    *,
    centred: bool,
    most: Dim,
) -> TensorType:
    """``[B, N, 4], [B, C, N] -> [nms_0, 3]``: sample, class and box. A class has at most `most` of them."""
    ctx.common_dtype(boxes, scores, among=FLOATS)
    return TensorType(INT64, (ctx.data_size("nms", high=dims.mul(*scores.shape[:2], most)), dims.as_dim(3)))


@evaluation("suppress")
def _suppress(
    boxes: Array,
    scores: Array,
    limit: Array,
    overlap: Array,
    threshold: Array | None = None,
    *,
    centred: bool,
    most: int,
) -> Array:
    if limit > 0 and not 0 <= overlap <= 1:
        raise InputError(f"the overlap threshold must be from 0 to 1, got {overlap}")
    corners, scores = _corners(widen(boxes), centred), widen(scores)
    eligible = np.ones(scores.shape, bool) if threshold is None else scores > threshold
    rows = [np.empty((0, 3), INT64)]
    for sample, label in np.argwhere(eligible.any(-1)) if limit > 0 else ():
        (places,) = eligible[sample, label].nonzero()
        places = places[np.argsort(-scores[sample, label, places], kind="stable")]
        chosen = places[_survivors(corners[:, sample, places], overlap, int(limit))]
        rows.append(np.stack(np.broadcast_arrays(sample, label, chosen), axis=1))
    return np.concatenate(rows, dtype=INT64)


def _corners(boxes: Array, centred: bool) -> Array:
    """``[B, N, 4] -> [4, B, N]``: the two least coordinates, and the two greatest."""
    first, second = np.split(np.moveaxis(boxes, -1, 0), 2)
    if centred:
        return np.concatenate([first - second / 2, first + second / 2])
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)])


def _survivors(corners: Array, overlap: Array, limit: int) -> Array:
    """The places of the first `limit` boxes that no surviving box before them covers."""
    kept = np.empty(0, np.intp)
    for start in range(0, corners.shape[1], _BLOCK):
        block = np.arange(start, min(start + _BLOCK, corners.shape[1]))
        block = block[~_covers(corners[:, kept], corners[:, block], overlap).any(0)]
        covers = np.triu(_covers(corners[:, block], corners[:, block], overlap), 1)
        # Each round settles at least one more box, and in practice a few rounds settle all.
        alive = np.ones(len(block), bool)
        while (alive != (uncovered := ~np.asarray(covers[alive].any(0)))).any():
            alive = uncovered
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= limit:
            break
    return kept[:limit]


def _covers(ours: Array, theirs: Array, overlap: Array) -> Array:
    """For each pair of boxes, whether their intersection is more than `overlap` of their union."""
    a, b = ours[:, :, None], theirs[:, None, :]
    height, width = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    common = height * width
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common
    return np.asarray(common / union > overlap)
