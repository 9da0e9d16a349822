"""Einstein summation, as diagonals, sums and matrix products taken from left to right."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ... import dims, idioms
from ...graph import Value
from ..call import Call
from ..registry import translates

_TERM = re.compile(r"([a-zA-Z]*)(?:(\.\.\.)([a-zA-Z]*))?")


class _Labelled(NamedTuple):
    value: Value
    labels: Sequence[str]  # One for each axis. Those of an ellipsis are numbers, counted from its end.


@translates("Einsum")
def einsum(node: Call, *operands: Value, equation: str) -> Value:
    """An axis of size 1 broadcasts against the same label in another operand."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise node.ctx.error(f"the equation {equation!r} cannot take {len(operands)} operands")
    factors = [_Labelled(x, _labels(node, term, x.rank)) for x, term in zip(operands, terms, strict=True)]
    wanted = _output_labels(node, factors, right if arrow else None)
    result, *rest = (_diagonal(node, factor) for factor in factors)
    for position, factor in enumerate(rest, start=1):
        result = _product(
            node, result, factor, {*wanted, *(label for later in rest[position:] for label in later.labels)}
        )
    return _arranged(node, _summed(node, result, wanted), wanted)


def _labels(node: Call, term: str, rank: int) -> list[str]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise node.ctx.error(f"{term!r} is no term of an equation")
    before, ellipsis, after = match.groups(default="")
    elided = rank - len(before) - len(after)
    if elided < 0 or (elided and not ellipsis):
        raise node.ctx.error(f"the term {term!r} does not fit rank {rank}")
    return [*before, *map(str, range(elided, 0, -1)), *after]


def _output_labels(node: Call, factors: Sequence[_Labelled], term: str | None) -> list[str]:
    uses = Counter(label for factor in factors for label in factor.labels)
    elided = sum(label.isdigit() for label in uses)
    if term is None:
        term = "..." + "".join(
            sorted(label for label, count in uses.items() if count == 1 and label.isalpha())
        )
    labels = _labels(node, term, len(term.replace("...", "")) + elided * ("..." in term))
    if len(set(labels)) < len(labels) or not uses.keys() >= set(labels):
        raise node.ctx.error(f"each label of the result {term!r} must occur in it once, and in an operand")
    return labels


def _diagonal(node: Call, x: _Labelled) -> _Labelled:
    """Only the elements at which the axes that share a label agree."""
    distinct = list(dict.fromkeys(x.labels))
    if len(distinct) == len(x.labels):
        return x
    indices = []
    for label, size in zip(x.labels, x.value.shape, strict=True):
        node.ctx.require_equal(
            x.value.shape[x.labels.index(label)], size, what=f"the axes {label} of one operand"
        )
        indices.append(idioms.positions(node.builder, size, distinct.index(label), len(distinct)))
    return _Labelled(node.emit("gather", x.value, *indices), distinct)


def _summed(node: Call, x: _Labelled, kept: Collection[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(x.labels) if label not in kept]
    return _Labelled(node.emit("sum", x.value, axes=axes), [k for k in x.labels if k in kept]) if axes else x


def _arranged(node: Call, x: _Labelled, order: Sequence[str]) -> Value:
    return idioms.transpose(node.builder, x.value, [x.labels.index(label) for label in order])


def _product(node: Call, a: _Labelled, b: _Labelled, needed: set[str]) -> _Labelled:
    """One batched matrix product, which keeps the `needed` labels."""
    a, b = _summed(node, a, {*needed, *b.labels}), _summed(node, b, {*needed, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [k for k in shared if k in needed], [k for k in shared if k not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    left, right = (_arranged(node, x, [*batch, *own, *inner]) for x, own in ((a, rows), (b, columns)))
    contracted = node.ctx.broadcast(*(x.shape[x.rank - len(inner) :] for x in (left, right)))

    def matrices(x: Value) -> Value:
        outer = x.shape[: x.rank - len(inner)]
        spread = (
            x
            if x.shape == (*outer, *contracted)
            else node.emit("broadcast_to", x, shape=[*outer, *contracted])
        )
        shape = [*outer[: len(batch)], dims.mul(*outer[len(batch) :]), dims.mul(*contracted)]
        return node.emit("reshape", spread, shape=shape)

    swapped = node.emit("transpose", matrices(right), permutation=(*range(len(batch)), -1, -2))
    product = node.emit("matmul", matrices(left), swapped)
    own = (size for x in (left, right) for size in x.shape[len(batch) : x.rank - len(inner)])
    return _Labelled(
        node.emit("reshape", product, shape=[*product.shape[:-2], *own]), [*batch, *rows, *columns]
    )
