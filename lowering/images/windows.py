"""The windows of an image as a formula: a load, behind a test for each border that a tap may cross."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...shapes import dims
from ...shapes.graph import Node
from ...shapes.tensor import Shape
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates
from ..ir import Branch, Constant, Expr, Index, Load, walk
from ..op_formulas import formula_of


def windows(space: Workspace, x: Formula, kernel: Shape, placement: Mapping[str, Any], fill: Expr) -> Formula:
    """``[B, C, *image] -> [B, C, *shape, *kernel]``. `placement` has the attributes of a sliding op."""
    shape = (*x.shape[:2], *placement["shape"], *map(dims.as_dim, kernel))
    if dims.ZERO in x.shape:
        return Formula(shape, fill)
    batch, channel, *rest = coordinates(axes_of(shape))
    steps = (map(dims.as_dim, placement[name]) for name in ("strides", "dilations", "offsets"))
    places = [
        Index.combination([(window, stride), (tap, dilation)], dims.neg(offset))
        for window, tap, stride, dilation, offset in zip(
            rest[: len(kernel)], rest[len(kernel) :], *steps, strict=True
        )
    ]
    body = space.read(x, [batch, channel, *places])
    for place, size in zip(places[::-1], x.shape[::-1], strict=False):
        body = space.indexing.branch(place.plus(dims.neg(size)), body, fill)
        body = space.indexing.branch(place, fill, body)
    return Formula(shape, body, x.nodes)


@formula_of("unfold")
def _unfold(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    (x,), window = operands, node.attributes
    overlaps = any(size != stride for size, stride in zip(window["kernel"], window["strides"], strict=True))
    if overlaps and x.has_arithmetic:
        x = space.keep(x)
    result = windows(space, x, window["kernel"], window, Constant.of(window["fill"], node.output.dtype))
    if any(isinstance(term, Branch) for term in walk([result.body])) and _is_channels_last(x):
        result = windows(space, x, window["kernel"], window, _filled_pixel(space, x, window["fill"]))
    return Formula.of_node(node, result.body, [result])


def _is_channels_last(x: Formula) -> bool:
    channels = x.axes[1]
    return isinstance(x.body, Load) and channels.size.is_Integer and x.body.offset.coefficient(channels) == 1


def _filled_pixel(space: Workspace, x: Formula, fill: float) -> Load:
    """Padding that lies in memory. A border then chooses an address, and all taps load at once."""
    channels, dtype = x.axes[1], x.body.dtype
    buffer = space.memory.allocate(dtype, channels.size)
    space.memory.constants[buffer] = np.full(int(channels.size), fill, dtype)
    return Load.of(buffer, Index.at(channels))
