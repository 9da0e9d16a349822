"""Ops that are a shape rule and a few lines of NumPy, defined as `dimfuse.custom_op` defines a user's."""

from collections.abc import Callable
from typing import Any

from ...custom import Definition, RuleContext
from ...custom.definition import Function
from ...dtypes import FLOATS
from ...layers.precision import narrow, widen
from ...tensor import TensorType
from ..custom import translation
from ..registry import translates


def _decomposes(op: str, rule: Function) -> Callable[[Function], Function]:
    def register(formula: Function) -> Function:
        translates(op, since=1, domain="com.microsoft")(translation(Definition(op, rule, formula)))
        return formula

    return register


def _with_bias(ctx: RuleContext, x: TensorType, bias: TensorType) -> TensorType:
    ctx.common_dtype(x, bias, among=FLOATS)
    (size,) = ctx.require_rank(bias, 1, what="the bias")
    ctx.require_equal(x.shape[ctx.normalize_axis(-1, x.rank)], size, what="the last axis and the bias's size")
    return x


def _activation(ctx: RuleContext, x: TensorType, *, alpha: float = 1.702) -> TensorType:
    return x.with_dtype(ctx.common_dtype(x, among=FLOATS))


@_decomposes("QuickGelu", _activation)
def quick_gelu(x: Any, *, alpha: float) -> Any:
    wide = widen(x)
    return narrow(wide * (wide * alpha).apply("sigmoid"), x.dtype)


def _halved(ctx: RuleContext, x: TensorType, bias: TensorType) -> TensorType:
    return x.with_dim(-1, ctx.require_multiple(_with_bias(ctx, x, bias).shape[-1], 2, what="the last axis"))


@_decomposes("BiasSplitGelu", _halved)
def bias_split_gelu(x: Any, bias: Any) -> Any:
    """``left * gelu(right)``, for the halves of the last axis of ``x + bias``."""
    total, half = widen(x) + widen(bias), x.shape[-1] // 2
    return narrow(total[..., :half] * total[..., half:].apply("gelu"), x.dtype)


def _with_skip(ctx: RuleContext, x: TensorType, bias: TensorType, skip: TensorType) -> TensorType:
    ctx.common_dtype(x, skip)
    for axis, size in enumerate(ctx.require_rank(skip, x.rank, what="the skip input")):
        ctx.require_equal(x.shape[axis], size, what=f"axis {axis} of the input and of the skip input")
    return _with_bias(ctx, x, bias)


@_decomposes("BiasAdd", _with_skip)
def bias_add(x: Any, bias: Any, skip: Any) -> Any:
    return narrow(widen(x) + widen(bias) + widen(skip), x.dtype)
