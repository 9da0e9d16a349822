"""Matrix products."""

from ... import idioms
from ...dtypes import FLOATS
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("MatMul")
def matmul(node: Call, a: Value, b: Value) -> Value:
    return idioms.matmul(node.builder, a, b)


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
    if a.dtype not in FLOATS and (alpha != 1 or beta not in (0, 1)):
        raise node.ctx.unsupported("scaling a product of integers is not supported")

    def oriented(x: Value, transposed: int) -> Value:
        if not transposed or x.rank < 2:
            return x
        return node.emit("transpose", x, permutation=(*range(x.rank - 2), -1, -2))

    def scaled(x: Value, factor: float) -> Value:
        return node.widen(x) if factor == 1 else node.emit("mul", node.widen(x), factor)

    total = scaled(matmul(node, oriented(a, trans_a), oriented(b, trans_b)), alpha)
    if c is not None and beta != 0:
        total = node.onto("add", total, scaled(c, beta))
    return node.narrow(total, a.dtype)
