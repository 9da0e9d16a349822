"""Gradients of convolutions and pooling. A convolution and its transpose give each other's."""

from typing import Any

import numpy as np

from ...shapes import dims
from ...shapes.from_numpy.scalars import size_of
from ...shapes.ops.windows import Ints
from ...shapes.tensor import Shape
from .registry import gradient
from .views import padded, positions, reshaped


@gradient("conv")
def conv(g: Any, y: Any, x: Any, weight: Any, *, shape: Shape, groups: int, **window: Any) -> Any:
    by_image = g.apply("conv_transpose", weight, shape=x.value.shape[2:], groups=groups, **window)
    return by_image, _by_weight(x, g, weight, groups, window)


@gradient("conv_transpose")
def conv_transpose(g: Any, y: Any, x: Any, weight: Any, *, shape: Shape, groups: int, **window: Any) -> Any:
    by_image = g.apply("conv", weight, shape=x.value.shape[2:], groups=groups, **window)
    return by_image, _by_weight(g, x, weight, groups, window)


def _by_weight(image: Any, sums: Any, weight: Any, groups: int, window: dict[str, Any]) -> Any:
    """A matrix product for each group, of `sums`, which has an element for each window, with the windows."""
    (batch, filters, *shape), (_, channels, *kernel) = sums.value.shape, weight.value.shape
    count, taps, depth = dims.mul(*shape), dims.mul(*kernel), dims.mul(batch, *shape)
    windows = image.apply("unfold", shape=shape, kernel=kernel, **window)
    columns = reshaped(windows, (batch, groups, channels, count, taps)).transpose(1, 0, 3, 2, 4)
    rows = reshaped(
        reshaped(sums, (batch, filters, count)).transpose(1, 0, 2),
        (groups, dims.floordiv(filters, groups), depth),
    )
    return reshaped(rows @ reshaped(columns, (groups, depth, dims.mul(channels, taps))), weight.value.shape)


@gradient("unfold")
def unfold(
    g: Any,
    y: Any,
    x: Any,
    *,
    shape: Shape,
    kernel: Shape,
    strides: Ints,
    dilations: Ints,
    offsets: Shape,
    fill: float = 0,
) -> Any:
    """Each element looks up, for each tap, the one window that meets it there. So nothing is scattered."""
    rank, windows, taps = len(shape), [], []
    for axis, (size, count, offset) in enumerate(zip(x.value.shape[2:], shape, offsets, strict=True)):
        taps.append(positions(x, kernel[axis], rank + axis, 2 * rank))
        start = (
            positions(x, size, axis, 2 * rank)
            + size_of(x.builder, dims.as_dim(offset))
            - taps[-1] * dilations[axis]
        )
        window, beyond = start // strides[axis], size_of(x.builder, count)
        windows.append(
            np.where((start >= 0) & (start % strides[axis] == 0) & (window < beyond), window, beyond)
        )
        g = padded(g, 2 + axis, 0, 1)
    met = g.transpose([*range(2, g.ndim), 0, 1]).apply("gather", *windows, *taps)
    return met.sum(tuple(range(rank, 2 * rank))).transpose([rank, rank + 1, *range(rank)])


@gradient("pool_sum")
def pool_sum(g: Any, y: Any, x: Any, *, kernel: Ints, **window: Any) -> Any:
    spread = reshaped(g, g.value.shape + (1,) * len(kernel)).apply(
        "broadcast_to", shape=g.value.shape + kernel
    )
    return unfold(spread, y, x, kernel=kernel, **window)


@gradient("pool_max")
def pool_max(g: Any, y: Any, x: Any, *, kernel: Ints, **window: Any) -> Any:
    """All goes to the first of a window's greatest elements, as in torch."""
    shape, taps = g.value.shape, dims.mul(*kernel)
    windows = reshaped(x.apply("unfold", kernel=kernel, fill=-np.inf, **window), (*shape, taps))
    is_first = positions(x, taps, 0, 1) == windows.argmax(-1, keepdims=True)
    return unfold(
        reshaped(np.where(is_first, g[..., None], 0), shape + kernel), y, x, kernel=kernel, **window
    )
