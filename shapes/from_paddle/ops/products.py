"""Matrix products."""

from typing import Any

import numpy as np

from ... import dims, idioms
from ...from_numpy import Tensor
from ...graph import Value
from ...scoring import flipped
from ..call import Call
from ..registry import translates


@translates("matmul", "mv", "legacy_matmul")
def matmul(
    node: Call, x: Value, y: Value, *, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1
) -> Value:
    a, b = (
        flipped(node.builder, z) if flip and z.rank > 1 else z
        for z, flip in ((x, transpose_x), (y, transpose_y))
    )
    product = idioms.matmul(node.builder, a, b)
    return product if alpha == 1 else node.emit("mul", product, alpha)


@translates("bmm")
def bmm(node: Call, x: Value, y: Value) -> Value:
    node.require_shape(y, "the right operand", [node.require_rank(x, "the left operand", 3)[0], None, None])
    return matmul(node, x, y)


@translates("matmul_with_flatten")
def matmul_with_flatten(
    node: Call, x: Value, y: Value, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Value:
    a, b = (node.onnx("Flatten", z, axis=cut)[0] for z, cut in ((x, x_num_col_dims), (y, y_num_col_dims)))
    return node.emit(
        "reshape", matmul(node, a, b), shape=[*x.shape[:x_num_col_dims], *y.shape[y_num_col_dims:]]
    )


@translates("linear_v2")
def linear(node: Call, x: Value, weight: Value, bias: Value, *, transpose_weight: bool = False) -> Value:
    return node.onto("add", matmul(node, x, weight, transpose_y=transpose_weight), bias)


@translates("addmm", "baddbmm")
def addmm(node: Call, addend: Value, x: Value, y: Value, *, beta: float = 1, alpha: float = 1) -> Value:
    if node.op == "baddbmm":
        node.require_shape(
            y, "the right operand", [node.require_rank(x, "the left operand", 3)[0], None, None]
        )
    product = matmul(node, x, y, alpha=alpha)
    return node.onto("add", product, addend if beta == 1 else node.emit("mul", addend, beta))


@translates("bilinear")
def bilinear(node: Call, x: Value, y: Value, weight: Value, bias: Value | None) -> Value:
    _, left, right = node.require_rank(weight, "the weight", 3)
    node.require_shape(x, "the left operand", [None, left])
    node.require_shape(y, "the right operand", [x.shape[0], right])
    product = einsum(node, [x, weight, y], equation="bi,oij,bj->bo")
    return product if bias is None else node.onto("add", product, bias)


@translates("dot")
def dot(node: Call, x: Value, y: Value) -> Value:
    node.require_shape(y, "the right operand", node.require_rank(x, "the left operand", 1, 2))
    return node.narrow(node.emit("sum", node.emit("mul", node.widen(x), node.widen(y)), axes=[-1]), x.dtype)


@translates("einsum")
def einsum(node: Call, operands: list[Value], *, equation: str) -> Value:
    return node.onnx("Einsum", operands[0], *operands[1:], equation=equation)[0]


@translates("kron")
def kron(node: Call, x: Value, y: Value) -> Value:
    rank = max(x.rank, y.rank)
    outer, inner = ((dims.ONE,) * (rank - z.rank) + z.shape for z in (x, y))
    a = node.emit("reshape", x, shape=[size for dim in outer for size in (dim, 1)])
    b = node.emit("reshape", y, shape=[size for dim in inner for size in (1, dim)])
    return node.emit("reshape", node.emit("mul", a, b), shape=list(map(dims.mul, outer, inner)))


@translates("cross")
def cross(node: Call, x: Tensor, y: Tensor, *, axis: int = 9) -> Any:
    """The axis 9 stands for the first of size 3."""
    node.require_shape(y.value, "the right operand", x.value.shape)
    axis = x.value.shape.index(3) if axis == 9 else node.axis(axis, x.value)
    node.ctx.require_equal(x.value.shape[axis], 3, what=f"axis {axis} and 3")
    return np.roll(x, -1, axis) * np.roll(y, 1, axis) - np.roll(x, 1, axis) * np.roll(y, -1, axis)
