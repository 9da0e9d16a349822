"""How a window slides over an image: the attributes that convolutions and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import contents, dims, idioms
from ...dims import Dim, DimLike
from ...dtypes import FLOATS
from ...graph import Value
from ..call import Call


@dataclass(frozen=True, slots=True)
class Window:
    """A window along one axis."""

    kernel: Dim
    stride: int
    dilation: int
    before: int  # The explicit padding.
    after: int
    auto_pad: str

    @property
    def extent(self) -> Dim:
        """From the first tap to the last."""
        return dims.add(dims.mul(self.kernel, self.dilation), 1 - self.dilation)

    @property
    def same(self) -> bool:
        """Whether the padding is whatever gives one window for each stride."""
        return self.auto_pad in ("SAME_UPPER", "SAME_LOWER")

    def shortfall(self, size: Dim, extent: DimLike) -> Dim:
        """The padding that `same` takes. It is negative if the last window ends before the axis does."""
        last_start = dims.mul(dims.sub(dims.ceildiv(size, self.stride), 1), self.stride)
        return dims.sub(dims.add(last_start, extent), size)

    def leading(self, padding: Dim) -> Dim:
        """The half of `padding` that goes first."""
        return dims.floordiv(padding, 2) if self.auto_pad == "SAME_UPPER" else dims.ceildiv(padding, 2)

    def count(self, node: Call, size: Dim, axis: int) -> Dim:
        """How many whole windows fit the padded axis. There must be one."""
        if self.same:
            node.ctx.require(dims.ge(size, 1), f"axis {axis} must not be empty")
            return dims.ceildiv(size, self.stride)
        slack = dims.sub(dims.add(size, self.before + self.after), self.extent)
        node.ctx.require(dims.ge(slack, 0), f"the kernel must fit axis {axis} and its padding")
        return dims.add(dims.floordiv(slack, self.stride), 1)

    def covered(self, count: Dim) -> Dim:
        """From the first tap of the first window to the last tap of window number `count`."""
        return dims.add(dims.mul(count, self.stride), self.extent, -self.stride)


def windows_of(
    node: Call,
    kernel: Sequence[DimLike],
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
) -> list[Window]:
    """A window for each axis of `kernel`, from a node's attributes."""
    rank = len(kernel)
    if (
        node.choice(auto_pad or "NOTSET", "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        != "NOTSET"
    ):
        pads = ()
    strides, dilations = (
        per_axis(node, strides, rank, 1, "strides"),
        per_axis(node, dilations, rank, 1, "dilations"),
    )
    pads = per_axis(node, pads, 2 * rank, 0, "pads")
    if min((*strides, *dilations), default=1) < 1:
        raise node.ctx.error(f"strides and dilations must be positive, got {strides} and {dilations}")
    for size in kernel:
        node.ctx.require(dims.ge(size, 1), "the kernel must not be empty")
    return [
        Window(dims.as_dim(size), strides[k], dilations[k], pads[k], pads[rank + k], auto_pad)
        for k, size in enumerate(kernel)
    ]


def per_axis(node: Call, given: Sequence[int], count: int, default: int, what: str) -> list[int]:
    if given and len(given) != count:
        raise node.ctx.error(f"there must be {count} {what}, got {list(given)}")
    return list(given) or [default] * count


def placement(windows: Sequence[Window], shape: Sequence[Dim], offsets: Sequence[DimLike]) -> dict[str, Any]:
    """The attributes of a core op that slides these windows."""
    return {
        "shape": shape,
        "strides": tuple(window.stride for window in windows),
        "dilations": tuple(window.dilation for window in windows),
        "offsets": tuple(map(dims.as_dim, offsets)),
    }


def with_borders(node: Call, x: Value, widths: Sequence[tuple[DimLike, DimLike]], fill: Value) -> Value:
    """As `idioms.pad`. Widths that are formulas make windows of one tap, where a concat would have parts
    that are empty at some sizes: each of those would double the cases to compile.
    """
    known = contents.to_array(fill.type)
    is_fixed = all(dims.as_dim(width).is_Integer for pair in widths for width in pair)
    if node.shapes_only or is_fixed or known is None or x.dtype not in FLOATS or fill.dtype != x.dtype:
        return idioms.pad(node.builder, x, widths, fill)
    shape = [dims.add(size, *pair) for size, pair in zip(x.shape, widths, strict=True)]
    for axis, size in enumerate(shape):
        node.ctx.require(dims.ge(size, 0), f"axis {axis} must not lose more elements than it has")
    single = placement(windows_of(node, [1] * x.rank), shape, [before for before, _ in widths])
    image = idioms.unsqueeze(node.builder, x, [0, 1])
    taps = node.emit("unfold", image, kernel=(1,) * x.rank, fill=float(known), **single)
    return node.emit("reshape", taps, shape=shape)
