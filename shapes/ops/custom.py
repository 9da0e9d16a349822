"""What a custom op becomes, unless its decomposition takes its place. The attributes are those of a `Use`.

`custom` has a kernel and a meaning in NumPy, and `custom_kernel` only a kernel. `custom_on_host` has only an
evaluation. `custom_gradient` takes an op's operands and then the results of its decomposition, and hands one
of those on: it marks the place for the op's own gradient.
"""

from typing import Any

from ..context import ShapeContext
from ..dtypes import Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType


@infer_symbolic_shape("custom", "custom_kernel", "custom_gradient")
@infer_symbolic_shape("custom_on_host", on_host=True)
def custom(ctx: ShapeContext, *operands: TensorType, types: Any, **use: Any) -> TensorType:
    """The op's own rule has run already."""
    return TensorType(*types[use.get("result", 0)])


@evaluation("custom_on_host")
def _every_result(*operands: Array, **use: Any) -> tuple[Array, ...]:
    from ..custom import Use, evaluation  # That builds on the core ops.

    return evaluation.evaluate(Use.of(use), operands)


@evaluation("custom")
def _one_result(*operands: Array, result: int, **use: Any) -> Array:
    return _every_result(*operands, **use)[result]


@evaluation("custom_gradient")
def _handed_on(*operands: Array, types: Any, result: int, **use: Any) -> Array:
    return operands[result - len(types)]
