"""Activation functions. Half precision is computed in float32, and rounded once."""

from typing import Any

from ... import dims, idioms, layers
from ...from_numpy import Tensor
from ...from_onnx.ops import activations
from ...graph import Value
from ..call import Call
from ..registry import translates

_AS_IN_ONNX = {
    "relu": "Relu",
    "hardswish": "HardSwish",
    "swish": "Swish",
    "silu": "Swish",
    "softsign": "Softsign",
}


@translates(*_AS_IN_ONNX)
def as_in_onnx(node: Call, x: Value) -> Value:
    return node.onnx(_AS_IN_ONNX[node.op], x)[0]


@translates("gelu")
def gelu(node: Call, x: Value, *, approximate: bool = False) -> Value:
    return node.emit("gelu", x, approximate=approximate)


@translates("relu6")
def relu6(node: Call, x: Value) -> Value:
    return hardtanh(node, x, t_min=0, t_max=6)


@translates("hardtanh")
def hardtanh(node: Call, x: Value, *, t_min: float = 0, t_max: float = 24) -> Value:
    return node.onnx("Clip", x, t_min, t_max)[0]


@translates("leaky_relu")
def leaky_relu(node: Call, x: Value, *, negative_slope: float = 0.02) -> Value:
    return activations.leaky_relu(node, x, alpha=negative_slope)


@translates("elu", "celu")
def elu(node: Call, x: Value, *, alpha: float = 1) -> Value:
    return node.onnx(node.op.capitalize(), x, alpha=alpha)[0]


@translates("selu")
def selu(node: Call, x: Value, *, scale: float, alpha: float) -> Value:
    return activations.selu(node, x, alpha=alpha, gamma=scale)


@translates("hardsigmoid")
def hardsigmoid(node: Call, x: Value, *, slope: float = 0.2, offset: float = 0.5) -> Value:
    return activations.hard_sigmoid(node, x, alpha=slope, beta=offset)


@translates("hardshrink", "softshrink")
def shrink(node: Call, x: Value, *, threshold: float = 0.5) -> Value:
    return activations.shrink(node, x, lambd=threshold, bias=threshold if node.op == "softshrink" else 0)


@translates("thresholded_relu")
def thresholded_relu(node: Call, x: Value, *, threshold: float = 1, value: float = 0) -> Value:
    return node.emit("where", node.emit("gt", x, threshold), x, value)


@translates("softplus")
def softplus(node: Call, x: Value, *, beta: float = 1, threshold: float = 20) -> Value:
    wide = node.widen(x)
    scaled = node.emit("mul", wide, beta)
    smooth = node.emit("div", node.onnx("Softplus", scaled)[0], beta)
    return node.narrow(node.emit("where", node.emit("gt", scaled, threshold), wide, smooth), x.dtype)


@translates("mish")
def mish(node: Call, x: Value) -> Value:
    return activations.mish(node, x)


@translates("logsigmoid")
def logsigmoid(node: Call, x: Value) -> Value:
    return node.emit("neg", node.onnx("Softplus", node.emit("neg", x))[0])


@translates("tanh_shrink")
def tanh_shrink(node: Call, x: Tensor) -> Tensor:
    return layers.tanhshrink(x)


@translates("stanh")
def stanh(node: Call, x: Value, *, scale_a: float, scale_b: float) -> Value:
    return node.narrow(((node.tensor(node.widen(x)) * scale_a).apply("tanh") * scale_b).value, x.dtype)


@translates("prelu")
def prelu(node: Call, x: Value, slope: Value, *, data_format: str = "NCHW", mode: str = "all") -> Value:
    shape: list[Any] = []
    if node.choice(mode, "the mode", "all", "channel", "element") == "element":
        shape = list(x.shape[1:])
    elif mode == "channel":
        shape = [x.shape[1], *[1] * (x.rank - 2)] if data_format.startswith("NC") else [x.shape[-1]]
    return activations.prelu(node, x, node.emit("reshape", slope, shape=shape))


@translates("swiglu")
def swiglu(node: Call, x: Value, y: Value | None = None) -> Value:
    """Without `y`, the two halves of the last axis."""
    if y is None:
        x, y = node.onnx("Split", x, axis=-1, outputs=2)
    return node.onnx("SwiGLU", x, y)[0]


@translates("maxout")
def maxout(node: Call, x: Value, *, groups: int, axis: int = 1) -> Value:
    axis = node.axis(axis, x)
    split = node.divided(x.shape[axis], groups, "the channels"), dims.as_dim(groups)
    grouped = idioms.reshape(node.builder, x, [*x.shape[:axis], *split, *x.shape[axis + 1 :]])
    return node.emit("max", grouped, axes=[axis + 1])
