"""Each move as local ops around one collective. Padding and unpacking fuse with their neighbours."""

from collections.abc import Sequence

from ...shapes import dims, idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dims import Dim
from ...shapes.dtypes import INT64
from ...shapes.graph import Node, Value
from ...shapes.liveness import COLLECTIVE
from ...shapes.placements import Shard
from ...shapes.tensor import TensorType
from .extents import Extents
from .routes import Kind, Move
from .spreads import Spread
from .transfers import Transfer


class Mover:
    """Writes one move of the tensor `whole`."""

    def __init__(self, builder: GraphBuilder, extents: Extents, whole: Value, move: Move, why: str) -> None:
        self._builder, self._extents, self._whole, self._move, self._why = builder, extents, whole, move, why
        self._parts = move.parts

    def across(self, x: Value | None, *, receives: bool) -> Value:
        """Sends and receives. A rank may have nothing before, or nothing after."""
        shape = self._extents.shape(self._whole, self._move.target) if receives else (dims.ZERO,)
        return self._collective([x] if x else [], shape)

    def within(self, x: Value) -> Value:
        move, add = self._move, self._builder.add
        if self._parts == 1:
            return x
        if move.kind is Kind.MASK:
            return self._masked(x)
        shape = self._extents.shape(self._whole, move.target)
        if move.kind is Kind.ALL_REDUCE:
            return self._averaged(self._collective([x], shape))
        old, new = (_axis(spread, move.along[0]) for spread in (move.source, move.target))
        if move.kind is Kind.SLICE:
            assert new is not None
            return add(
                "slice",
                x,
                axis=new,
                start=self._offset(move.target, move.source, new),
                step=1,
                size=shape[new],
            )
        if move.kind is Kind.PAD:
            assert old is not None
            return self._padded(x, old, self._offset(move.source, move.target, old), shape[old])
        piece = list(shape)
        for axis, spread in (old, move.source), (new, move.target):
            if axis is not None:
                measure = self._extents.along
                piece[axis] = measure("chunk" if axis in move.uneven else "length", self._whole, spread, axis)
        if old in move.uneven:
            x = self._padded(x, old, dims.ZERO, piece[old])
        if new is not None:
            x = self._in_pieces(x, new, piece)
        if old is None:
            y = self._averaged(self._collective([x], piece))
        else:
            joined = [*piece[:old], dims.mul(self._parts, piece[old]), *piece[old + 1 :]]
            joined[old] = joined[old] if old in move.uneven else shape[old]
            y = self._collective([x], [dims.as_dim(self._parts), *piece] if old else joined)
            if old:
                order = [*range(1, old + 1), 0, *range(old + 1, y.rank)]
                y = add("reshape", add("transpose", y, permutation=order), shape=joined)
        for axis in sorted(move.uneven):
            y = add("slice", y, axis=axis, start=0, step=1, size=shape[axis])
        return y

    def _in_pieces(self, x: Value, axis: int, piece: Sequence[Dim]) -> Value:
        """Laid out so that the piece of each rank is one run."""
        if axis in self._move.uneven:
            x = self._padded(x, axis, dims.ZERO, dims.mul(self._parts, piece[axis]))
        if not axis:
            return x
        x = self._builder.add(
            "reshape", x, shape=[*x.shape[:axis], self._parts, piece[axis], *x.shape[axis + 1 :]]
        )
        return self._builder.add("transpose", x, permutation=[axis, *range(axis), *range(axis + 1, x.rank)])

    def _offset(self, inner: Spread, outer: Spread, axis: int) -> Dim:
        """Of a part within the larger part that holds it."""
        return dims.sub(*(self._extents.along("start", self._whole, x, axis) for x in (inner, outer)))

    def _padded(self, x: Value, axis: int, before: Dim, size: Dim) -> Value:
        def zeros(width: Dim) -> list[Value]:
            return (
                []
                if width == 0
                else [idioms.full(self._builder, x.type.with_dim(axis, width).shape, 0, x.dtype)]
            )

        after = dims.sub(size, dims.add(before, x.shape[axis]))
        return self._builder.add("concat", *zeros(before), x, *zeros(after), axis=axis)

    def _masked(self, x: Value) -> Value:
        builder, target = self._builder, self._move.target
        if target.sharding.reduction not in ("sum", "prod"):  # The others give back what all ranks hold.
            return x
        place = dims.add(*(self._extents.coordinate(target.mesh, k) for k in self._move.along))
        is_first = builder.add("eq", idioms.scalar(builder, place, INT64), idioms.scalar(builder, 0, INT64))
        return builder.add(
            "where", is_first, x, builder.constant(target.sharding.reduction == "prod", x.dtype)
        )

    def _averaged(self, total: Value) -> Value:
        if self._move.source.sharding.reduction != "avg":
            return total
        return self._builder.add("div", total, self._builder.constant(self._parts, total.dtype))

    def _collective(self, operands: Sequence[Value], shape: Sequence[Dim]) -> Value:
        result = Value(TensorType(self._whole.dtype, tuple(map(self._builder.context.simplify, shape))))
        # Sends and receives go through buffers of their own.
        staged = [Value(x.type) for x in (*operands, result) if self._move.kind is Kind.SEND_RECEIVE]
        attributes = {"transfer": Transfer(self._move, self._whole, self._why), "staged": tuple(staged)}
        source = self._builder.context.source
        self._builder.append(Node(COLLECTIVE, tuple(operands), attributes, (result,), source, on_host=True))
        return result


def _axis(spread: Spread, mesh_dim: int) -> int | None:
    placement = spread.placements[mesh_dim]
    return placement.dim if isinstance(placement, Shard) else None
