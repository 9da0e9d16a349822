"""The formula of each primitive op that is not elementwise. Its result is never empty."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.dtypes import BOOL, INT64
from ..shapes.errors import InputError
from ..shapes.graph import Node
from . import scalar_rules
from .formula import MOST_PARAMETERS, Formula, Workspace
from .indexing import axes_of, coordinates, dense_strides, linearize
from .ir import ORIGIN, Apply, Buffer, Constant, Expr, Index, Lookup, Position, Quotient, walk
from .matmul import lower_matmul
from .simplify import SMALL

Rule = Callable[[Workspace, Node, list[Formula]], Formula]
FORMULAS: dict[str, Rule] = {"matmul": lower_matmul}


def formula_of(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FORMULAS.update(dict.fromkeys(ops, rule))
        return rule

    return register


def _here(node: Node) -> list[Index]:
    return coordinates(axes_of(node.output.shape))


@formula_of("constant")
def _constant(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    array, shape = node.attributes["value"], node.output.shape
    first = array.flat[:1].tobytes()
    if array.size <= SMALL and array.tobytes() == first * array.size:
        return Formula(shape, Constant(array.dtype, first))
    buffer = space.memory.allocate(array.dtype, dims.as_dim(array.size))
    space.memory.constants[buffer] = np.asarray(array, order="C")
    return Formula.of_buffer(buffer, shape, dense_strides(shape))


@formula_of("iota")
def _iota(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    return Formula.of_node(node, scalar_rules.apply("cast", node.output.dtype, Position.of(*_here(node))))


@formula_of("from_dims")
def _from_dims(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    def element(dim: Dim) -> Expr:
        return scalar_rules.apply("cast", node.output.dtype, Position.of(Index.of(constant=dim)))

    parts = [(dims.as_dim(k), element(dim)) for k, dim in enumerate(node.attributes["dims"])]
    return Formula.of_node(node, _choose(space, linearize(axes_of(node.output.shape)), parts))


@formula_of("reshape")
def _reshape(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    return Formula.of_node(node, space.reshape(operands[0], node.output.shape).body, operands)


@formula_of("transpose")
def _transpose(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    index = dict(zip(node.attributes["permutation"], _here(node), strict=True))
    return Formula.of_node(node, space.read(operands[0], (index[k] for k in range(len(index)))), operands)


@formula_of("broadcast_to")
def _broadcast_to(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    (source,) = operands
    index = _here(node)[node.output.rank - len(source.shape) :]
    return Formula.of_node(node, space.read(source, index), operands)


@formula_of("slice")
def _slice(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    axis, start, step = (node.attributes[name] for name in ("axis", "start", "step"))
    index = _here(node)
    index[axis] = Index.combination([(index[axis], dims.as_dim(step))], dims.as_dim(start))
    return Formula.of_node(node, space.read(operands[0], index), operands)


@formula_of("concat")
def _concat(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    axis = node.attributes["axis"]
    parts = [part for part in operands if part.shape[axis] != dims.ZERO]
    joined = _join(space, parts, axis)
    return Formula.of_node(node, space.read(joined, _here(node)), [joined])


def _join(space: Workspace, parts: list[Formula], axis: int) -> Formula:
    """The parts joined; if one kernel cannot take so many parameters, each half is stored first."""
    if len(parts) > 1 and sum(map(_parameters, parts)) > MOST_PARAMETERS:
        middle = len(parts) // 2
        parts = [space.store(_join(space, half, axis)) for half in (parts[:middle], parts[middle:])]
    starts = [dims.ZERO]
    for part in parts:
        starts.append(space.case.abbreviate(dims.add(starts[-1], part.shape[axis])))
    shape = (*parts[0].shape[:axis], starts.pop(), *parts[0].shape[axis + 1 :])
    here = coordinates(axes_of(shape))
    pieces = []
    for start, part in zip(starts, parts, strict=True):
        index = [*here[:axis], here[axis].plus(dims.neg(start)), *here[axis + 1 :]]
        pieces.append((start, space.read(part, index)))
    return Formula(shape, _choose(space, here[axis], pieces), frozenset().union(*(p.nodes for p in parts)))


def _parameters(part: Formula) -> int:
    """A generous count: its buffers, and a stride for each axis of each index and of its test."""
    terms = list(walk([part.body]))
    indices = 1 + sum(isinstance(term, Index) for term in terms)
    divisors = sum(isinstance(term, Quotient) for term in terms)
    return sum(isinstance(term, Buffer) for term in terms) + indices * (len(part.shape) + 1) + 3 * divisors


def _choose(space: Workspace, position: Index, pieces: Sequence[tuple[Dim, Expr]]) -> Expr:
    """A binary search for the last piece that starts at or before `position`."""
    if len(pieces) == 1:
        return pieces[0][1]
    middle = len(pieces) // 2
    below, otherwise = _choose(space, position, pieces[:middle]), _choose(space, position, pieces[middle:])
    return space.indexing.branch(position.plus(dims.neg(pieces[middle][0])), below, otherwise)


@formula_of("gather")
def _gather(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    table, *indices = operands
    here, rank = _here(node), len(indices[0].shape)
    positions, lookups = [], []
    for axis, (index, bound) in enumerate(zip(indices, table.shape, strict=False)):
        message = f"{node.source}: an index is out of range on axis {axis}"
        if bound == dims.ZERO:
            raise InputError(f"{message}, which is empty")
        value = space.read(index, here[:rank])
        known = _as_index(value)
        if known is None or not space.indexing.within(known, bound):
            lookups.append(Lookup(value, bound, node.attributes["wrap"], len(space.memory.checks)))
            space.memory.checks.append(message)
            known = Index.at(lookups[-1])
        positions.append(known)
    element = space.read(table, positions + here[rank:])
    return Formula.of_node(node, functools.reduce(_checking, lookups, element), operands)


def _checking(element: Expr, lookup: Lookup) -> Expr:
    """`element`, made to evaluate `lookup` even if the table is the same all along that axis."""
    if lookup in walk([element]):
        return element
    always = Apply(BOOL, "ge", (Position.of(Index.at(lookup)), Constant.of(0, INT64)))
    return Apply(element.dtype, "where", (always, element, element))


def _as_index(value: Expr) -> Index | None:
    if isinstance(value, Constant):
        return ORIGIN.plus(dims.as_dim(value.value))
    return value.index if isinstance(value, Position) else None


@formula_of("sum", "prod", "max", "min", "argmax", "argmin")
def _reduce(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    (source,) = operands
    if dims.ZERO in source.shape:
        return Formula.of_node(node, scalar_rules.identity(node.op, node.output.dtype))
    axes = node.attributes["axes"] if "axes" in node.attributes else (node.attributes["axis"],)
    kept = space.reduce(node.op, Formula(source.shape, source.body, source.nodes | {node}), axes)
    return space.reshape(kept, node.output.shape)
