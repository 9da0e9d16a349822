"""Sorting, and finding the first k of a sorted order, along the last axis of a matrix."""

from dataclasses import replace

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.dtypes import INT64
from ...shapes.graph import Node
from ..formula import Formula, Workspace
from ..ir import Buffer, Constant
from ..op_formulas import formula_of
from ..routines import Routine, computing
from ..scalar_rules import rounded
from .nests import new_result, storing, transposed
from .sort_schedules import Sort


@formula_of("argsort", "top_k")
def _argsort(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    (x,), axis = operands, node.attributes["axis"]
    order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
    x = transposed(space, replace(x, nodes=x.nodes | {node}), order)
    places = sorted_places(space, x, node.output.shape[axis], descending=node.attributes["descending"])
    return transposed(space, places, [order.index(k) for k in range(len(order))])


def sorted_places(
    space: Workspace, x: Formula, count: Dim, *, descending: bool = False, greatest: Dim | None = None
) -> Formula:
    """The places of the first `count` elements in the sorted order of the last axis.

    Unsigned integers are sorted sooner if a bound on the `greatest` is known.
    """
    *outer, length = x.shape
    if length == dims.ONE:
        return Formula(x.shape, Constant.of(0, INT64), x.nodes)
    rows = space.reshape(x, (dims.mul(*outer), length))
    result = new_result(space, INT64, (rows.shape[0], count))
    space.work.append(
        Routine(
            method=Sort(descending=descending, is_whole=count == length),
            nests=(computing(rows.axes, rounded(rows.body)), storing(result)),
            sizes=() if greatest is None else (greatest,),
            nodes=x.nodes,
            takes_readers=True,
        )
    )
    return space.reshape(result, (*outer, count))


def distinct_run(space: Workspace, buffer: Buffer) -> Dim | None:
    """If `buffer` is the result of a sort: the length of its rows, in each of which no place is repeated."""
    for task in space.work:
        if isinstance(task, Routine) and isinstance(task.method, Sort) and buffer in task.writes:
            return task.nests[-1].axes[-1].size
    return None
