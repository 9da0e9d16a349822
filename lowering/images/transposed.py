"""A transposed convolution as a plain one.

Along an axis of stride `s`, the results at ``u*s + r`` meet only the taps ``t*s + r``. So each phase `r` is a
convolution of stride 1. All phases run as filters of one, and are then interleaved.
"""

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Dim
from ...shapes.graph import Value
from ...shapes.tensor import Shape
from .convolution import convolve, zero_extended


def convolve_transposed(
    builder: GraphBuilder,
    x: Value,
    weight: Value,
    *,
    shape: Shape,
    strides: tuple[int, ...],
    dilations: tuple[int, ...],
    offsets: Shape,
    groups: int,
) -> Value:
    spacings, counts, before, cropped = [], [], [], []
    for axis, (size, stride, dilation, offset) in enumerate(
        zip(shape, strides, dilations, offsets, strict=True), start=2
    ):
        if stride > 1 and dilation > 1:
            weight, dilation = _dilated(builder, weight, axis, dilation), 1
        taps = dims.ceildiv(weight.shape[axis], stride)
        weight = zero_extended(builder, weight, axis, dims.mul(taps, stride))
        spacings.append(dilation)
        cropped.append(dims.mod(offset, stride))
        counts.append(dims.ceildiv(dims.add(cropped[-1], size), stride))
        before.append(dims.sub(dims.mul(dims.sub(taps, 1), dilation), dims.floordiv(offset, stride)))
    phases = convolve(
        builder,
        x,
        _by_phase(builder, weight, strides, groups),
        shape=tuple(counts),
        strides=(1,) * len(shape),
        dilations=tuple(spacings),
        offsets=tuple(before),
        groups=groups,
    )
    y = _interleaved(builder, phases, weight.shape[1], strides, groups)
    for axis, (start, size) in enumerate(zip(cropped, shape, strict=True), start=2):
        y = builder.add("slice", y, axis=axis, start=start, step=1, size=size)
    return y


def _dilated(builder: GraphBuilder, weight: Value, axis: int, dilation: int) -> Value:
    """With zeros between the taps of `axis`."""
    spread = zero_extended(builder, idioms.unsqueeze(builder, weight, [axis + 1]), axis + 1, dilation)
    length = dims.mul(weight.shape[axis], dilation)
    spread = builder.add("reshape", spread, shape=weight.type.with_dim(axis, length).shape)
    return builder.add("slice", spread, axis=axis, start=0, step=1, size=dims.sub(length, dilation - 1))


def _by_phase(builder: GraphBuilder, weight: Value, strides: tuple[int, ...], groups: int) -> Value:
    """``[groups * C, M, taps * stride, ...] -> [groups * phases * M, C, taps, ...]``, taps reversed."""
    channels, filters, *kernel = weight.shape
    channels, taps = dims.floordiv(channels, groups), list(map(dims.floordiv, kernel, strides))
    pairs = [size for pair in zip(taps, strides, strict=True) for size in pair]
    weight = builder.add("reshape", weight, shape=[groups, channels, filters, *pairs])
    tap_axes, phase_axes = range(3, weight.rank, 2), range(4, weight.rank, 2)
    for axis in tap_axes:
        weight = idioms.slice_axis(builder, weight, axis, None, None, -1)
    weight = idioms.transpose(builder, weight, [0, *phase_axes, 2, 1, *tap_axes])
    return builder.add("reshape", weight, shape=[dims.mul(groups, *strides, filters), channels, *taps])


def _interleaved(
    builder: GraphBuilder, phases: Value, filters: Dim, strides: tuple[int, ...], groups: int
) -> Value:
    """``[B, groups * phases * M, count, ...] -> [B, groups * M, count * stride, ...]``."""
    (batch, _, *counts), rank = phases.shape, len(strides)
    y = builder.add("reshape", phases, shape=[batch, groups, *strides, filters, *counts])
    pairs = [axis for k in range(rank) for axis in (3 + rank + k, 2 + k)]
    y = idioms.transpose(builder, y, [0, 1, 2 + rank, *pairs])
    return builder.add(
        "reshape", y, shape=[batch, dims.mul(groups, filters), *map(dims.mul, counts, strides)]
    )
