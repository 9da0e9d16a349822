"""Ops that show the same elements in another shape or order."""

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import INT64
from ...graph import Value
from ..call import Call, Integers
from ..registry import translates


@translates("Reshape")
def reshape(node: Call, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    given = node.sizes(shape, "the shape")
    target = [_settled(node, dim) for dim in given]
    if target != given and not node.shapes_only:
        _bind_settled(node, x, given, target, copies_zero=not allowzero)
    if not allowzero:
        target = [_copying_zero(node, x, axis, dim) for axis, dim in enumerate(target)]
    for dim in target:
        if not dim.is_Integer:
            node.ctx.assume(dims.ge(dim, 0), "a computed size is not -1, which stands for the rest")
    source = node.builder.producer(shape)
    is_stored = source is not None and source.op == "constant"  # Then a 0 beside a -1 is refused on loading.
    if allowzero and target.count(-1) == 1 and not is_stored:
        target = _rest_beside_zeros(node, x, target)
    return idioms.reshape(node.builder, x, target)


def _rest_beside_zeros(node: Call, x: Value, target: list[Dim]) -> list[Dim]:
    """The standard gives no meaning to a -1 beside a 0. onnxruntime leaves out the zeros of both shapes."""
    others = [dim for dim in target if dim != -1]
    if all(dim != 0 for dim in map(node.ctx.simplify, others)):
        for dim in others:
            if not dim.is_Integer:
                node.ctx.assume(dims.ge(dim, 1), "a computed size beside a -1 is not 0")
        return target
    filled = (tuple(dims.maximum(dim, 1) for dim in shape) for shape in (x.shape, others))
    rest = idioms.leftover(node.ctx, *filled)
    return [rest if dim == -1 else dim for dim in target]


def _settled(node: Call, dim: Dim) -> Dim:
    """A size that comes from data may turn out to be -1 or 0. The size that it stands for gets a symbol."""
    if dims.depends_on_data(dim) and not node.ctx.proves(dims.ge(dim, 0)):
        return node.ctx.data_size("reshape")
    return dim


def _bind_settled(node: Call, x: Value, given: list[Dim], settled: list[Dim], *, copies_zero: bool) -> None:
    ctx, sizes = node.ctx, given.copy()
    for axis, dim in enumerate(x.shape[: len(given)] if copies_zero else ()):
        sizes[axis] = ctx.select(dims.eq(given[axis], 0), dim, given[axis])
    # As in onnxruntime, zeros have no part in what a -1 stands for.
    whole, named = (dims.mul(*(dims.maximum(dim, 1) for dim in shape)) for shape in (x.shape, sizes))
    has_zero = dims.any_of(*(dims.eq(dim, 0) for dim in sizes))
    rest = dims.floordiv(ctx.select(has_zero, whole, x.type.size), named)
    for size, symbol, dim in zip(sizes, settled, given, strict=True):
        if symbol != dim:
            node.builder.read_back(
                idioms.scalar(node.builder, ctx.select(dims.eq(dim, -1), rest, size), INT64), symbol
            )


def _copying_zero(node: Call, x: Value, axis: int, dim: Dim) -> Dim:
    """A 0 in the target copies the input's dim, even a 0 that is the size of an empty tensor."""
    if axis >= x.rank:
        node.ctx.require(dims.ne(dim, 0), f"axis {axis} of the shape must not be 0: there is no dim to copy")
        return dim
    copied = x.shape[axis]
    if dim == 0:
        return copied
    if not (dim.is_Integer or node.ctx.proves_equal(dim, copied)):
        harmless = dims.any_of(dims.ge(dim, 1), dims.eq(dim, copied))
        if not node.ctx.proves(harmless):
            node.ctx.assume(dims.ge(dim, 1), "a computed size is not 0, which would copy the input's dim")
    return dim


@translates("Flatten")
def flatten(node: Call, x: Value, *, axis: int = 1) -> Value:
    cut = axis if axis == x.rank else node.axis(axis, x)
    return node.emit("reshape", x, shape=[dims.mul(*x.shape[:cut]), dims.mul(*x.shape[cut:])])


@translates("Squeeze")
def squeeze(node: Call, x: Value, axes: Integers | None = None) -> Value:
    listed = [] if axes is None else node.integers(axes, "the axes")
    return idioms.squeeze(node.builder, x, listed or None)


@translates("Unsqueeze")
def unsqueeze(node: Call, x: Value, axes: Integers) -> Value:
    if not node.is_fixed(axes):
        rank = x.rank + len(node.sizes(axes, "the axes"))
        return node.opaque(x.dtype, [node.ctx.data_size("unsqueeze") for _ in range(rank)])
    return idioms.unsqueeze(node.builder, x, node.integers(axes, "the axes"))


@translates("Transpose")
def transpose(node: Call, x: Value, *, perm: list[int] | None = None) -> Value:
    return idioms.transpose(node.builder, x, range(x.rank)[::-1] if perm is None else perm)


@translates("Expand")
def expand(node: Call, x: Value, shape: Value) -> Value:
    """Unlike `broadcast_to`, a 1 in the target keeps the input's dim."""
    target = _not_negative(node, node.sizes(shape, "the shape"))
    return node.emit("broadcast_to", x, shape=node.ctx.broadcast(x.shape, tuple(target)))


@translates("Tile")
def tile(node: Call, x: Value, repeats: Value) -> Value:
    counts = _not_negative(node, node.sizes(repeats, "the repeats"))
    if len(counts) != x.rank:
        raise node.ctx.error(f"{x.type} cannot take {len(counts)} repeats")
    pairs = list(zip(counts, x.shape, strict=True))
    spaced = node.emit("reshape", x, shape=[size for dim in x.shape for size in (1, dim)])
    repeated = node.emit("broadcast_to", spaced, shape=[size for pair in pairs for size in pair])
    return node.emit("reshape", repeated, shape=[dims.mul(*pair) for pair in pairs])


def _not_negative(node: Call, sizes: list[Dim]) -> list[Dim]:
    for size in sizes:
        node.ctx.require(dims.ge(size, 0), f"the size {dims.to_text(size)} must not be negative")
    return sizes


@translates("DepthToSpace")
def depth_to_space(node: Call, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = _images(node, x, blocksize, mode)
    depth = node.divided(channels, blocksize**2, "the channels")
    split = (blocksize, blocksize, depth) if mode == "DCR" else (depth, blocksize, blocksize)
    blocks = node.emit("reshape", x, shape=[batch, *split, height, width])
    moved = node.emit(
        "transpose", blocks, permutation=(0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    )
    return node.emit("reshape", moved, shape=[batch, depth, height * blocksize, width * blocksize])


@translates("SpaceToDepth")
def space_to_depth(node: Call, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = _images(node, x, blocksize, mode)
    rows, columns = node.divided(height, blocksize, "the height"), node.divided(width, blocksize, "the width")
    blocks = node.emit("reshape", x, shape=[batch, channels, rows, blocksize, columns, blocksize])
    moved = node.emit(
        "transpose", blocks, permutation=(0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    )
    return node.emit("reshape", moved, shape=[batch, channels * blocksize**2, rows, columns])


def _images(node: Call, x: Value, blocksize: int, mode: str) -> tuple[Dim, ...]:
    if mode not in ("DCR", "CRD"):
        raise node.ctx.error(f"the mode must be DCR or CRD, got {mode!r}")
    if x.rank != 4 or blocksize < 1:
        raise node.ctx.error(f"it needs rank 4 and a positive block size, got {x.type} and {blocksize}")
    return x.shape
