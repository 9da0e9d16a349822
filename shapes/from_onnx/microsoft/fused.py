"""Activations and products with their neighbours fused in."""

from typing import Any

from ... import dims, idioms
from ...dtypes import BOOL
from ...graph import Value
from ..call import Call
from .contrib import Optional, contrib, standard

_EXPERT_ATTRIBUTES = """
    accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits
    fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits normalize_routing_weights quant_type
    swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer weights_prepacked
"""
_ACTIVATIONS = (
    "Elu",
    "HardSigmoid",
    "LeakyRelu",
    "Relu",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
)


def with_bias(node: Call, x: Value, bias: Optional) -> Value:
    """``x + bias`` along the last axis, in float32 or wider."""
    if bias is None:
        return node.widen(x)
    node.require_shape(bias, "the bias", [x.shape[node.axis(-1, x)]])
    return node.emit("add", node.widen(x), node.widen(bias))


@contrib("Gelu", "BiasGelu", "FastGelu")
def gelu(node: Call, x: Value, bias: Optional = None) -> Value:
    return node.narrow(
        node.emit("gelu", with_bias(node, x, bias), approximate=node.op == "FastGelu"), x.dtype
    )


@contrib("GatedAdd")
def gated_add(node: Call, x: Value, addend: Value, gate: Value, projection: Optional = None) -> Value:
    """``x + addend * gate``, with a gate for each row. `projection` makes that from a wider `gate`."""
    width = 1 if projection is None else node.require_rank(projection, "the gate's weights", 2)[0]
    node.require_shape(addend, "the addend", x.shape)
    node.require_shape(gate, "the gate", [*x.shape[:-1], width])
    return node.like(x)


@contrib("MemcpyFromHost", "MemcpyToHost", domain="")
def copy(node: Call, x: Value) -> Value:
    """A graph that was optimised for a GPU has these around the nodes that stay on the CPU."""
    return x


@contrib("BiasSoftmax", ignoring="axis is_inner_broadcast")
def bias_softmax(node: Call, x: Value, bias: Value) -> Value:
    return node.like(x)


@contrib("BiasDropout", ignoring="seed")
def bias_dropout(
    node: Call,
    x: Value,
    bias: Value,
    residual: Optional = None,
    ratio: Optional = None,
    training: Optional = None,
) -> list[Value]:
    node.require_shape(residual, "the residual", x.shape)
    return [node.like(x), node.opaque(BOOL, x.shape)]


@contrib("GemmFastGelu")
def gemm_fast_gelu(node: Call, x: Value, weights: Value, bias: Optional = None) -> Value:
    total = with_bias(node, idioms.matmul(node.builder, x, weights), bias)
    return node.narrow(node.emit("gelu", total, approximate=True), x.dtype)


@contrib("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    node: Call,
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Value:
    """With `trans_batch`, an operand's first axis holds the rows, and the batch comes after it."""
    if (trans_batch_a or trans_batch_b) and not a.rank == b.rank >= 3:
        raise node.ctx.error(
            f"moving the batch takes two operands of one rank, 3 or more: {a.type}, {b.type}"
        )

    def oriented(x: Value, transposed: int, rows_first: int) -> Value:
        if x.rank < 2:
            return x
        *batch, rows, columns = (*range(1, x.rank - 1), 0, x.rank - 1) if rows_first else range(x.rank)
        matrix = (columns, rows) if transposed else (rows, columns)
        return idioms.transpose(node.builder, x, (*batch, *matrix))

    left, right = oriented(a, trans_a, trans_batch_a), oriented(b, trans_b, trans_batch_b)
    product = idioms.matmul(node.builder, left, right)
    return product if alpha == 1 else node.narrow(node.emit("mul", node.widen(product), alpha), a.dtype)


@contrib(
    "FusedMatMulActivation",
    ignoring="alpha activation activation_alpha activation_beta activation_gamma activation_axis",
)
def fused_matmul_activation(
    node: Call,
    a: Value,
    b: Value,
    *,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Value:
    product = fused_matmul(
        node, a, b, trans_a=trans_a, trans_b=trans_b, trans_batch_a=trans_batch_a, trans_batch_b=trans_batch_b
    )
    return node.like(product)


@contrib("FusedGemm")
def fused_gemm(
    node: Call, a: Value, b: Value, c: Optional = None, *, activation: str, **attributes: Any
) -> Value:
    """The attributes of the activation have its own names, behind a prefix."""
    prefix = "activation_"
    own = {
        name.removeprefix(prefix): attributes.pop(name) for name in [*attributes] if name.startswith(prefix)
    }
    product = standard(node, "Gemm", a, b, c, **attributes)
    return standard(node, activation, product, **own) if activation in _ACTIVATIONS else node.like(product)


@contrib("MoE", "QMoE", ignoring=_EXPERT_ATTRIBUTES)
def mixture_of_experts(
    node: Call, x: Value, routing: Value, weights: Value, *others: Optional, k: int = 1
) -> Value:
    """`routing` has a row for each token, and a column for each expert."""
    tokens = dims.mul(*node.require_rank(x, "the input", 2, 3)[:-1])
    experts = node.require_rank(weights, "the experts' weights", 3)[0]
    node.require_shape(routing, "the router's scores", [tokens, experts])
    node.ctx.require(dims.le(k, experts), f"there must be {k} experts to choose")
    return node.like(x)
