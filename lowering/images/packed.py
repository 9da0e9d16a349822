"""A convolution as a product of its windows and its filters, in which the windows are never stored."""

from dataclasses import dataclass

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.graph import Node
from ...shapes.signature import ALIGNMENT
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates
from ..ir import Axis, Constant, Index
from ..kernel import Kernel, Nest
from ..op_formulas import formula_of
from ..routines import computing
from .operands import in_vectors, run_routine
from .tiles import TileScheduler
from .windows import windows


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
    width = ALIGNMENT // dtype.itemsize
    x, weight = in_vectors(space, x, 1, width), in_vectors(space, weight, -1, width)
    depth, pixels = dims.mul(*weight.shape[1:]), dims.mul(batch, *shape)
    left = _window_rows(space, node, x, weight.shape[1:], axes_of([dims.as_dim(groups), pixels, depth]))
    right = space.reshape(weight, (dims.as_dim(groups), dims.floordiv(filters, groups), depth))
    return run_routine(
        space, node, Convolution(), (left, computing(right.axes, right.body)), x.nodes | weight.nodes
    )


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
