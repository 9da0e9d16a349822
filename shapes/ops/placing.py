"""Ops that say where a tensor lies on a mesh. As values, they are their first operand."""

from ..context import ShapeContext
from ..dtypes import Array
from ..placements import Sharding
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType

PLACING = frozenset({"reshard", "reshard_like"})


@infer_symbolic_shape("reshard")
def reshard(ctx: ShapeContext, x: TensorType, *, sharding: Sharding | None) -> TensorType:
    """Without a sharding, every rank has the whole, as an ordinary array."""
    return x


@infer_symbolic_shape("reshard_like")
def reshard_like(ctx: ShapeContext, x: TensorType, other: TensorType, *, if_free: bool = False) -> TensorType:
    """`x` as the gradient of `other` should lie: where `other` does, but with nothing partial.

    With `if_free`, it stays as it is unless every rank has all of it.
    """
    return x


@evaluation(*PLACING)
def _first(x: Array, *other: Array, **attributes: object) -> Array:
    return x
