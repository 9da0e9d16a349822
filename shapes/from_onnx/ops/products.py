"""Matrix products."""

import math

from ... import idioms
from ...dtypes import FLOAT64, FLOATS
from ...graph import Value
from ..call import Call
from ..registry import translates
from .nibbles import packed_product


@translates("MatMul")
def matmul(node: Call, a: Value, b: Value) -> Value:
    return packed_product(node, a, b) or idioms.matmul(node.builder, a, b)


@translates("Gemm")
def gemm(
    node: Call,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Value:
    """``alpha * a @ b + beta * c``. As in BLAS, `c` is not read if `beta` is 0."""
    if b.rank != 2 or (a.rank != 2 and node.opset < 29):
        raise node.ctx.error(f"the operands must be matrices, got {a.type} and {b.type}")
    fractional = a.dtype not in FLOATS and (alpha != 1 or beta not in (0, 1))

    def oriented(x: Value, transposed: int) -> Value:
        if not transposed or x.rank < 2:
            return x
        return node.emit("transpose", x, permutation=(*range(x.rank - 2), -1, -2))

    def scaled(x: Value, factor: float) -> Value:
        wide = node.cast(x, FLOAT64) if fractional else node.widen(x)
        return wide if factor == 1 else node.emit("mul", wide, factor)

    total = scaled(matmul(node, oriented(a, trans_a), oriented(b, trans_b)), alpha)
    if c is not None:
        with_addend = node.onto("add", total, scaled(c, beta))  # Its shape must fit even if it is not read.
        total = with_addend if beta != 0 else total
    return node.narrow(total, a.dtype)


@translates("GroupedMatMul")
def grouped_matmul(
    node: Call, x: Value, weights: Value, groups: Value, bias: Value | None = None, *, trans_b: int = 0
) -> Value:
    """``[M, K], [G, K, N], [M, S] -> [M, S, N]``, a shape rule only: a gather would copy the matrices."""
    rows, inner = node.require_rank(x, "the input", 2)
    node.require_shape(weights, "the weights", [None, None, inner] if trans_b else [None, inner, None])
    columns = weights.shape[1 if trans_b else 2]
    node.require_shape(groups, "the group indices", [rows, None])
    node.require_shape(bias, "the bias", [weights.shape[0], columns])
    return node.opaque(x.dtype, [rows, groups.shape[1], columns])


@translates("Det")
def determinant(node: Call, x: Value) -> Value:
    *batch, rows, columns = node.require_rank(x, "the input", 2, math.inf)
    node.ctx.require_equal(rows, columns, what="the numbers of rows and of columns")
    return node.opaque(x.dtype, batch)
