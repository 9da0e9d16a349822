"""Reading an image between its elements: a few neighbours are gathered and weighed."""

from collections.abc import Sequence

from ... import dims, idioms
from ...dims import Dim, DimLike
from ...dtypes import INT64
from ...graph import Value
from ..call import Call

RADII = {"linear": 1, "cubic": 2}
"""How far from a place its neighbours may be."""


def counted(node: Call, size: DimLike, axis: int, like: Value) -> Value:
    """``0, ..., size - 1`` along `axis`, with the type and the rank of `like`."""
    return node.cast(idioms.positions(node.builder, size, axis, like.rank), like.dtype)


def neighbours_of(node: Call, places: Value, radius: DimLike, axis: int) -> Value:
    """The whole numbers around each place, along `axis`, on which `places` has size 1."""
    steps = node.emit("sub", counted(node, dims.mul(radius, 2), axis, places), dims.sub(radius, 1))
    return node.emit("add", node.emit("floor", places), steps)


def weights_at(node: Call, offsets: Value, mode: str, a: float = -0.75) -> Value:
    """A triangle, or Keys' cubic with the coefficient `a`."""
    emit, distance = node.emit, node.emit("abs", offsets)
    if mode == "linear":
        return emit("maximum", emit("sub", 1, distance), 0)

    def polynomial(leading: float, *rest: float) -> Value:
        total = node.builder.constant(leading, distance.dtype)
        for coefficient in rest:
            total = emit("add", emit("mul", total, distance), coefficient)
        return total

    near, far = polynomial(a + 2, -(a + 3), 0, 1), polynomial(a, -5 * a, 8 * a, -4 * a)
    return emit("where", emit("le", distance, 1), near, emit("where", emit("lt", distance, 2), far, 0))


def is_inside(node: Call, places: Value, size: Dim) -> Value:
    return node.emit("and", node.emit("ge", places, 0), node.emit("le", places, dims.sub(size, 1)))


def clamped(node: Call, places: Value, size: Dim) -> Value:
    """Whole numbers as indices into an axis."""
    return node.emit("minimum", node.emit("maximum", node.cast(places, INT64), 0), dims.sub(size, 1))


def elements_at(
    node: Call, table: Value, leading: Sequence[Value], places: Sequence[Value], *, zeros: bool
) -> Value:
    """``table[*leading, *places]``, widened. Beyond a border lie `zeros`, or copies of the border."""
    sizes = table.shape[len(leading) : -1]
    indices = (clamped(node, along, size) for along, size in zip(places, sizes, strict=True))
    taken = node.widen(node.emit("gather", table, *leading, *indices))
    for along, size in zip(places, sizes, strict=True) if zeros else ():
        taken = node.emit(
            "where", idioms.unsqueeze(node.builder, is_inside(node, along, size), [-1]), taken, 0
        )
    return taken


class Neighbourhood:
    """The neighbours of points whose coordinates are `places`. Each coordinate adds an axis for its own."""

    def __init__(self, node: Call, places: Sequence[Value], mode: str) -> None:
        self._node, self.axes = node, range(places[0].rank, places[0].rank + len(places))
        self.places: list[Value] = []
        self._weights: list[Value] = []
        for axis, along in zip(self.axes, map(self.extended, places), strict=True):
            self.places.append(neighbours_of(node, along, RADII[mode], axis))
            weights = weights_at(node, node.emit("sub", along, self.places[-1]), mode)
            self._weights.append(idioms.unsqueeze(node.builder, weights, [-1]))

    def extended(self, x: Value) -> Value:
        """Something of each point, as something of its neighbours."""
        return idioms.unsqueeze(self._node.builder, x, self.axes)

    def combined(self, elements: Value, op: str = "sum") -> Value:
        """``[*points, *neighbours, C] -> [*points, C]``: the weighted sum, or the greatest of its terms."""
        node = self._node
        for axis, weights in zip(self.axes[::-1], self._weights[::-1], strict=True):
            terms = node.emit("mul", elements, node.cast(weights, elements.dtype))
            elements = node.emit(op, terms, axes=[axis], keepdims=True)
        return idioms.squeeze(node.builder, elements, self.axes)


def interpolated(
    node: Call,
    table: Value,
    leading: Sequence[Value],
    places: Sequence[Value],
    *,
    zeros: bool,
    op: str = "sum",
) -> Value:
    """As `elements_at`, for places between elements. It is linear along each axis."""
    near = Neighbourhood(node, places, "linear")
    return near.combined(
        elements_at(node, table, [*map(near.extended, leading)], near.places, zeros=zeros), op
    )


def channels_last(node: Call, x: Value) -> Value:
    return idioms.transpose(node.builder, x, [0, *range(2, x.rank), 1])


def channels_first(node: Call, x: Value) -> Value:
    return idioms.transpose(node.builder, x, [0, x.rank - 1, *range(1, x.rank - 1)])


def column(node: Call, x: Value, position: int) -> Value:
    """``x[..., position]``."""
    one = node.emit("slice", x, axis=-1, start=position, step=1, size=1)
    return node.emit("reshape", one, shape=x.shape[:-1])
