"""A depthwise convolution in which each thread makes a strip of neighbouring pixels, for a few channels.

Their windows overlap, so each load of the image and of the weights serves several products.
"""

from dataclasses import dataclass

from ...shapes import dims
from ...shapes.graph import Node
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates
from ..ir import Constant, Term
from ..kernel import Kernel
from ..op_formulas import formula_of
from ..routines import computing
from ..schedules.launch import Launch, Occasion, ceil_div
from ..schedules.vectors import Vectorization, Vectorizer
from .operands import in_vectors, run_routine
from .windows import windows

CHANNELS = 4
"""For each thread."""
_THREADS = 128


@dataclass(frozen=True, kw_only=True)
class Depthwise:
    """Its nests: the image over (strip, row of taps, column, channel), the weights over (row of taps, tap,
    channel), and the stores over (pixel, channel). Its size is the number of pixels in a row of the result.
    """

    pixels: int
    """In a strip."""
    stride: int
    dilation: int

    def scheduler(self, kernel: Kernel) -> "StripScheduler":
        return StripScheduler(kernel, self)


@dataclass(frozen=True, slots=True, kw_only=True)
class StripSchedule:
    kernel: Kernel
    method: Depthwise
    threads: int
    vectorization: Vectorization

    def describe(self) -> str:
        return (
            f"depthwise convolution, {self.method.pixels} x {self.vectorization.describe()} for each thread"
        )

    def terms(self) -> list[Term]:
        return list(self.kernel.stores)


class StripScheduler:
    def __init__(self, kernel: Kernel, method: Depthwise) -> None:
        self._kernel, self._method, results = kernel, method, kernel.nests[-1]
        self._vectorizer = Vectorizer(results.axes[1], (), results.stores).resized(CHANNELS)

    def launches(self, occasion: Occasion) -> list[Launch]:
        strips, *_, channels = (occasion.value(axis.size) for axis in self._kernel.nests[0].axes)
        how = self._vectorizer.choose(occasion)
        schedule = StripSchedule(
            kernel=self._kernel, method=self._method, threads=_THREADS, vectorization=how
        )
        blocks = ceil_div(strips * (channels // CHANNELS), _THREADS)
        return [Launch(schedule=schedule, grid=(blocks, 1), block=(_THREADS, 1))]


@formula_of("depthwise_conv")
def _depthwise_conv(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    zero = Constant.of(0, node.output.dtype)
    if dims.ZERO in operands[0].shape:
        return Formula.of_node(node, zero)
    x, weight = in_vectors(space, operands[0], 1, CHANNELS), in_vectors(space, operands[1], -1, CHANNELS)
    (*tap_rows, taps, channels), (*rows, width) = weight.shape, node.attributes["shape"]
    *strides, stride = node.attributes["strides"]
    *dilations, dilation = node.attributes["dilations"]
    method = Depthwise(pixels=8 if taps > 3 and stride == 1 else 4, stride=stride, dilation=dilation)
    # A strip's windows together are one wide window.
    span = dims.as_dim((method.pixels - 1) * stride + (int(taps) - 1) * dilation + 1)
    strips = (*rows, dims.ceildiv(width, method.pixels))
    wide = {"shape": strips, "strides": (*strides, method.pixels * stride), "dilations": (*dilations, 1)}
    covered = windows(space, x, (*tap_rows, span), {**node.attributes, **wide}, zero)
    axes = axes_of([dims.mul(x.shape[0], *strips), dims.mul(*tap_rows), span, channels])
    strip, tap_row, column, channel = coordinates(axes)
    batch, *place = space.indexing.delinearize(strip, [x.shape[0], *strips])
    image = space.read(
        covered, [batch, channel, *place, *space.indexing.delinearize(tap_row, tap_rows), column]
    )
    weight = space.reshape(weight, (dims.mul(*tap_rows), taps, channels))
    nests = computing(axes, image), computing(weight.axes, weight.body)
    return run_routine(space, node, method, nests, x.nodes | weight.nodes, sizes=(width,))
