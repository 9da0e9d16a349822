"""Other ways to compute a node, for a device that lacks its op."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...lowering.decompose import decompose
from ...shapes import idioms
from ...shapes.builder import GraphBuilder
from ...shapes.custom import Use
from ...shapes.custom.emission import trace_decomposition
from ...shapes.dims import Dim
from ...shapes.dtypes import FLOAT32, FLOATS, HALVES, INT64, widened
from ...shapes.graph import Graph, Node, Value
from ...shapes.ops.attention import Step, Zeros, scores_of
from ...shapes.registry import op_named

Formula = Callable[..., Value]
"""It takes a builder, and the node's operands and attributes."""

_MIRRORS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_REDUCTIONS = {"sum", "prod", "max", "min", "argmax", "argmin", "mean", "variance", "logsumexp"}
_ACCUMULATED_IN_FLOAT32 = _REDUCTIONS | {"matmul", "conv", "softmax", "log_softmax", "layer_norm", "rms_norm"}


def equivalents(node: Node, graph: Graph) -> Iterator[tuple[Node, ...]]:
    """Sequences of nodes that end in the results of `node`, the best first."""
    if _can_widen(node):
        yield _built(partial(_in_float32, node), node, graph)
    if (parts := decompose(replace(graph, nodes=(node,))).nodes) != (node,):
        yield parts
    if node.op == "custom" and node.attributes["definition"].decomposition:
        yield _built(_users_formula, node, graph)
    if node.op in _MIRRORS:
        yield (replace(node, op=_MIRRORS[node.op], inputs=node.inputs[::-1]),)
    if node.op in _FORMULAS and (node.op == "ne" or node.output.dtype in FLOATS):
        yield _built(_FORMULAS[node.op], node, graph)


def _built(formula: Formula, node: Node, graph: Graph) -> tuple[Node, ...]:
    builder = GraphBuilder(facts=graph.facts)
    with builder.at(node.source):
        result = formula(builder, *node.inputs, **node.attributes)
    *steps, last = builder.finish([result]).nodes
    return *steps, replace(last, outputs=node.outputs)


def _can_widen(node: Node) -> bool:
    computes = op_named(node.op).elementwise or node.op in _ACCUMULATED_IN_FLOAT32
    return computes and "dtype" not in node.attributes and any(x.dtype in HALVES for x in node.inputs)


def _in_float32(node: Node, builder: GraphBuilder, /, *operands: Value, **attributes: Any) -> Value:
    wide = (idioms.cast(builder, x, FLOAT32) if x.dtype in HALVES else x for x in operands)
    return idioms.cast(builder, builder.add(node.op, *wide, **attributes), node.output.dtype)


def _users_formula(builder: GraphBuilder, *operands: Value, result: int, **use: Any) -> Value:
    """For an op that also has a CUDA kernel. The reshape makes the result the last node's."""
    value = trace_decomposition(builder, Use(**use), operands)[result]
    return builder.add("reshape", value, shape=value.shape)


def _attention(
    builder: GraphBuilder,
    query: Value,
    key: Value,
    value: Value,
    *terms: Value,
    steps: tuple[Step, ...],
    earliest: Dim | None,
    latest: Dim | None,
    zeros: Zeros,
    layout: object,
) -> Value:
    add, wide = builder.add, widened(query.dtype)
    q, k, v = (idioms.cast(builder, x, wide) for x in (query, key, value))
    products = add("matmul", q, add("transpose", k, permutation=(*range(k.rank - 2), -1, -2)))
    scores = scores_of(products, terms, steps, lambda step, *xs: add(step.op, *xs, **step.attributes))
    scores, hidden = idioms.cast(builder, scores, wide), builder.constant(-np.inf, wide)
    rows, keys = (add("iota", size=x.shape[-2], dtype=INT64) for x in (query, key))
    for comparison, bound in (("lt", earliest), ("gt", latest)):
        if bound is not None:
            last = add(
                "add", add("reshape", rows, shape=(*rows.shape, 1)), idioms.scalar(builder, bound, INT64)
            )
            scores = add("where", add(comparison, keys, last), hidden, scores)
    weights = add("softmax", scores, axes=(-1,))
    if zeros is not Zeros.NONE:
        peak = add("max", scores, axes=(-1,), keepdims=True, allow_empty=True)
        is_zero = add("eq", peak, hidden) if zeros is Zeros.HIDDEN else add("isnan", weights)
        weights = add("where", is_zero, builder.constant(0, wide), weights)
    return idioms.cast(builder, add("matmul", weights, v), query.dtype)


_FORMULAS: dict[str, Formula] = {
    "attention": _attention,
    "ne": lambda b, x, y: b.add("not", b.add("eq", x, y)),
    "neg": lambda b, x: b.add("mul", x, b.constant(-1, x.dtype)),
    "rsqrt": lambda b, x: b.add("div", b.constant(1, x.dtype), b.add("sqrt", x)),
    "sub": lambda b, x, y: b.add("add", x, b.add("neg", y)),
}
