"""A scatter as an update in place of a copy of its operand, seen as ``[targets, width]``."""

from dataclasses import replace

import numpy as np

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.dtypes import BOOL, INT64
from ...shapes.graph import Node, Value
from ...shapes.tensor import Shape, TensorType
from ..formula import Formula, Workspace
from ..indexing import axes_of, linearize
from ..ir import Constant, Expr, Index, Load, Position
from ..op_formulas import FORMULAS, formula_of
from ..routines import Routine, computing
from ..scalar_rules import apply, rounded
from ..specialize import stretches
from .collisions import separating_axes
from .nests import storing, transposed
from .scatter_schedules import Scatter
from .sort import sorted_places


@stretches("scatter")
def _indices(node: Node) -> dict[int, Shape]:
    x, updates, *indices = node.inputs
    return dict.fromkeys(range(2, len(node.inputs)), updates.shape[: updates.rank - x.rank + len(indices)])


@formula_of("scatter")
def _scatter(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    x, updates, *indices = operands
    if dims.ZERO in updates.shape:
        return x
    while _addresses_whole_rows(space, indices, x.shape):
        shape = indices.pop().shape[:-1]
        indices = [Formula(shape, index.body, index.nodes) for index in indices]
    bounds, width = x.shape[: len(indices)], dims.mul(*x.shape[len(indices) :])
    targets, combine = _targets(space, node, indices, bounds), node.attributes["combine"]
    apart = set(targets.axes)
    if not node.attributes["distinct"]:
        apart = separating_axes(space, [index.body for index in indices], bounds, node.attributes["wrap"])
    contested = [axis.number for axis in targets.axes if axis not in apart and axis.size != dims.ONE]
    if combine is None and not any(axis.number in contested for axis in updates.body.axes):
        contested = []  # Those that collide are equal.
    places: list[Formula] = []
    if contested and combine:
        order = [*(k for k in range(len(targets.shape)) if k not in contested), *contested]
        updates = transposed(space, updates, [*order, *range(len(order), len(updates.shape))])
        targets = transposed(space, targets, order)
        places = [_by_target(space, targets, len(contested), dims.mul(*bounds))]
    count = dims.mul(*targets.shape)
    result = space.store(replace(x, nodes=x.nodes | {node}))
    assert isinstance(result.body, Load)
    table = Formula.of_buffer(result.body.buffer, (dims.mul(*bounds), width), (width, dims.ONE))
    rows = Formula(updates.shape, rounded(updates.body) if combine else updates.body)
    formulas = [space.reshape(rows, (count, width)), table, space.reshape(targets, (count,)), *places]
    space.work.append(
        Routine(
            method=Scatter(combine=combine, may_collide=bool(contested)),
            nests=(*(computing(formula.axes, formula.body) for formula in formulas), storing(table)),
            sizes=(dims.mul(*(targets.shape[k] for k in range(-len(contested), 0))),) if places else (),
            nodes=updates.nodes | targets.nodes,
            updates=frozenset({result.body.buffer}),
        )
    )
    return result


def _addresses_whole_rows(space: Workspace, indices: list[Formula], shape: Shape) -> bool:
    """Whether the last index only counts along the last axis of the positions, and so can be left out."""
    *others, last = indices
    if not others or not last.shape:
        return False
    axis = last.axes[-1]
    return (
        last.body is Position.of(Index.at(axis))
        and not any(axis in other.body.axes for other in others)
        and space.case.decide(dims.eq(axis.size, shape[len(others)]))
    )


def _targets(space: Workspace, node: Node, indices: list[Formula], bounds: Shape) -> Formula:
    """The row that each update goes to, or -1 if it is dropped."""
    shape, nodes = indices[0].shape, frozenset({node}).union(*(index.nodes for index in indices))
    if not node.attributes["drop"]:
        rows = Formula(bounds, Position.of(linearize(axes_of(bounds))))
        gather = replace(node, op="gather", outputs=(Value(TensorType(INT64, shape)),))
        return Formula(shape, FORMULAS["gather"](space, gather, [rows, *indices]).body, nodes)
    row: Expr = Constant.of(0, INT64)
    inside: Expr = Constant.of(True, BOOL)
    for index, bound in zip(indices, bounds, strict=True):
        place, size = apply("cast", INT64, index.body), Position.of(Index.of(constant=bound))
        is_negative = apply("lt", BOOL, place, Constant.of(0, INT64))
        if node.attributes["wrap"] and index.body.dtype.kind == "i":
            place = apply("where", INT64, is_negative, apply("add", INT64, place, size), place)
        unsigned = (apply("cast", np.dtype(np.uint64), value) for value in (place, size))
        inside = apply("and", BOOL, inside, apply("lt", BOOL, *unsigned))
        row = apply("add", INT64, apply("mul", INT64, row, size), place)
    return Formula(shape, apply("where", INT64, inside, row, Constant.of(-1, INT64)), nodes)


def _by_target(space: Workspace, targets: Formula, contested: int, rows: Dim) -> Formula:
    """The numbers of the updates, ordered so that those of one target are neighbours and keep their order."""
    groups, length = dims.mul(*targets.shape[:-contested]), dims.mul(*targets.shape[-contested:])
    keys = space.reshape(targets, (groups, length))
    dtype = np.dtype(np.uint32 if space.case.decide(dims.lt(rows, 2**32)) else np.uint64)
    keys = replace(keys, body=apply("cast", dtype, apply("add", INT64, keys.body, Constant.of(1, INT64))))
    places = sorted_places(space, keys, length, greatest=rows)
    start = Position.of(Index.combination([(linearize(keys.axes[:1]), length)]))
    numbers = replace(places, body=apply("add", INT64, start, places.body))
    return space.reshape(numbers, (dims.mul(groups, length),))
