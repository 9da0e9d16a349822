"""The pass that holds the constant weights of matrix products in 4 bits."""

from collections.abc import Callable
from typing import Any

from dimfuse.lowering.rewriting import Rewrite
from dimfuse.quantize._int4_matrix import Int4Matrix, checked_group
from dimfuse.quantize._products import product_pass
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.ops.int4 import BLOCK, TILE


def int4(
    group_size: int = 128, *, symmetric: bool = False, when: Callable[[Any, Any], Any] | None = None
) -> Rewrite:
    """A pass for `compile`, `jit` or torch.compile, which holds each constant `w` of ``x @ w`` in 4 bits.

    ``when(x, w)`` chooses among the products, as for `rewrite`. A matrix that is smaller than 32 x 32, or has
    an infinity or a NaN, stays as it is.
    """
    group_size = checked_group(group_size)

    def quantized(x: Any, w: Any) -> Any:
        return x @ Int4Matrix.quantize(w, group_size, symmetric=symmetric)

    return product_pass("int4", quantized, _can_quantize, when)


def _can_quantize(w: Array) -> bool:
    return w.ndim == 2 and w.shape[0] >= BLOCK and w.shape[1] >= TILE
