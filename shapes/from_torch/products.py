"""ATen's matrix products. What scales and shifts them is elementwise, and fuses with their readers."""

from typing import Any

import torch

from .. import idioms
from ..dtypes import FLOAT32
from ..from_numpy import Tensor
from .call import Call, is_literal, translates
from .elementwise import add, mul


@translates("mm bmm mv")
def product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == FLOAT32 and torch.backends.cuda.matmul.fp32_precision == "tf32":
        raise call.builder.context.unsupported("TF32 was asked for, and our products are exact float32")
    return Tensor(call.builder, idioms.matmul(call.builder, a.value, b.value))


@translates("addmm baddbmm addmv")
def product_and_sum(call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
    result = product(call, a, b)
    result = result if is_literal(alpha, 1) else mul(call, result, alpha)
    # With a beta of 0 torch does not read the bias, so that its NaNs do not spread.
    return result if is_literal(beta, 0) else add(call, result, bias, beta)


@translates("dot vdot")
def dot(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return (call.wide(a) * call.wide(b)).sum()
