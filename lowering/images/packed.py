"""A convolution as a product of its windows and its filters, in which the windows are never stored."""

import numpy as np

from ...shapes import dims
from ...shapes.dims import Dim
from ...shapes.graph import Node
from ...shapes.signature import ALIGNMENT
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates
from ..ir import ORIGIN, Axis, Constant, Expr, Index, Load
from ..kernel import Nest
from ..op_formulas import formula_of
from ..routines import computing
from .operands import in_vectors, run_routine
from .tiles import Tiled
from .windows import windows


@formula_of("packed_conv")
def _packed_conv(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    x, weight, *padding = operands
    (batch, filters, *shape), dtype, groups = node.output.shape, node.output.dtype, node.attributes["groups"]
    if dims.ZERO in x.shape and not padding:
        return Formula.of_node(node, Constant.of(0, dtype))
    width = ALIGNMENT // x.body.dtype.itemsize
    x = x if dims.ZERO in x.shape else in_vectors(space, x, 1, width)
    weight = in_vectors(space, weight, -1, width)
    depth, pixels = dims.mul(*weight.shape[1:]), dims.mul(batch, *shape)
    fill = _vector_of(space, padding[0], width) if padding else Constant.of(0, x.body.dtype)
    left = _window_rows(space, node, x, fill, weight.shape[1:], axes_of([dims.as_dim(groups), pixels, depth]))
    right = space.reshape(weight, (dims.as_dim(groups), dims.floordiv(filters, groups), depth))
    return run_routine(
        space, node, Tiled(), (left, computing(right.axes, right.body)), x.nodes | weight.nodes
    )


def _vector_of(space: Workspace, scalar: Formula, width: int) -> Expr:
    """The start of a vector in memory that repeats `scalar`."""
    if not isinstance(scalar.body, Constant):
        return space.read(space.store(Formula((dims.as_dim(width),), scalar.body, scalar.nodes)), [ORIGIN])
    buffer = space.memory.allocate(scalar.body.dtype, dims.as_dim(width))
    space.memory.constants[buffer] = np.full(width, scalar.body.value, buffer.dtype)
    return Load.of(buffer, ORIGIN)


def _window_rows(
    space: Workspace, node: Node, x: Formula, fill: Expr, window: tuple[Dim, ...], axes: tuple[Axis, ...]
) -> Nest:
    """A row for each pixel of the result, which runs through `window`: the taps, and a group's channels."""
    group, pixel, position = coordinates(axes)
    batch, *place = space.indexing.delinearize(pixel, [x.shape[0], *node.attributes["shape"]])
    *tap, member = space.indexing.delinearize(position, window)
    channel = Index.combination([(group, window[-1]), (member, dims.ONE)])
    taps = windows(space, x, window[:-1], node.attributes, fill)
    return computing(axes, space.read(taps, [batch, channel, *place, *tap]))
