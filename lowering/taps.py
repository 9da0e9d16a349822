"""Reductions over the taps of a window, or over the neighbours of an interpolation.

They are short, and neighbouring results read the same elements. Written out, they are pointwise formulas,
whose loads meet in the first-level cache.
"""

import itertools
from dataclasses import replace

from ..shapes import dims
from ..shapes.graph import Node
from . import scalar_rules
from .formula import Formula, Workspace
from .indexing import coordinates
from .ir import ORIGIN, Expr, Lookup, walk

_MOST_TAPS = 27
_MOST_NEIGHBOURS = 4


def is_over_taps(node: Node, operands: list[Formula]) -> bool:
    if node.op not in ("sum", "max", "min") or dims.ZERO in operands[0].shape:
        return False
    (terms,) = operands
    if is_windows(terms):
        return True
    over = {terms.axes[axis] for axis in node.attributes["axes"]}
    return _has_at_most(_MOST_NEIGHBOURS, node, terms) and any(
        isinstance(term, Lookup) and term.axes & over for term in walk([terms.body])
    )


def reduce_taps(space: Workspace, node: Node, terms: Formula) -> Formula:
    """Windows are stored, since a reader might repeat their work. Interpolations compose, axis by axis."""
    terms, axes = replace(terms, nodes=terms.nodes | {node}), node.attributes["axes"]
    if not _has_at_most(_MOST_TAPS, node, terms):
        return space.reshape(space.reduce(node.op, terms, axes, space.order_of(terms)), node.output.shape)
    result = space.reshape(_written_out(space, node.op, terms, axes), node.output.shape)
    return space.keep(result) if is_windows(terms) else result


def is_windows(formula: Formula) -> bool:
    """Whether it has an element for each tap. Windows of one tap are only a border."""
    kernels = (node.attributes["kernel"] for node in formula.nodes if node.op == "unfold")
    return any(size != 1 for kernel in kernels for size in kernel)


def _has_at_most(count: int, node: Node, terms: Formula) -> bool:
    taps = dims.mul(*(terms.shape[axis] for axis in node.attributes["axes"]))
    return bool(taps.is_Integer) and int(taps) <= count


def _written_out(space: Workspace, kind: str, terms: Formula, axes: tuple[int, ...]) -> Formula:
    index = coordinates(terms.axes)
    total: Expr | None = None
    for tap in itertools.product(*(range(int(terms.shape[axis])) for axis in axes)):
        for axis, position in zip(axes, tap, strict=True):
            index[axis] = ORIGIN.plus(dims.as_dim(position))
        term = space.read(terms, index)
        if total is None:
            total = term
        elif kind == "sum":
            total = scalar_rules.multiply_add("add", total, term, (False, True))
        else:
            total = scalar_rules.apply(f"{kind}imum", term.dtype, total, term)
    assert total is not None
    shape = tuple(dims.ONE if axis in axes else size for axis, size in enumerate(terms.shape))
    return Formula(shape, total, terms.nodes)
