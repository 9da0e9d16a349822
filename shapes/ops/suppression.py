"""Non-maximum suppression. Each choice depends on all earlier ones, so the host runs it."""

from collections.abc import Callable
from functools import partial
from typing import Any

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
    margin: int | None = None,
) -> TensorType:
    """``[B, N, 4], [B, C, N] -> [nms_0, 3]``: sample, class and box. A class has at most `most` of them.

    With a `margin`, boxes are compared by `overlaps`, and their corners stay as they are given.
    """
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
    margin: int | None,
) -> Array:
    if limit > 0 and not 0 <= overlap <= 1:
        raise InputError(f"the overlap threshold must be from 0 to 1, got {overlap}")
    boxes, scores = widen(boxes), widen(scores)
    corners = _corners(boxes, centred) if margin is None else np.moveaxis(boxes, -1, 0)
    covers = partial(_covers, overlap=overlap, margin=margin)
    eligible = np.ones(scores.shape, bool) if threshold is None else scores > threshold
    rows = [np.empty((0, 3), INT64)]
    for sample, label in np.argwhere(eligible.any(-1)) if limit > 0 else ():
        (places,) = eligible[sample, label].nonzero()
        places = places[np.argsort(-scores[sample, label, places], kind="stable")]
        chosen = places[_survivors(corners[:, sample, places], covers, int(limit))]
        rows.append(np.stack(np.broadcast_arrays(sample, label, chosen), axis=1))
    return np.concatenate(rows, dtype=INT64)


def _corners(boxes: Array, centred: bool) -> Array:
    """``[B, N, 4] -> [4, B, N]``: the two least coordinates, and the two greatest."""
    first, second = np.split(np.moveaxis(boxes, -1, 0), 2)
    if centred:
        return np.concatenate([first - second / 2, first + second / 2])
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)])


def _survivors(corners: Array, covers: Callable[[Array, Array], Array], limit: int) -> Array:
    """The places of the first `limit` boxes that no surviving box before them covers."""
    kept = np.empty(0, np.intp)
    for start in range(0, corners.shape[1], _BLOCK):
        block = np.arange(start, min(start + _BLOCK, corners.shape[1]))
        block = block[~covers(corners[:, kept], corners[:, block]).any(0)]
        covered = np.triu(covers(corners[:, block], corners[:, block]), 1)
        # Each round settles at least one more box, and in practice a few rounds settle all.
        alive = np.ones(len(block), bool)
        while (alive != (uncovered := ~np.asarray(covered[alive].any(0)))).any():
            alive = uncovered
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= limit:
            break
    return kept[:limit]


def _covers(ours: Array, theirs: Array, overlap: Array, margin: int | None) -> Array:
    """For each pair of boxes, whether their intersection is more than `overlap` of their union."""
    a, b = ours[:, :, None], theirs[:, None, :]
    if margin is not None:
        return np.asarray(~(overlaps(a, b, margin) <= overlap))
    height, width = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    common = height * width
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common
    return np.asarray(common / union > overlap)


def overlaps(a: Any, b: Any, margin: int) -> Any:
    """Paddle's intersection over union, for arrays or traced tensors with the corners on axis 0.

    Each side is longer by `margin`, yet boxes that do not touch share nothing. One inside out has no area.
    """

    def area(starts: Any, ends: Any) -> Any:
        sides = ends - starts + margin
        return sides[0] * sides[1]

    common = area(np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:]))
    ours, theirs = (np.where((x[2] < x[0]) | (x[3] < x[1]), 0, area(x[:2], x[2:])) for x in (a, b))
    apart = (b[:2] > a[2:]) | (b[2:] < a[:2])
    return np.where(apart[0] | apart[1], 0, common / (ours + theirs - common))
