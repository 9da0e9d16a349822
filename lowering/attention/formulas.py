"""The op `attention` as a routine over ``[problem, row, column]``.

A problem is one set of keys and values. Its rows are all the queries that share them, with the heads of one
position side by side, so that repeated heads are read once and even a single position fills several rows.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.graph import Node, Value
from ...shapes.tensor import Shape
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates, dense_strides, extent, linearize
from ..ir import ORIGIN, Axis, Constant, Given, Index, Load, Position, Quotient, Store, loads_in, walk
from ..kernel import Nest
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..specialize import stretches
from .distances import by_distance
from .folding import folded
from .schedule import Attention, is_along
from .scores import Scoring, is_monotone, unscaled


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
    operands[3:] = (by_distance(space, term) for term in operands[3:])
    out, query, key, value, *terms = _split_axes(space, [result, *operands])
    terms = [replace(term, body=folded(space.indexing, term.body)) for term in terms]
    (query, query_scales), (key, key_scales) = unscaled(query), unscaled(key)
    query, key, value = (_in_memory(space, x) for x in (query, key, value))
    nodes = frozenset({node}).union(*(x.nodes for x in (query, key, value, *terms)))
    own = [axis for axis in out.axes[:-2] if axis in key.body.axes | value.body.axes]
    group = [axis for axis in out.axes[:-2] if axis not in own]
    scoring = Scoring(space.indexing, dtype, [*query_scales, *key_scales], options["steps"])
    band = options["earliest"], options["latest"]
    survey = _survey(space, scoring, terms, own, group) if terms and band == (None, None) else ()

    out, query, *terms = (_flattened(space, x, own, group) for x in (out, query, *terms))
    key, value = (_flattened(space, x, own, []) for x in (key, value))
    places = axes_of((*query.shape[:2], key.shape[1]))
    score, factor = scoring.score(places, terms)
    assert isinstance(out.body, Load)
    write = Nest(out.axes, (Store(buffer, out.body.offset, Given(dtype, 0, frozenset(out.axes))),))
    reads = (computing(x.axes, x.body) for x in (query, key, value))
    routine = Routine(
        method=Attention(factor, options["zeros"], band[0] is not None, band[1] is not None),
        nests=(*reads, computing(places, score), write, *survey),
        sizes=(extent(group), *(dims.ZERO if offset is None else offset for offset in band)),
        nodes=nodes,
    )
    space.work.append(routine)
    return result


def _survey(
    space: Workspace, scoring: Scoring, terms: list[Formula], own: list[Axis], group: list[Axis]
) -> tuple[Nest, ...]:
    """For a mask that heads share: the score over just the mask's axes, and the mask's line for each row."""
    *leading, row, key = terms[0].axes
    varying = frozenset().union(*(term.body.axes for term in terms))
    masks = [axis for axis in leading if axis in varying]
    if not {row, key} <= varying or extent(masks) == extent(leading):
        return ()
    places = axes_of((extent(masks), row.size, key.size))
    score, _ = scoring.score(places, [_flattened(space, term, masks, []) for term in terms])
    line = _flattened(space, Formula(terms[0].shape, Position.of(linearize([*masks, row]))), own, group)
    return (computing(places, score), computing(line.axes[:2], line.body)) if is_monotone(score) else ()


def _split_axes(space: Workspace, formulas: list[Formula]) -> list[Formula]:
    """Split each leading axis that a query, key or value divides: its heads are repeated or merged."""
    leading = {Index.at(axis): axis for axis in formulas[0].axes[:-2]}
    for quotient in (term for term in walk(x.body for x in formulas[1:4]) if isinstance(term, Quotient)):
        axis = leading.get(quotient.numerator)
        if axis and space.case.decide(dims.eq(dims.mod(axis.size, quotient.divisor), 0)):
            return _split_axes(space, [_split(space, x, axis.number, quotient.divisor) for x in formulas])
    return formulas


def _split(space: Workspace, x: Formula, k: int, inner: Dim) -> Formula:
    outer = space.case.normalize(dims.floordiv(x.shape[k], inner))
    shape = (*x.shape[:k], outer, inner, *x.shape[k + 1 :])
    index = coordinates(axes_of(shape))
    index[k : k + 2] = [Index.combination([(index[k], inner), (index[k + 1], dims.ONE)])]
    return Formula(shape, space.read(x, index), x.nodes)


def _in_memory(space: Workspace, x: Formula) -> Formula:
    """`x` as a load of contiguous rows; if need be from a copy, which repeats and reorders nothing."""
    if x.shape[-1] == dims.ZERO:
        x = Formula((*x.shape[:-1], dims.ONE), Constant.of(0, x.body.dtype))
    column = x.axes[-1]
    if isinstance(x.body, Load) and (is_along(x.body, column) or (column.size == dims.ONE and x.body.axes)):
        return x
    needed = tuple(axis.size if axis in x.body.axes | {column} else dims.ONE for axis in x.axes)
    source = max((load.offset for load in loads_in([x.body])), key=lambda at: len(at.axes), default=ORIGIN)
    order = sorted(x.axes[:-1], key=lambda axis: -space.case.typical(source.coefficient(axis)))
    copy = space.store(Formula(needed, x.body, x.nodes), [axis.number for axis in (*order, column)])
    return Formula(x.shape, copy.body)


def _flattened(space: Workspace, x: Formula, own: Sequence[Axis], group: Sequence[Axis]) -> Formula:
    """`x` over three axes: one for `own`, one for its rows and `group`, and its columns."""
    *_, row, column = x.axes
    merged = [own, [row, *group]]
    axes = axes_of((*map(extent, merged), column.size))
    index = {column: coordinates(axes)[2]}
    for old, new in zip(merged, axes, strict=False):
        index |= space.indexing.reshape(old, [new])
    return Formula(tuple(axis.size for axis in axes), space.read(x, (index.get(a, ORIGIN) for a in x.axes)))
