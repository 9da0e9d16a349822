"""The one op that gives another result at each call. See `randoms` for what is made of it."""

from ..context import ShapeContext
from ..dtypes import UINT64
from ..registry import infer_symbolic_shape
from ..tensor import TensorType


@infer_symbolic_shape("draw_key", on_host=True)
def draw_key(ctx: ShapeContext, *, seed: int | None) -> TensorType:
    """The next 64 bits of the node's own stream, which starts at `seed`, or without one at random."""
    return TensorType(UINT64, ())
