"""A bias that is looked up by the distance from query to key, as T5's is, has one value on each diagonal.

So a short table serves all scores: computing the bucket of each would take longer than the attention.
"""

from ...shapes import dims
from ...shapes.dtypes import INT64
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates, dense_strides, strided
from ..ir import ORIGIN, Apply, Axis, Expr, Index, Lookup, Position, Term, rewrite, walk
from ..loops import Loop
from .folding import as_index

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def by_distance(space: Workspace, term: Formula) -> Formula:
    """`term`, which has the shape of the scores, as a load from such a table if it is such a bias."""
    *leading, row, key = term.axes
    looks_up = any(isinstance(x, Lookup) and {row, key} <= x.axes for x in walk([term.body]))
    if not (looks_up and _is_constant_on_diagonals(term.body, row, key)):
        return term
    last_row = dims.sub(row.size, 1)
    needed = (axis.size if axis in term.body.axes else dims.ONE for axis in leading)
    shape = (*needed, dims.add(last_row, key.size))
    *outer, diagonal = coordinates(axes_of(shape))
    body = space.read(term, [*outer, ORIGIN.plus(last_row), diagonal])
    table = _stored_once(space, Formula(shape, body, term.nodes))
    distance = Index.combination([(Index.at(key), dims.ONE), (Index.at(row), dims.as_dim(-1))], last_row)
    return Formula(term.shape, space.read(table, [*map(Index.at, leading), distance]))


def _is_constant_on_diagonals(body: Expr, row: Axis, key: Axis) -> bool:
    indices = (term for term in walk(rewrite([body], _as_sum)) if isinstance(term, Index))
    return all(index.coefficient(row) == dims.neg(index.coefficient(key)) for index in indices)


def _as_sum(term: Term) -> Term:
    """Arithmetic on positions as one index, and a comparison of two as one of their difference."""
    if not isinstance(term, Apply):
        return term
    if term.op in _COMPARISONS and (difference := as_index(Apply(INT64, "sub", term.operands))):
        return Apply(term.dtype, term.op, (Position.of(difference), Position.of(ORIGIN)))
    return Position.of(index) if (index := as_index(term)) else term


def _stored_once(space: Workspace, table: Formula) -> Formula:
    """All the layers of a model share theirs."""
    strides = dense_strides(table.shape)
    offset = strided(table.axes, strides)
    for loop in space.work:
        for store in loop.stores if isinstance(loop, Loop) else ():
            if store.value is table.body and store.offset is offset:
                return Formula.of_buffer(store.buffer, table.shape, strides)
    return space.store(table)
