"""Picking among scored boxes.

Candidates stay in tensors of a fixed size, with a mask or a score of -inf for those that have dropped out.
Only the last step lists what is left, so that one symbol counts it.
"""

import math
from typing import Any

from ... import dims, idioms, selections
from ...dims import Dim
from ...dtypes import BOOL, INT32, INT64
from ..call import Call


def best_places(scores: Any, limit: int) -> Any:
    """The places of the `limit` best scores on the last axis, in order. A negative limit is none."""
    order = scores.apply("argsort", axis=scores.ndim - 1, descending=True)
    return order if limit < 0 else order[..., :limit]


def survivors(
    node: Call, boxes: Any, scores: Any, overlap: float, eta: float, margin: int, limit: int = 0
) -> Any:
    """``[..., N, 4], [..., N] -> [..., N]``: which boxes no better one covers, `limit` at most."""
    *groups, count = shape = scores.value.shape
    if node.shapes_only or (eta < 1 and overlap > 0.5):  # A threshold that adapts has a shape rule only.
        return node.tensor(node.opaque(BOOL, shape))
    rows, most = dims.mul(*groups), dims.minimum(count, limit) if limit > 0 else count
    found = node.tensor(
        node.emit(
            "suppress",
            node.emit("reshape", boxes.value, shape=[rows, count, 4]),
            node.emit("reshape", scores.value, shape=[rows, 1, count]),
            idioms.scalar(node.builder, most, INT64),
            *(node.builder.constant(number, scores.dtype) for number in (min(overlap, 1), -math.inf)),
            centred=False,
            most=most,
            margin=margin,
        )
    )
    blank = idioms.full(node.builder, [rows, count], 0, BOOL)
    marks = idioms.full(node.builder, found.value.shape[:1], 1, BOOL)
    kept = node.emit("scatter", blank, marks, found[:, 0].value, found[:, 2].value, distinct=True)
    return node.tensor(node.emit("reshape", kept, shape=shape))


def listed(node: Call, mask: Any, stem: str, high: Dim, low: Dim = dims.ZERO) -> tuple[Any, Any, Any]:
    """The row and the column of each true element of a matrix, and how many each row has."""
    count = node.ctx.data_size(stem, low=low, high=high)
    selections.read_count(node.builder, mask.value, count)
    rows, columns = map(node.tensor, selections.nonzero(node.builder, mask.value, count))
    return rows, columns, mask.sum(1).astype(INT32)
