"""Convolutions and pooling, on ``[batch, channels, *image]``.

Along an image axis, tap `j` of window `i` lies at ``i*stride + j*dilation - offset``. As for a slice, the
front end has chosen the number of windows, `shape`: frameworks round it in different ways.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from .. import dims
from ..context import ShapeContext
from ..dtypes import BYTES, FLOATS, INT32, NUMBERS, Array, DType
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import Shape, TensorType
from .numerics import matrix_product, widening

Ints: TypeAlias = tuple[int, ...]
_Key: TypeAlias = tuple[slice, ...]


@infer_symbolic_shape("conv")
def conv(
    ctx: ShapeContext,
    x: TensorType,
    weight: TensorType,
    *,
    shape: Shape,
    strides: Ints,
    dilations: Ints,
    offsets: Shape,
    groups: int = 1,
) -> TensorType:
    """``[B, C, H, W], [M, C/groups, KH, KW] -> [B, M, *shape]``. Taps outside the image read 0."""
    ctx.common_dtype(x, weight, among=NUMBERS)
    _require_images(ctx, shape, x, weight)
    filters, channels = weight.shape[:2]
    ctx.require_equal(x.shape[1], dims.mul(channels, groups), what="the channels of the input and the weight")
    ctx.require(dims.eq(dims.mod(filters, groups), 0), f"the filters must fill {groups} groups")
    return x.with_shape((x.shape[0], filters, *shape))


@infer_symbolic_shape("packed_conv")
def packed_conv(
    ctx: ShapeContext, x: TensorType, weight: TensorType, *padding: TensorType, groups: int = 1, **window: Any
) -> TensorType:
    """`conv` with the weight ``[M, KH, KW, C/groups]``, as tensor cores read it. Only lowering makes one.

    Bytes of either sign give int32. Taps outside the image read the scalar `padding`, if there is one.
    """
    ctx.common_dtype(x, *padding, among=NUMBERS)
    if {x.dtype, weight.dtype} <= BYTES:
        x, weight = (TensorType(INT32, operand.shape) for operand in (x, weight))
    filters, *kernel, channels = weight.shape
    return conv(ctx, x, weight.with_shape((filters, channels, *kernel)), groups=groups, **window)


@infer_symbolic_shape("depthwise_conv")
def depthwise_conv(ctx: ShapeContext, x: TensorType, weight: TensorType, **window: Any) -> TensorType:
    """`conv` with a group for each channel, and the weight ``[KH, KW, C]``. Only lowering makes one."""
    _require_images(ctx, window["shape"], x)
    *kernel, channels = weight.shape
    ctx.require_equal(x.shape[1], channels, what="the channels of the input and the weight")
    return conv(ctx, x, weight.with_shape((channels, channels, *kernel)), **window)


@infer_symbolic_shape("conv_transpose")
def conv_transpose(
    ctx: ShapeContext,
    x: TensorType,
    weight: TensorType,
    *,
    shape: Shape,
    strides: Ints,
    dilations: Ints,
    offsets: Shape,
    groups: int = 1,
) -> TensorType:
    """``[B, C, H, W], [C, M/groups, KH, KW] -> [B, M, *shape]``. Each element adds to one window."""
    ctx.common_dtype(x, weight, among=NUMBERS)
    _require_images(ctx, shape, x, weight)
    channels, filters = weight.shape[:2]
    ctx.require_equal(x.shape[1], channels, what="the channels of the input and the weight")
    ctx.require(dims.eq(dims.mod(channels, groups), 0), f"the channels must fill {groups} groups")
    return x.with_shape((x.shape[0], dims.mul(filters, groups), *shape))


@infer_symbolic_shape("pool_max", "pool_sum")
def pool(
    ctx: ShapeContext,
    x: TensorType,
    *,
    shape: Shape,
    kernel: Ints,
    strides: Ints,
    dilations: Ints,
    offsets: Shape,
) -> TensorType:
    """``[B, C, H, W] -> [B, C, *shape]``. Taps outside the image are left out."""
    ctx.common_dtype(x, among=NUMBERS)
    _require_images(ctx, shape, x)
    return x.with_shape((*x.shape[:2], *shape))


@infer_symbolic_shape("unfold")
def unfold(
    ctx: ShapeContext,
    x: TensorType,
    *,
    shape: Shape,
    kernel: Shape,
    strides: Ints,
    dilations: Ints,
    offsets: Shape,
    fill: float = 0,
) -> TensorType:
    """The windows: ``[B, C, H, W] -> [B, C, *shape, *kernel]``. Taps outside the image read `fill`."""
    _require_images(ctx, shape, x)
    return TensorType(x.dtype, (*x.shape[:2], *shape, *kernel))


def _require_images(ctx: ShapeContext, shape: Shape, *operands: TensorType) -> None:
    for x in operands:
        if x.rank != len(shape) + 2:
            raise ctx.error(f"a window of {len(shape)} axes needs rank {len(shape) + 2}, got {x}")


def _taps(
    image: Ints, windows: Ints, kernel: Ints, strides: Ints, dilations: Ints, offsets: Ints
) -> Iterator[tuple[Ints, _Key, _Key]]:
    """Each tap, the windows in which it lies inside the image, and the elements that it meets there."""

    def along(axis: int) -> Iterator[tuple[int, slice, slice]]:
        stride, dilation, offset = strides[axis], dilations[axis], offsets[axis]
        # A window may be far wider than the image. Only these taps can meet it.
        least = -(((windows[axis] - 1) * stride - offset) // dilation)
        most = (image[axis] - 1 + offset) // dilation
        for tap in range(max(least, 0), min(most + 1, kernel[axis])):
            shift = tap * dilation - offset
            first = max(-(shift // stride), 0)
            stop = min(-((shift - image[axis]) // stride), windows[axis])
            if first < stop:
                yield (
                    tap,
                    slice(first, stop),
                    slice(first * stride + shift, (stop - 1) * stride + shift + 1, stride),
                )

    for combination in product(*map(along, range(len(image)))):
        taps, inside, met = zip(*combination, strict=True)
        yield taps, (slice(None), slice(None), *inside), (slice(None), slice(None), *met)


def _mixed(matrices: Array, x: Array) -> Array:
    """``[groups, M, C]`` applied to the channels of ``[B, groups*C, *image]``."""
    groups, filters, channels = matrices.shape
    batch, _, *image = x.shape
    columns = x.reshape(batch, groups, channels, int(np.prod(image)))
    return matrix_product(matrices, columns).reshape(batch, groups * filters, *image)


def _grouped(weight: Array, tap: Ints, groups: int) -> Array:
    key: tuple[Any, ...] = (..., *tap)
    return np.asarray(weight[key]).reshape(groups, len(weight) // groups, weight.shape[1])


@evaluation("conv")
@widening
def _conv(x: Array, weight: Array, *, shape: Ints, groups: int, **window: Ints) -> Array:
    result = np.zeros((len(x), len(weight), *shape), x.dtype)
    for tap, inside, met in _taps(x.shape[2:], shape, weight.shape[2:], **window):
        result[inside] += _mixed(_grouped(weight, tap, groups), x[met])
    return result


@evaluation("packed_conv")
def _packed_conv(x: Array, weight: Array, padding: Array | None = None, **window: Any) -> Array:
    if x.dtype in BYTES:
        x, weight = x.astype(INT32), weight.astype(INT32)
    weight = np.moveaxis(weight, -1, 1)
    if padding is None:
        return _conv(x, weight, **window)
    sums = weight.sum(tuple(range(1, weight.ndim)), weight.dtype, keepdims=True)[:, 0]
    return np.asarray(_conv(x - padding, weight, **window) + padding * sums)


@evaluation("depthwise_conv")
def _depthwise_conv(x: Array, weight: Array, **window: Any) -> Array:
    return _conv(x, np.moveaxis(weight, -1, 0)[:, None], groups=x.shape[1], **window)


@evaluation("conv_transpose")
@widening
def _conv_transpose(x: Array, weight: Array, *, shape: Ints, groups: int, **window: Ints) -> Array:
    result = np.zeros((len(x), weight.shape[1] * groups, *shape), x.dtype)
    for tap, inside, met in _taps(shape, x.shape[2:], weight.shape[2:], **window):
        result[met] += _mixed(_grouped(weight, tap, groups).swapaxes(1, 2), x[inside])
    return result


@evaluation("unfold")
def _unfold(x: Array, *, shape: Ints, kernel: Ints, fill: float, **window: Ints) -> Array:
    result = np.full((*x.shape[:2], *shape, *kernel), fill, x.dtype)
    for tap, inside, met in _taps(x.shape[2:], shape, kernel, **window):
        key: tuple[Any, ...] = (*inside, *tap)
        result[key] = x[met]
    return result


def lowest(dtype: DType) -> float:
    """What a tap outside the image counts as, in a maximum."""
    return -np.inf if dtype in FLOATS else int(np.iinfo(dtype).min)


def _pooled(combine: np.ufunc, neutral: float, x: Array, shape: Ints, window: dict[str, Ints]) -> Array:
    result = np.full((*x.shape[:2], *shape), neutral, x.dtype)
    for _, inside, met in _taps(x.shape[2:], shape, **window):
        combine(result[inside], x[met], out=result[inside])
    return result


@evaluation("pool_max")
@widening
def _pool_max(x: Array, *, shape: Ints, **window: Ints) -> Array:
    return _pooled(np.maximum, lowest(x.dtype), x, shape, window)


@evaluation("pool_sum")
@widening
def _pool_sum(x: Array, *, shape: Ints, **window: Ints) -> Array:
    return _pooled(np.add, 0, x, shape, window)
