"""The sum that undoes a broadcast. Which axes it adds up may be known only when the program runs."""

from ..context import ShapeContext
from ..dtypes import SUMMABLE, Array
from ..registry import evaluation, infer_symbolic_shape, op_named
from ..tensor import Shape, TensorType, shape_text


@infer_symbolic_shape("reduce_as")
def reduce_as(ctx: ShapeContext, x: TensorType, *, shape: Shape) -> TensorType:
    """``[B, S, D] -> [N, D]`` adds up over `B`, and over `S` in those calls where `N` is 1."""
    ctx.common_dtype(x, among=SUMMABLE)
    if len(shape) > x.rank:
        raise ctx.error(f"{shape_text(shape)} has more axes than {x}")
    for axis, dim in enumerate(shape, start=x.rank - len(shape)):
        ctx.require_broadcast(dim, x.shape[axis], axis)
    return x.with_shape(shape)


@evaluation("reduce_as")
def _reduce_as(x: Array, *, shape: tuple[int, ...]) -> Array:
    leading = x.ndim - len(shape)
    axes = tuple(k for k, size in enumerate(x.shape) if k < leading or size != shape[k - leading])
    return (op_named("sum").evaluate(x, axes=axes) if axes else x).reshape(shape)
