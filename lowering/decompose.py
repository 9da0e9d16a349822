"""Composite ops in terms of primitive ones. Half precision is widened first, so no step overflows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..shapes import dims, idioms
from ..shapes.builder import GraphBuilder
from ..shapes.dims import Facts
from ..shapes.dtypes import COMPLEX, HALVES, widened
from ..shapes.from_numpy import Tensor
from ..shapes.graph import Graph, Node, Value

Axes = tuple[int, ...]
Decomposition = Callable[..., Any]
_DECOMPOSITIONS: dict[str, Decomposition] = {}


def decomposition(op: str) -> Callable[[Decomposition], Decomposition]:
    """Register the formula of `op`. One that reduces keeps the reduced axes, with size 1."""

    def register(formula: Decomposition) -> Decomposition:
        _DECOMPOSITIONS[op] = formula
        return formula

    return register


def decompose(graph: Graph) -> Graph:
    return replace(graph, nodes=tuple(new for old in graph.nodes for new in _expand(old, graph.facts)))


def _expand(node: Node, facts: Facts) -> tuple[Node, ...]:
    if node.op == "custom_gradient":  # All gradients have been taken, so only the result is left of it.
        marked = node.inputs[node.attributes["result"] - len(node.attributes["types"])]
        return (replace(node, op="reshape", inputs=(marked,), attributes={"shape": node.output.shape}),)
    is_complex_product = node.op == "matmul" and node.output.dtype in COMPLEX
    if node.op not in _DECOMPOSITIONS and not is_complex_product:
        return (node,)
    builder = GraphBuilder(facts=facts)
    with builder.at(node.source):
        result = (_complex_product if is_complex_product else _composite)(builder, node)
    *steps, last = builder.finish([result]).nodes
    assert last.output is result
    return *steps, replace(last, outputs=node.outputs)


def _composite(builder: GraphBuilder, node: Node) -> Value:
    (operand,), attributes = node.inputs, dict(node.attributes)
    keepdims = attributes.pop("keepdims", True)
    x = Tensor(builder, idioms.cast(builder, operand, widened(operand.dtype)))
    result: Value = _DECOMPOSITIONS[node.op](x, **attributes).value
    if not keepdims:
        result = builder.add("reshape", result, shape=node.output.shape)
    return builder.add("narrow", result, dtype=operand.dtype) if operand.dtype in HALVES else result


def _complex_product(builder: GraphBuilder, node: Node) -> Value:
    """Four real products, so that cuBLAS sees real types only."""
    a, b = (Tensor(builder, x) for x in node.inputs)
    (p, q), (r, s) = ((x.apply("real"), x.apply("imag")) for x in (a, b))
    real = p.apply("matmul", r) - q.apply("matmul", s)
    return real.apply("complex", p.apply("matmul", s) + q.apply("matmul", r)).value


def _sum(x: Tensor, axes: Axes) -> Tensor:
    return x.apply("sum", axes=axes, keepdims=True)


def _peak(x: Tensor, axes: Axes) -> Tensor:
    return x.apply("max", axes=axes, keepdims=True, allow_empty=True)


def _count(x: Tensor, axes: Axes) -> Tensor:
    count = dims.mul(*(x.value.shape[axis] for axis in axes))
    return Tensor(x.builder, idioms.scalar(x.builder, count, x.dtype))


@decomposition("stop_gradient")
def stop_gradient(x: Tensor) -> Tensor:
    return x.apply("cast", dtype=x.dtype)


@decomposition("sigmoid")
def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


@decomposition("gelu")
def gelu(x: Any, *, approximate: bool) -> Any:
    if not approximate:
        return 0.5 * x * (1 + (x * math.sqrt(0.5)).apply("erf"))
    # (1 + tanh(u))/2 is sigmoid(2*u), which is cheaper and does not cancel for negative u.
    slope = -2 * math.sqrt(2 / math.pi)
    return x / (1 + np.exp(x * (slope + slope * 0.044715 * (x * x))))


@decomposition("mean")
def mean(x: Tensor, *, axes: Axes) -> Tensor:
    return _sum(x, axes) / _count(x, axes)


@decomposition("variance")
def variance(x: Tensor, *, axes: Axes, correction: float) -> Any:
    centred = x - mean(x, axes=axes)
    freedom: Any = _count(x, axes)
    return _sum(centred * centred, axes) / (np.maximum(freedom - correction, 0) if correction else freedom)


@decomposition("softmax")
def softmax(x: Any, *, axes: Axes) -> Any:
    weights = np.exp(x - _peak(x, axes))
    return weights / _sum(weights, axes)


@decomposition("log_softmax")
def log_softmax(x: Any, *, axes: Axes) -> Any:
    shifted = x - _peak(x, axes)
    return shifted - _sum(np.exp(shifted), axes).apply("log")


@decomposition("logsumexp")
def logsumexp(x: Any, *, axes: Axes) -> Any:
    peak: Any = _peak(x, axes)
    shift = np.where(np.isinf(peak), 0, peak)  # Subtracting an infinite peak would give NaN.
    return _sum(np.exp(x - shift), axes).apply("log") + shift


@decomposition("rms_norm")
def rms_norm(x: Tensor, *, axes: Axes, epsilon: float) -> Any:
    return x * (mean(x * x, axes=axes) + epsilon).apply("rsqrt")


@decomposition("layer_norm")
def layer_norm(x: Tensor, *, axes: Axes, epsilon: float) -> Any:
    return rms_norm(x - mean(x, axes=axes), axes=axes, epsilon=epsilon)
