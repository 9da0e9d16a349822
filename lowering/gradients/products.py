"""Gradients of matrix products and of attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Dim
from ...shapes.dtypes import widened
from ...shapes.errors import UnsupportedError
from ...shapes.from_numpy import Tensor
from ...shapes.from_numpy.scalars import size_of
from ...shapes.graph import Node
from ...shapes.ops.attention import Step, Zeros, scores_of
from .registry import Cotangents, gradient, no_gradient, node_gradient
from .sweep import pull_back, variable
from .views import positions, reshaped


@gradient("matmul")
def matmul(g: Any, y: Any, a: Any, b: Any) -> Any:
    if b.ndim > 2:
        return g @ b.mT, a.mT @ g
    # One product adds up the batch, where a batched one would store a matrix for each of its members.
    return g @ b.mT, _as_matrix(a).mT @ _as_matrix(g)


@node_gradient("int4_matmul")
def int4_matmul(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    if any(wanted[1:]):
        raise UnsupportedError(f"{node.source} has no gradient with respect to its 4-bit weights")
    assert given[0] is not None
    weights = builder.add("int4_weights", *node.inputs[1:], **node.attributes)
    return [idioms.matmul(builder, given[0], weights), *[None] * len(node.inputs[1:])]


no_gradient("int4_weights", because="its weights have 4 bits")


def _as_matrix(x: Any) -> Any:
    *rows, columns = x.value.shape
    return x if x.ndim == 2 else reshaped(x, (dims.mul(*rows), columns))


@node_gradient("attention")
def attention(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    """That of the op written out, so the backward pass does store the scores."""
    operands = [
        variable(builder, x) if is_wanted else x for x, is_wanted in zip(node.inputs, wanted, strict=True)
    ]
    result = _attend(*(Tensor(builder, x) for x in operands), **node.attributes)
    variables = [x for x, is_wanted in zip(operands, wanted, strict=True) if is_wanted]
    found = iter(pull_back(builder, [result.value], given, variables))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def _attend(
    query: Any,
    key: Any,
    value: Any,
    *terms: Any,
    steps: tuple[Step, ...],
    earliest: Dim | None,
    latest: Dim | None,
    zeros: Zeros,
    layout: object,
) -> Any:
    def apply(step: Step, first: Any, *others: Any) -> Any:
        return first.apply(step.op, *others, **step.attributes)

    wide = widened(query.dtype)
    scores = scores_of(query.astype(wide) @ key.astype(wide).mT, terms, steps, apply).astype(wide)
    ahead = positions(key, key.value.shape[-2], 1, 2) - positions(query, query.value.shape[-2], 0, 2)
    for bound, is_beyond in (earliest, np.less), (latest, np.greater):
        if bound is not None:
            scores = np.where(is_beyond(ahead, size_of(query.builder, bound)), -np.inf, scores)
    if zeros is Zeros.NONE:
        weights = scores.apply("softmax", axes=(-1,))
    else:
        peak = scores.apply("max", axes=(-1,), keepdims=True, allow_empty=True)
        is_void = peak == -np.inf if zeros is Zeros.HIDDEN else ~np.isfinite(peak)
        finite: Any = np.where(is_void, 0, scores)
        weights = np.where(is_void, 0, finite.apply("softmax", axes=(-1,)))
    return (weights @ value.astype(wide)).astype(query.dtype)
