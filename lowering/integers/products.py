"""A product of quantised tensors in terms of the product of their bytes.

Over k terms, ``sum((a - p)*(b - q))`` is ``sum(a*b) - p*sum(b - q) - q*sum(a)``. That holds in integers that
wrap around too. What depends on weights alone folds away later, and the rest fuses with the product.
"""

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Dim
from ...shapes.dtypes import FLOAT32, INT32
from ...shapes.graph import Node, Value
from ...shapes.signature import ALIGNMENT
from ..images.convolution import packed, zero_extended
from .operands import Quantized, is_constant_along

_LARGEST_TERM = 255 * 255
_EXACT_IN_FLOAT32 = 2**24


def multiply(builder: GraphBuilder, node: Node, a: Quantized, b: Quantized) -> Value | None:
    """None if the `matmul` must stay as it is."""
    depth = a.levels.shape[-1]
    if not (all(is_constant_along(x, -1) for x in a[1:]) and all(is_constant_along(x, -2) for x in b[1:])):
        return None
    if depth == dims.ONE or not _has_room(builder, node, depth):
        return None
    offsets = []
    if a.zero is not None:
        offsets.append((a.zero, builder.add("sum", _centred(builder, b), axes=[-2], keepdims=True)))
    if b.zero is not None:
        wide = idioms.cast(builder, a.levels, INT32)
        offsets.append((b.zero, builder.add("sum", wide, axes=[-1], keepdims=True)))
    total = _less(builder, _product_of_bytes(builder, a.levels, b.levels, node.output.shape), offsets)
    return _rescaled(builder, node, total, a.scale, b.scale)


def convolve(builder: GraphBuilder, node: Node, x: Quantized, weight: Quantized) -> Value | None:
    """None if the `conv` must stay as it is. Taps outside the image read the zero point."""
    rank, window = x.levels.rank, dict(node.attributes)
    groups, (filters, *taps) = window.pop("groups"), weight.levels.shape
    if not all(size.is_Integer and size > 0 for size in weight.levels.shape):
        return None
    if groups > 1 and taps[0] == 1:
        return _depthwise(builder, node, dims.mul(*taps))
    is_uniform = all(is_constant_along(p, *range(-rank, 0)) for p in x[1:])
    is_by_filter = all(is_constant_along(p, *range(1 - rank, 0)) for p in weight[1:])
    if not (is_uniform and is_by_filter and _has_room(builder, node, dims.mul(*taps))):
        return None

    def by_channel(parameter: Value) -> Value:
        return builder.add("reshape", parameter, shape=[parameter.type.size, *[1] * (rank - 2)])

    padding = [] if x.zero is None else [builder.add("reshape", x.zero, shape=())]
    offsets = []
    if x.zero is not None:
        filter_sums = builder.add("sum", _centred(builder, weight), axes=range(1, rank))
        offsets.append((x.zero, by_channel(filter_sums)))
    if weight.zero is not None:
        ones = idioms.full(builder, [groups, *taps], 1, weight.levels.dtype)
        window_sums = _repeated(builder, packed(builder, x.levels, ones, groups, window, *padding), filters)
        offsets.append((by_channel(weight.zero), window_sums))
    total = _less(builder, packed(builder, x.levels, weight.levels, groups, window, *padding), offsets)
    return _rescaled(builder, node, total, x.scale, weight.scale and by_channel(weight.scale))


def _has_room(builder: GraphBuilder, node: Node, depth: Dim) -> bool:
    """A product of floats must not wrap around."""
    return node.output.dtype == INT32 or builder.context.proves(dims.lt(depth, 2**31 // _LARGEST_TERM))


def _product_of_bytes(builder: GraphBuilder, a: Value, b: Value, shape: tuple[Dim, ...]) -> Value:
    """The kernel reads both along the depth, in whole vectors."""
    *batch, rows, columns = shape
    depth = a.shape[-1]
    b = idioms.transpose(builder, b, [*range(b.rank - 2), -1, -2])
    if all(size == 1 for size in b.shape[:-2]):
        count, rows = dims.ONE, dims.mul(*batch, rows)
    else:
        count = dims.mul(*batch)
        a, b = (builder.add("broadcast_to", x, shape=[*batch, *x.shape[-2:]]) for x in (a, b))
    padded = dims.mul(dims.ceildiv(depth, ALIGNMENT), ALIGNMENT)
    a, b = (
        zero_extended(builder, builder.add("reshape", x, shape=[count, lines, depth]), 2, padded)
        for x, lines in ((a, rows), (b, columns))
    )
    return builder.add("reshape", builder.add("byte_matmul", a, b), shape=shape)


def _depthwise(builder: GraphBuilder, node: Node, depth: Dim) -> Value | None:
    """Tensor cores have nothing to share here, and the kernel for floats is exact on so few terms."""
    if node.output.dtype != INT32 or depth * _LARGEST_TERM > _EXACT_IN_FLOAT32:
        return None
    operands = (idioms.cast(builder, x, FLOAT32) for x in node.inputs)
    return idioms.cast(builder, builder.add("conv", *operands, **node.attributes), INT32)


def _repeated(builder: GraphBuilder, x: Value, channels: Dim) -> Value:
    """Each channel of an image, for all the `channels` of its group."""
    batch, groups, *image = x.shape
    shape = [batch, groups, channels // groups, *image]
    spread = builder.add("broadcast_to", idioms.unsqueeze(builder, x, [2]), shape=shape)
    return builder.add("reshape", spread, shape=[batch, channels, *image])


def _centred(builder: GraphBuilder, x: Quantized) -> Value:
    wide = idioms.cast(builder, x.levels, INT32)
    return wide if x.zero is None else builder.add("sub", wide, idioms.cast(builder, x.zero, INT32))


def _less(builder: GraphBuilder, total: Value, offsets: list[tuple[Value, Value]]) -> Value:
    """Each offset is a zero point and its sums. Those come before the product, for its stores to read."""
    for zero, sums in offsets:
        total = builder.add("sub", total, builder.add("mul", idioms.cast(builder, zero, INT32), sums))
    return total


def _rescaled(
    builder: GraphBuilder, node: Node, total: Value, left: Value | None, right: Value | None
) -> Value:
    if left is None or right is None:
        return total
    scaled = builder.add("mul", idioms.cast(builder, total, FLOAT32), builder.add("mul", left, right))
    return scaled if node.output.dtype == FLOAT32 else builder.add("narrow", scaled, dtype=node.output.dtype)
