"""What the kernels of convolutions read and write.

They move whole vectors of channels. So an operand is a formula of a special kind: tests that choose among
addresses, or zeros. That covers the borders, and an image that is a slice, a concatenation or a repetition.
"""

from collections.abc import Sequence

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.graph import Node
from ..formula import Formula, Workspace
from ..indexing import axes_of, dense_strides, linearize
from ..ir import Axis, Branch, Buffer, Constant, Expr, Given, Index, Load, Store, loads_in
from ..kernel import Method, Nest
from ..routines import Routine

_MOST_PARTS = 8
"""Of a concatenation that is read in place. Each takes registers."""


def in_vectors(space: Workspace, formula: Formula, axis: int, width: int) -> Formula:
    """`formula`, or a copy, in which each vector along `axis` lies aligned in memory or is zero."""
    channels = formula.axes[axis]
    if _is_in_vectors(space, formula, channels, dims.as_dim(width)):
        return formula
    return space.store(formula, _with_innermost(channels.number, len(formula.shape)))


def run_routine(
    space: Workspace,
    node: Node,
    method: Method,
    operands: Sequence[Nest],
    nodes: frozenset[Node],
    sizes: tuple[Dim, ...] = (),
) -> Formula:
    """The result of `node`, which the kernel stores channels-last through a nest over (pixel, channel)."""
    shape = node.output.shape
    matrix = dims.mul(shape[0], *shape[2:]), shape[1]
    out = stored_by_routine(space, node, method, operands, nodes, matrix, sizes)
    return Formula.of_buffer(out, shape, dense_strides(shape, _with_innermost(1, len(shape))))


def stored_by_routine(
    space: Workspace,
    node: Node,
    method: Method,
    operands: Sequence[Nest],
    nodes: frozenset[Node],
    matrix: tuple[Dim, Dim],
    sizes: tuple[Dim, ...] = (),
) -> Buffer:
    """The elements of the result of `node`, as a row-major `matrix`."""
    dtype, axes = node.output.dtype, axes_of(matrix)
    out = space.memory.allocate(dtype, dims.mul(*matrix))
    nests = *operands, Nest(axes, (Store(out, linearize(axes), Given(dtype, 0, frozenset(axes))),))
    space.work.append(
        Routine(method=method, nests=nests, sizes=sizes, nodes=nodes | {node}, takes_readers=True)
    )
    return out


def _with_innermost(axis: int, rank: int) -> list[int]:
    return [*range(axis), *range(axis + 1, rank), axis]


def _is_in_vectors(space: Workspace, formula: Formula, axis: Axis, width: Dim) -> bool:
    """An input never is, since its address is not known yet."""

    def steps_by_vectors(index: Index) -> bool:
        others = [(variable, step) for variable, step in index.terms if variable is not axis]
        return (
            index.coefficient(axis) == 1
            and all(axis not in variable.axes for variable, _ in others)
            and all(
                dims.exact_quotient(step, width) is not None
                for step in (index.constant, *(step for _, step in others))
            )
        )

    def is_choice(term: Expr) -> bool:
        match term:
            case Load():
                return term.buffer not in space.memory.inputs and steps_by_vectors(term.offset)
            case Branch():
                is_steady = axis not in term.test.axes or steps_by_vectors(term.test)
                return is_steady and is_choice(term.below) and is_choice(term.otherwise)
        return term is Constant.of(0, term.dtype)

    loads = loads_in([formula.body])
    has_lookups = any(loads_in([load.offset]) for load in loads)
    return 0 < len(loads) <= _MOST_PARTS and not has_lookups and is_choice(formula.body)
