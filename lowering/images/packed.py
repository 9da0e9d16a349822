"""A convolution as a product of its windows and its filters, in which the windows are never stored.

The kernel copies vectors straight from the image to shared memory. So its left operand is a formula of a
special kind: tests that choose among addresses, or zeros. That covers the borders, and also an image that is
a slice, a concatenation or a repetition of others.
"""

from dataclasses import dataclass

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.graph import Node
from ...shapes.signature import ALIGNMENT
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates, dense_strides, linearize
from ..ir import Axis, Branch, Constant, Expr, Given, Index, Load, Store, loads_in
from ..kernel import Kernel, Nest
from ..op_formulas import formula_of
from ..routines import Routine, computing
from .tiles import TileScheduler
from .windows import windows

_MOST_PARTS = 8
"""Of a concatenation that is read in place. Each takes registers."""


@dataclass(frozen=True)
class Convolution:
    """Its nests: the windows over (group, pixel, depth), the filters over (group, filter, depth), and the
    stores over (pixel, group * filter).
    """

    def scheduler(self, kernel: Kernel) -> TileScheduler:
        return TileScheduler(kernel)


@formula_of("packed_conv")
def _packed_conv(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    x, weight = operands
    (batch, filters, *shape), dtype, groups = node.output.shape, node.output.dtype, node.attributes["groups"]
    if dims.ZERO in x.shape:
        return Formula.of_node(node, Constant.of(0, dtype))
    channels_last = (0, *range(2, len(x.shape)), 1)
    if not _is_in_vectors(space, x, x.axes[1]):
        x = space.store(x, channels_last)
    if not _is_in_vectors(space, weight, weight.axes[-1]):
        weight = space.store(weight)
    depth, pixels = dims.mul(*weight.shape[1:]), dims.mul(batch, *shape)
    left = _window_rows(space, node, x, weight.shape[1:], axes_of([dims.as_dim(groups), pixels, depth]))
    right = space.reshape(weight, (dims.as_dim(groups), dims.floordiv(filters, groups), depth))
    out, axes = space.memory.allocate(dtype, dims.mul(pixels, filters)), axes_of([pixels, filters])
    stores = Nest(axes, (Store(out, linearize(axes), Given(dtype, 0, frozenset(axes))),))
    nests = left, computing(right.axes, right.body), stores
    nodes = x.nodes | weight.nodes | {node}
    space.work.append(Routine(method=Convolution(), nests=nests, nodes=nodes, takes_readers=True))
    return Formula.of_buffer(out, node.output.shape, dense_strides(node.output.shape, channels_last))


def _window_rows(
    space: Workspace, node: Node, x: Formula, window: tuple[Dim, ...], axes: tuple[Axis, ...]
) -> Nest:
    """A row for each pixel of the result, which runs through `window`: the taps, and a group's channels."""
    group, pixel, position = coordinates(axes)
    batch, *place = space.indexing.delinearize(pixel, [x.shape[0], *node.attributes["shape"]])
    *tap, member = space.indexing.delinearize(position, window)
    channel = Index.combination([(group, window[-1]), (member, dims.ONE)])
    taps = windows(space, x, window[:-1], node.attributes, Constant.of(0, node.output.dtype))
    return computing(axes, space.read(taps, [batch, channel, *place, *tap]))


def _is_in_vectors(space: Workspace, formula: Formula, axis: Axis) -> bool:
    """Whether each vector along `axis` lies aligned in memory, or is zero. An input's address is unknown."""
    width = dims.as_dim(ALIGNMENT // formula.body.dtype.itemsize)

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
