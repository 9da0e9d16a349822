"""The op `attention` as a routine over ``[problem, row, column]``.

A problem is one set of keys and values. Its rows are all the queries that share them, with the heads of one
position side by side, so that repeated heads are read once and even a single position fills several rows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...shapes import dims
from ...shapes.dtypes import HALVES, DType, widened
from ...shapes.graph import Node, Value
from ...shapes.ops.attention import Step, scores_of
from ...shapes.tensor import Shape
from .. import scalar_rules
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates, dense_strides, extent
from ..ir import ORIGIN, Apply, Axis, Constant, Expr, Given, Index, Load, Quotient, Store, walk
from ..kernel import Nest
from ..online import bare
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..specialize import stretches
from .schedule import Attention


@stretches("attention")
def _stretched(node: Node) -> dict[int, Shape]:
    """An axis of 1 is left so: a term as large as the scores would call for 64-bit indices too early."""

    def stretched(x: Value, full: Shape) -> Shape:
        own = (dims.ONE,) * (len(full) - x.rank) + x.shape
        return tuple(have if have == dims.ONE else want for have, want in zip(own, full, strict=True))

    return dict(enumerate(map(stretched, node.inputs, _full_shapes(node))))


def _full_shapes(node: Node) -> list[Shape]:
    *leading, rows, _ = node.output.shape
    scores = rows, node.inputs[1].shape[-2]
    return [(*leading, *(x.shape[-2:] if k < 3 else scores)) for k, x in enumerate(node.inputs)]


@formula_of("attention")
def _attention(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    shape, dtype, options = node.output.shape, node.output.dtype, node.attributes
    if operands[1].shape[-2] == dims.ZERO:
        return Formula.of_node(node, Constant.of(0, dtype))
    stored_as, order = options["layout"] or (shape, None)
    buffer = space.memory.allocate(dtype, dims.mul(*shape))
    result = space.reshape(Formula.of_buffer(buffer, stored_as, dense_strides(stored_as, order)), shape)

    operands = [replace(x, shape=full) for x, full in zip(operands, _full_shapes(node), strict=True)]
    out, query, key, value, *terms = _split_repeats(space, [result, *operands])
    (query, query_scale), (key, key_scale) = _unscaled(query), _unscaled(key)
    query, key, value = (_in_memory(space, x) for x in (query, key, value))
    nodes = frozenset({node}).union(*(x.nodes for x in (query, key, value, *terms)))
    own = [axis for axis in out.axes[:-2] if axis in key.body.axes | value.body.axes]
    group = [axis for axis in out.axes[:-2] if axis not in own]
    out, query, *terms = (_flattened(space, x, own, group) for x in (out, query, *terms))
    key, value = (_flattened(space, x, own, []) for x in (key, value))

    places = axes_of((*query.shape[:2], key.shape[1]))
    product: Expr = Given(widened(dtype), 0, frozenset(places))
    for factor in (*query_scale, *key_scale):
        product = Apply(product.dtype, "mul", (product, factor))
    score = scores_of(product, [x.body for x in terms], options["steps"], partial(_step, dtype))
    score, factor_of_all = _without_factor(scalar_rules.apply("cast", product.dtype, score))

    assert isinstance(out.body, Load)
    write = Nest(out.axes, (Store(buffer, out.body.offset, Given(dtype, 0, frozenset(out.axes))),))
    nests = *(computing(x.axes, x.body) for x in (query, key, value)), computing(places, score), write
    earliest, latest = options["earliest"], options["latest"]
    method = Attention(factor_of_all, options["zeros"], earliest is not None, latest is not None)
    sizes = extent(group), *(dims.ZERO if x is None else x for x in (earliest, latest))
    space.work.append(Routine(method=method, nests=nests, sizes=sizes, nodes=nodes))
    return result


def _split_repeats(space: Workspace, formulas: list[Formula]) -> list[Formula]:
    """Split each leading axis that the keys divide, so that they no longer vary along its inner part."""
    key = formulas[2]
    for term in walk([key.body]):
        for k, axis in enumerate(key.axes[:-2]):
            if isinstance(term, Quotient) and term.numerator is Index.at(axis):
                outer = dims.exact_quotient(axis.size, term.divisor)
                if outer is not None:
                    shapes = ((*x.shape[:k], outer, term.divisor, *x.shape[k + 1 :]) for x in formulas)
                    return _split_repeats(space, list(map(space.reshape, formulas, shapes)))
    return formulas


def _unscaled(x: Formula) -> tuple[Formula, list[Expr]]:
    """Exporters scale the queries and the keys. Scaling their products instead saves a copy of each."""
    match bare(x.body):
        case Apply(op="mul" | "div" as op, operands=(first, second)):
            for load, number in [(first, second), (second, first)][: 2 if op == "mul" else 1]:
                if isinstance(load := bare(load), Load) and load.dtype == x.body.dtype and not number.axes:
                    factor = _wide(number) if op == "mul" else _inverse(number)
                    return Formula(x.shape, load, x.nodes), [factor]
    return x, []


def _in_memory(space: Workspace, x: Formula) -> Formula:
    """`x` as a load of contiguous rows; if need be from a copy, which repeats nothing."""
    if x.shape[-1] == dims.ZERO:
        x = Formula((*x.shape[:-1], dims.ONE), Constant.of(0, x.body.dtype))
    column = x.axes[-1]
    if isinstance(x.body, Load) and not x.body.buffer.by_value:
        along = [term for term in x.body.offset.terms if column in term[0].axes]
        if column.size == dims.ONE or along == [(column, dims.ONE)]:
            return x
    needed = tuple(axis.size if axis in x.body.axes | {column} else dims.ONE for axis in x.axes)
    return Formula(x.shape, space.store(Formula(needed, x.body, x.nodes)).body)


def _flattened(space: Workspace, x: Formula, own: Sequence[Axis], group: Sequence[Axis]) -> Formula:
    """`x` over three axes: one for `own`, one for its rows and `group`, and its columns."""
    *_, row, column = x.axes
    merged = [own, [row, *group]]
    axes = axes_of((*map(extent, merged), column.size))
    index = {column: coordinates(axes)[2]}
    for old, new in zip(merged, axes, strict=False):
        index |= space.indexing.reshape(old, [new])
    return Formula(tuple(axis.size for axis in axes), space.read(x, (index.get(a, ORIGIN) for a in x.axes)))


def _step(result_type: DType, step: Step, *operands: Expr) -> Expr:
    """The formula of a step, in its cheapest form: it runs once for every score."""
    op, dtype = step.op, step.dtype
    if op == "div" and not operands[1].axes:
        product = Apply(widened(dtype), "mul", (_wide(operands[0]), _inverse(operands[1])))
        return Apply(dtype, "narrow", (product,)) if dtype in HALVES else product
    if op in ("add", "sub"):
        left, right = (any(isinstance(term, Given) for term in walk([x])) for x in operands)
        return scalar_rules.multiply_add(op, operands[0], operands[1], (left, right))
    if op == "tanh" and result_type in HALVES and widened(dtype) == widened(result_type):
        op = "quick_tanh"
    return scalar_rules.apply(op, dtype, *operands)


def _without_factor(score: Expr) -> tuple[Expr, float]:
    """A positive factor of the whole score costs nothing, since the kernel scales its exponent anyway."""
    match bare(score):
        case Apply(op="mul", operands=operands):
            for rest, number in (operands, operands[::-1]):
                if isinstance(number := bare(number), Constant) and 0 < number.value < math.inf:
                    rest, factor = _without_factor(_wide(rest))
                    return rest, factor * number.value
    return score, 1.0


def _wide(x: Expr) -> Expr:
    return scalar_rules.apply("cast", widened(x.dtype), x)


def _inverse(x: Expr) -> Expr:
    dtype = widened(x.dtype)
    if isinstance(x, Constant):
        with np.errstate(all="ignore"):
            return Constant.of(1 / np.float64(x.value), dtype)
    return Apply(dtype, "div", (Constant.of(1, dtype), _wide(x)))
