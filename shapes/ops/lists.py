"""Lists of tensors whose length only running tells. A list's one dim is its length.

The host holds a list as a tuple of arrays that stay where they are, so these ops have no NumPy evaluation.
The front end keeps track of what the items are, and says which type it takes out.
"""

from .. import dims
from ..context import ShapeContext
from ..dims import Dim
from ..dtypes import LIST, DType
from ..registry import infer_symbolic_shape
from ..tensor import Shape, TensorType


@infer_symbolic_shape("list", on_host=True)
def list_(ctx: ShapeContext, *items: TensorType) -> TensorType:
    return TensorType(LIST, (dims.as_dim(len(items)),))


@infer_symbolic_shape("list_insert", on_host=True)
def insert(ctx: ShapeContext, items: TensorType, x: TensorType, *, position: Dim) -> TensorType:
    return items.with_dim(0, dims.add(items.shape[0], 1))


@infer_symbolic_shape("list_erase", on_host=True)
def erase(ctx: ShapeContext, items: TensorType, *, position: Dim) -> TensorType:
    return items.with_dim(0, dims.sub(items.shape[0], 1))


@infer_symbolic_shape("list_at", on_host=True)
def at(ctx: ShapeContext, items: TensorType, *, position: Dim, dtype: DType, shape: Shape) -> TensorType:
    return TensorType(dtype, shape)


@infer_symbolic_shape("list_join", on_host=True)
def join(
    ctx: ShapeContext, items: TensorType, *, along: int, stack: bool, dtype: DType, shape: Shape
) -> TensorType:
    """The items concatenated along an axis of the result, which with `stack` they lack."""
    return TensorType(dtype, shape)
