"""The stand-in for a foreign op that has a shape rule and no core form."""

from typing import Any

from .. import dims
from ..context import ShapeContext
from ..dtypes import DType
from ..registry import infer_symbolic_shape
from ..tensor import Shape, TensorType


@infer_symbolic_shape("opaque")
def opaque(ctx: ShapeContext, *operands: TensorType, dtype: DType, shape: Shape, **use: Any) -> TensorType:
    """A tensor whose type the front end worked out. No device can compute it.

    That of a custom op has the attributes of its `Use` too, by which a rewrite can find it.
    """
    for dim in shape:
        ctx.require(dims.ge(dim, 0), f"the size {dims.to_text(dim)} must not be negative")
    return TensorType(dtype, shape)
