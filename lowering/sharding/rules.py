"""What each op does with the axes of its operands, which is all that propagation needs to know of it."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

from ...shapes.graph import Node, Value
from ...shapes.placements import REDUCTIONS
from ...shapes.registry import op_named
from .spreads import Sizes

Labels: TypeAlias = tuple[int | None, ...]
"""For each axis of an operand: the axis of the result that it becomes, a negative number if it is reduced,
or None if the op needs all of it. Axes with one label are split alike."""


class Rule(NamedTuple):
    labels: Sequence[Labels]
    reduction: str = "sum"  # What is left to do where a reduced axis is sharded.
    linear: Sequence[Collection[int]] = ()  # Each set of operands that may be Partial, with the rest whole.
    commutes: Collection[str] = ("sum",)  # The reductions that they may be waiting for.


_Maker: TypeAlias = Callable[[Node, Sizes], Rule]
_RULES: dict[str, _Maker] = {}

COMPOSITES = frozenset({"mean", "variance", "logsumexp", "softmax", "log_softmax", "layer_norm", "rms_norm"})
"""These have a rule for their other axes. Along a sharded one, they are decomposed into sums and maxima."""

_LINEAR: dict[str, Sequence[Collection[int]]] = {
    **dict.fromkeys(("neg", "conj", "real", "imag", "stop_gradient", "div"), ((0,),)),
    **dict.fromkeys(("add", "sub", "complex"), ((0, 1),)),
    "mul": ((0,), (1,)),
    "where": ((1, 2),),
}


def rule_for(node: Node, sizes: Sizes) -> Rule | None:
    if node.op in _RULES:
        return _RULES[node.op](node, sizes)
    if not op_named(node.op).elementwise:
        return None
    shape = sizes.shape(node.output)
    is_copy = node.op == "cast" and node.output.dtype == node.inputs[0].dtype
    linear = ((0,),) if is_copy else _LINEAR.get(node.op, ())
    return Rule([_aligned(sizes.shape(x), shape) for x in node.inputs], linear=linear)


def _rule(*ops: str) -> Callable[[_Maker], _Maker]:
    def register(maker: _Maker) -> _Maker:
        _RULES.update(dict.fromkeys(ops, maker))
        return maker

    return register


def _aligned(shape: Sequence[int], result: Sequence[int]) -> Labels:
    """An axis that is stretched must be whole."""
    return tuple(k if size == result[k] else None for k, size in enumerate(shape, len(result) - len(shape)))


def _without(x: Value, axes: Collection[int]) -> Labels:
    return tuple(None if k in axes else k for k in range(x.rank))


def _view(*labels: Labels) -> Rule:
    return Rule(labels, linear=[range(len(labels))], commutes=REDUCTIONS)


@_rule("transpose")
def _transpose(node: Node, sizes: Sizes) -> Rule:
    return _view(tuple(map(node.attributes["permutation"].index, range(node.output.rank))))


@_rule("broadcast_to")
def _broadcast_to(node: Node, sizes: Sizes) -> Rule:
    return _view(_aligned(sizes.shape(node.inputs[0]), sizes.shape(node.output)))


@_rule("slice")
def _slice(node: Node, sizes: Sizes) -> Rule:
    (x,), given = node.inputs, node.attributes
    takes_all = given["step"] == 1 and sizes.shape(x) == sizes.shape(node.output)
    return _view(_without(x, [] if takes_all else [given["axis"]]))


@_rule("concat")
def _concat(node: Node, sizes: Sizes) -> Rule:
    return _view(*(_without(x, [node.attributes["axis"]]) for x in node.inputs))


@_rule("sum", "prod", "max", "min")
def _reduction(node: Node, sizes: Sizes) -> Rule:
    labels = tuple(-1 - k if label is None else label for k, label in enumerate(_kept(node)))
    return Rule([labels], node.op, [(0,)], (node.op,))


@_rule("argmax", "argmin", *COMPOSITES)
def _along_other_axes(node: Node, sizes: Sizes) -> Rule:
    return Rule([_kept(node)])


def _kept(node: Node) -> Labels:
    (x,), given = node.inputs, node.attributes
    axes = given["axes"] if "axes" in given else (given["axis"],)
    if node.output.rank == x.rank:
        return _without(x, axes)
    return tuple(None if k in axes else k - sum(axis < k for axis in axes) for k in range(x.rank))


@_rule("reduce_as")
def _reduce_as(node: Node, sizes: Sizes) -> Rule:
    shape, result = sizes.shape(node.inputs[0]), sizes.shape(node.output)
    first = len(shape) - len(result)
    labels = (
        k - first if k >= first and size == result[k - first] else -1 - k for k, size in enumerate(shape)
    )
    return Rule([tuple(labels)], linear=[(0,)])


@_rule("matmul")
def _matmul(node: Node, sizes: Sizes) -> Rule:
    batch = sizes.shape(node.output)[:-2]
    left, right = (_aligned(sizes.shape(x)[:-2], batch) for x in node.inputs)
    return Rule([(*left, len(batch), -1), (*right, -1, len(batch) + 1)], linear=[(0,), (1,)])


@_rule("attention")
def _attention(node: Node, sizes: Sizes) -> Rule:
    """Batches and heads stay sharded."""
    leading = sizes.shape(node.output)[:-2]
    return Rule([(*_aligned(sizes.shape(x)[:-2], leading), *[None] * min(x.rank, 2)) for x in node.inputs])


@_rule("conv", "conv_transpose", "pool_max", "pool_sum")
def _windows(node: Node, sizes: Sizes) -> Rule:
    """The batch stays sharded."""
    images, *weights = node.inputs
    return Rule([_without(images, range(1, images.rank)), *(_without(x, range(x.rank)) for x in weights)])


@_rule("gather")
def _gather(node: Node, sizes: Sizes) -> Rule:
    """As in an embedding: the indices stay sharded, and so do the axes that they do not address."""
    table, *indices = node.inputs
    first = node.output.rank - (table.rank - len(indices))
    places = sizes.shape(node.output)[:first]
    kept = (*[None] * len(indices), *range(first, node.output.rank))
    return Rule([kept, *(_aligned(sizes.shape(x), places) for x in indices)])
