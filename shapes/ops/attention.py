"""Attention, whose scores may be any elementwise formula of the products of queries and keys."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import FLOATS, Array, DType
from ..registry import evaluation, infer_symbolic_shape, op_named
from ..tensor import Shape, TensorType
from .numerics import widen

_T = TypeVar("_T")
_SCORES_AT_ONCE = 1 << 22

Layout = tuple[Shape, tuple[int, ...]]
"""A shape with the same elements as a result, and its axes from outermost to innermost in memory."""


class Zeros(Enum):
    """The rows whose weights are 0, where a softmax would give NaN."""

    NONE = "none"
    HIDDEN = "those whose scores are all -inf"
    UNDEFINED = "also those with a score of NaN or +inf"


@dataclass(frozen=True, slots=True)
class Step:
    """An elementwise op. Its operands index a list of the terms, the products, and the earlier steps."""

    op: str
    dtype: DType
    operands: tuple[int, ...]

    @property
    def attributes(self) -> dict[str, Any]:
        return {"dtype": self.dtype} if self.op in ("cast", "narrow") else {}


def scores_of(products: _T, terms: Sequence[_T], steps: Sequence[Step], apply: Callable[..., _T]) -> _T:
    """Run `steps` on anything, with ``apply(step, *operands)``."""
    values = [*terms, products]
    for step in steps:
        values.append(apply(step, *(values[k] for k in step.operands)))
    return values[-1]


@infer_symbolic_shape("attention")
def attention(
    ctx: ShapeContext,
    query: TensorType,
    key: TensorType,
    value: TensorType,
    *terms: TensorType,
    steps: tuple[Step, ...] = (),
    earliest: Dim | None = None,
    latest: Dim | None = None,
    zeros: Zeros = Zeros.NONE,
    layout: Layout | None = None,
) -> TensorType:
    """``[B, S, D], [B, T, D], [B, T, E] -> [B, S, E]``. Leading axes broadcast, and terms to ``[B, S, T]``.

    Query `i` sees the keys from ``i + earliest`` to ``i + latest``. `layout` is only a hint for lowering.
    """
    ctx.common_dtype(query, key, value, among=FLOATS)
    if min(query.rank, key.rank, value.rank) < 2:
        raise ctx.error(f"the operands must have rank 2 or more, got {query}, {key} and {value}")
    ctx.require_equal(query.shape[-1], key.shape[-1], what="the widths of the queries and the keys")
    ctx.require_equal(key.shape[-2], value.shape[-2], what="the numbers of keys and of values")
    for term in terms:
        for axis, size in zip((-1, -2), term.shape[::-1], strict=False):
            ctx.require_broadcast(size, (query.shape[-2], key.shape[-2])[axis], axis)
    leading = ctx.broadcast(*(x.shape[:-2] for x in (query, key, value, *terms)))
    return TensorType(query.dtype, (*leading, query.shape[-2], value.shape[-1]))


@evaluation("attention")
def _attention(
    query: Array,
    key: Array,
    value: Array,
    *terms: Array,
    steps: tuple[Step, ...],
    earliest: int | None,
    latest: int | None,
    zeros: Zeros,
    layout: object,
) -> Array:
    leading = np.broadcast_shapes(*(x.shape[:-2] for x in (query, key, value, *terms)))
    rows, keys = query.shape[-2], key.shape[-2]
    result = np.empty((*leading, rows, value.shape[-1]), query.dtype)
    query, key, value = widen(query), widen(key).swapaxes(-1, -2), widen(value)
    block = max(_SCORES_AT_ONCE // max(math.prod(leading) * keys, 1), 1)
    for first in range(0, rows, block):
        part = np.s_[..., first : first + block, :]
        own = [term[part] if term.ndim > 1 and term.shape[-2] != 1 else term for term in terms]
        scores = scores_of(query[part] @ key, own, steps, _evaluate).astype(value.dtype, copy=False)
        ahead = np.arange(keys) - np.arange(first, min(first + block, rows))[:, None]
        if earliest is not None:
            scores = np.where(ahead < earliest, -np.inf, scores)
        if latest is not None:
            scores = np.where(ahead > latest, -np.inf, scores)
        result[part] = _weights(scores, zeros) @ value
    return result


def _evaluate(step: Step, *operands: Array) -> Array:
    return op_named(step.op).evaluate(*operands, **step.attributes)


def _weights(scores: Array, zeros: Zeros) -> Array:
    weights = op_named("softmax").evaluate(scores, axes=(scores.ndim - 1,))
    if zeros is Zeros.HIDDEN:
        return np.where(np.isneginf(scores).all(-1, keepdims=True), 0, weights)
    return np.where(np.isnan(weights), 0, weights) if zeros is Zeros.UNDEFINED else weights
