"""How much floating-point arithmetic a graph does, as formulas. A multiply-add counts as two operations."""

from collections.abc import Callable
from typing import NamedTuple

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.dtypes import FLOATS
from ..shapes.graph import Graph, Node
from ..shapes.registry import op_named
from .decompose import decompose


class Flops(NamedTuple):
    products: Dim = dims.ZERO
    """In matrix products, convolutions, attention and recurrent cells. Most counters count only these."""
    others: Dim = dims.ZERO
    """One for each element that an elementwise op makes, or that a reduction or a scan takes in."""


Rule = Callable[[Node], Flops]
_RULES: dict[str, Rule] = {}
_MOVES = ("cast", "narrow", "where")


def flops_of(*ops: str) -> Callable[[Rule], Rule]:
    """Register ``rule(node) -> Flops`` for `ops`. One without a rule is elementwise, or only moves data."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def count_flops(graph: Graph) -> Flops:
    """As the program is written, whatever its kernels compute twice or skip. Integer products count too."""
    counts = [
        _RULES.get(node.op, _elementwise)(node)
        for node in decompose(graph).nodes
        if node.op in ("matmul", "conv") or any(value.dtype in FLOATS for value in node.inputs)
    ]
    return Flops(
        products=graph.facts.simplify(dims.add(*(count.products for count in counts))),
        others=graph.facts.simplify(dims.add(*(count.others for count in counts))),
    )


def _elementwise(node: Node) -> Flops:
    return Flops(others=node.output.type.size) if op_named(node.op).elementwise else Flops()


@flops_of(*_MOVES)
def _no_arithmetic(node: Node) -> Flops:
    return Flops()


@flops_of("sum", "prod", "max", "min", "argmax", "argmin", "cumsum", "cumprod", "logcumsumexp")
def _reduction(node: Node) -> Flops:
    return Flops(others=node.inputs[0].type.size)


@flops_of("scatter")
def _scatter(node: Node) -> Flops:
    return Flops(others=node.inputs[1].type.size) if node.attributes.get("combine") else Flops()


@flops_of("pool_max", "pool_sum")
def _pool(node: Node) -> Flops:
    return Flops(others=dims.mul(node.output.type.size, *node.attributes["kernel"]))


@flops_of("int4_matmul", "matmul")
def _matmul(node: Node) -> Flops:
    return Flops(dims.mul(2, node.output.type.size, node.inputs[0].shape[-1]))


@flops_of("conv")
def _conv(node: Node) -> Flops:
    return Flops(dims.mul(2, node.output.type.size, *node.inputs[1].shape[1:]))


@flops_of("conv_transpose")
def _conv_transpose(node: Node) -> Flops:
    x, weight = node.inputs[:2]
    return Flops(dims.mul(2, x.type.size, *weight.shape[1:]))


@flops_of("attention")
def _attention(node: Node) -> Flops:
    """Every pair of a query and a key, hidden or not. Its softmax takes five operations for each."""
    query, _, value = node.inputs[:3]
    scores = dims.mul(*node.output.shape[:-1], value.shape[-2])
    steps = [s for s in node.attributes.get("steps", ()) if s.dtype in FLOATS and s.op not in _MOVES]
    return Flops(
        products=dims.mul(2, scores, dims.add(query.shape[-1], value.shape[-1])),
        others=dims.mul(scores, 5 + len(steps)),
    )


@flops_of("recurrence")
def _recurrence(node: Node) -> Flops:
    """Every sample at every step. A gate takes about four operations beside its product."""
    gates, weight = node.inputs[0].type.size, node.inputs[1]
    return Flops(products=dims.mul(2, gates, weight.shape[-1]), others=dims.mul(4, gates))
