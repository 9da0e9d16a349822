"""Softmax, and the norms over the last axes."""

from ... import dims
from ...graph import Value
from ..call import Call
from ..registry import translates
from .reductions import axes_of


@translates("softmax", "log_softmax")
def softmax(node: Call, x: Value, *, axis: int = -1) -> Value:
    return node.emit(node.op, x, axes=axes_of(node, x, [axis]))


@translates("fused_softmax_mask")
def softmax_with_mask(node: Call, x: Value, mask: Value) -> Value:
    batch, _, queries, keys = node.require_rank(x, "the scores", 4)
    node.require_shape(mask, "the mask", [batch, None, queries, keys])
    scores = node.onto("add", node.widen(x), node.widen(mask))
    return node.narrow(node.emit("softmax", scores, axes=[-1]), x.dtype)


@translates("layer_norm")
def layer_norm(
    node: Call,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Value:
    return _normalised(node, "layer_norm", x, scale, bias, epsilon, begin_norm_axis)


@translates("rms_norm")
def rms_norm(
    node: Call,
    x: Value,
    *operands: Value | None,
    epsilon: float = 1e-5,
    normalized_shape: list[int] | None = None,
    begin_norm_axis: int = -1,
    quant_scale: float = -1,
) -> tuple[Value, ...]:
    """Until Paddle 3.3, the fused op had this name."""
    if len(operands) == 4:
        return fused_norm(
            node, x, *operands, epsilon=epsilon, begin_norm_axis=begin_norm_axis, quant_scale=quant_scale
        )
    (scale,) = operands
    return (_normalised(node, "rms_norm", x, scale, None, epsilon, -len(normalized_shape or [1])),)


@translates("fused_rms_norm_ext")
def rms_norm_of_rows(node: Call, x: Value, scale: Value, *, epsilon: float) -> Value:
    return node.cast(_normalised(node, "rms_norm", x, scale, None, epsilon, -1), scale.dtype)


@translates("fused_rms_norm_quant", "fused_bias_residual_layernorm")
def fused_norm(
    node: Call,
    x: Value,
    bias: Value | None,
    residual: Value | None,
    scale: Value | None,
    shift: Value | None,
    *,
    epsilon: float,
    begin_norm_axis: int,
    residual_alpha: float = 1,
    quant_scale: float = -1,
) -> tuple[Value, ...]:
    """The norm of ``x + bias + residual``, and that sum. Without a residual, Paddle leaves out the bias."""
    if quant_scale > 0 or scale is None:
        raise node.ctx.unsupported("only the form with a scale and without quantisation is supported")
    op = "rms_norm" if "rms" in node.op else "layer_norm"
    if residual is None:
        return (_normalised(node, op, x, scale, shift, epsilon, begin_norm_axis),)
    node.require_shape(residual, "the residual", x.shape)
    total = node.emit("add", node.widen(x), node.emit("mul", node.widen(residual), residual_alpha))
    if bias is not None:
        total = node.onto("add", total, node.widen(bias))
    result = _normalised(node, op, total, scale, shift, epsilon, begin_norm_axis)
    return node.narrow(result, x.dtype), node.narrow(total, x.dtype)


def _normalised(
    node: Call, op: str, x: Value, scale: Value | None, bias: Value | None, epsilon: float, first_axis: int
) -> Value:
    """The scale and the bias may be flat, and may have a wider type."""
    first = node.axis(first_axis, x)
    result = node.emit(op, node.widen(x), axes=range(first, x.rank), epsilon=epsilon)
    for step, parameter in ("mul", scale), ("add", bias):
        if parameter is not None:
            size = dims.mul(*x.shape[first:])
            node.ctx.require_equal(parameter.type.size, size, what="the sizes of a parameter and of a row")
            shaped = node.emit("reshape", node.cast(parameter, result.dtype), shape=x.shape[first:])
            result = node.emit(step, result, shaped)
    return node.narrow(result, x.dtype)
