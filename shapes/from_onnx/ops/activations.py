"""Activation functions. Half precision is computed in float32, and rounded once."""

import functools
from collections.abc import Callable
from typing import Any

from ...dtypes import FLOAT64, FLOATS
from ...graph import Value
from ..call import Call
from ..registry import translates


def _in_float32(formula: Callable[..., Value]) -> Callable[..., Value]:
    @functools.wraps(formula)
    def translate(node: Call, x: Value, **attributes: Any) -> Value:
        wide = node.widen(x) if x.dtype in FLOATS else node.cast(x, FLOAT64)
        return node.narrow(formula(node, wide, **attributes), x.dtype)

    return translate


def _below_zero(node: Call, x: Value, replacement: Value) -> Value:
    return node.emit("where", node.emit("lt", x, 0), replacement, x)


def _ramp(node: Call, x: Value, slope: float, offset: float) -> Value:
    line = node.emit("add", node.emit("mul", x, slope), offset)
    return node.emit("minimum", node.emit("maximum", line, 0), 1)


def _softplus(node: Call, x: Value) -> Value:
    """``log(1 + exp(x))``, in a form that cannot overflow."""
    tail = node.emit("log1p", node.emit("exp", node.emit("neg", node.emit("abs", x))))
    return node.emit("add", node.emit("maximum", x, 0), tail)


translates("Softplus")(_in_float32(_softplus))


@translates("Relu")
def relu(node: Call, x: Value) -> Value:
    return node.emit("maximum", x, 0)


@translates("PRelu")
def prelu(node: Call, x: Value, slope: Value) -> Value:
    """onnxruntime lets `x` broadcast too."""
    return _below_zero(node, x, node.emit("mul", x, slope))


@translates("Gelu")
def gelu(node: Call, x: Value, *, approximate: str = "none") -> Value:
    if approximate not in ("none", "tanh"):
        raise node.ctx.error(f"the approximation must be 'none' or 'tanh', got {approximate!r}")
    return node.emit("gelu", x, approximate=approximate == "tanh")


@translates("LeakyRelu")
@_in_float32
def leaky_relu(node: Call, x: Value, *, alpha: float = 0.01) -> Value:
    return _below_zero(node, x, node.emit("mul", x, alpha))


@translates("ThresholdedRelu")
@_in_float32
def thresholded_relu(node: Call, x: Value, *, alpha: float = 1) -> Value:
    return node.emit("where", node.emit("gt", x, alpha), x, 0)


@translates("Elu")
@_in_float32
def elu(node: Call, x: Value, *, alpha: float = 1) -> Value:
    return _below_zero(node, x, node.emit("mul", node.emit("expm1", x), alpha))


@translates("Selu")
@_in_float32
def selu(
    node: Call, x: Value, *, alpha: float = 1.67326319217681885, gamma: float = 1.05070102214813232
) -> Value:
    return node.emit("mul", elu(node, x, alpha=alpha), gamma)


@translates("Celu")
@_in_float32
def celu(node: Call, x: Value, *, alpha: float = 1) -> Value:
    return _below_zero(node, x, node.emit("mul", node.emit("expm1", node.emit("div", x, alpha)), alpha))


@translates("HardSigmoid")
@_in_float32
def hard_sigmoid(node: Call, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return _ramp(node, x, alpha, beta)


@translates("HardSwish")
@_in_float32
def hard_swish(node: Call, x: Value) -> Value:
    return node.emit("mul", x, _ramp(node, x, 1 / 6, 0.5))


@translates("Swish")
@_in_float32
def swish(node: Call, x: Value, *, alpha: float = 1) -> Value:
    return node.emit("mul", x, node.emit("sigmoid", node.emit("mul", x, alpha)))


@translates("Softsign")
@_in_float32
def softsign(node: Call, x: Value) -> Value:
    return node.emit("div", x, node.emit("add", node.emit("abs", x), 1))


@translates("Mish")
@_in_float32
def mish(node: Call, x: Value) -> Value:
    return node.emit("mul", x, node.emit("tanh", _softplus(node, x)))


@translates("Shrink")
@_in_float32
def shrink(node: Call, x: Value, *, bias: float = 0, lambd: float = 0.5) -> Value:
    upper = node.emit("where", node.emit("gt", x, lambd), node.emit("sub", x, bias), 0)
    return node.emit("where", node.emit("lt", x, -lambd), node.emit("add", x, bias), upper)


@translates("SwiGLU", "GeGLU")
def gated(node: Call, gate: Value, x: Value, **attributes: Any) -> Value:
    node.require_shape(x, "the gated input", gate.shape)
    activation: Callable[..., Value] = swish if node.op == "SwiGLU" else gelu
    return node.narrow(
        node.emit("mul", activation(node, node.widen(gate), **attributes), node.widen(x)), x.dtype
    )
