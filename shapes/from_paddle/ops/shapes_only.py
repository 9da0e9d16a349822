"""Ops that no device runs. Their results have exact types, so that `infer` can go on."""

import numpy as np

from ... import dims
from ...dtypes import DType
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates(
    "erfinv", "lgamma", "gammaln", "digamma", "polygamma", "i0", "i0e", "i1", "i1e", "poisson", "renorm",
    "gumbel_softmax", "fill_diagonal", "gather_tree", "fft_c2c",
)  # fmt: skip
def like_the_input(node: Call, x: Value, *others: Value) -> Value:
    return node.like(x)


@translates("copysign", "nextafter", "gammaincc")
def like_a_sum(node: Call, x: Value, y: Value) -> Value:
    return node.opaque(x.dtype, node.ctx.broadcast(x.shape, y.shape))


@translates("cummax", "cummin")
def running_extreme(node: Call, x: Value, *, dtype: DType) -> tuple[Value, Value]:
    return node.like(x), node.opaque(dtype, x.shape)


@translates("inverse", "cholesky", "matrix_power", "det")
def of_square_matrices(node: Call, x: Value) -> Value:
    (determinant,) = node.onnx("Det", x)
    return determinant if node.op == "det" else node.like(x)


@translates("fft_r2c")
def fft_of_reals(node: Call, x: Value, *, axes: list[int], onesided: bool) -> Value:
    axis = node.axis(axes[-1], x)
    size = dims.floordiv(x.shape[axis], 2) + 1 if onesided else x.shape[axis]
    return node.opaque(np.result_type(x.dtype, np.complex64), x.type.with_dim(axis, size).shape)


@translates("fft_c2r")
def fft_to_reals(node: Call, x: Value, *, axes: list[int], last_dim_size: int = 0) -> Value:
    axis = node.axis(axes[-1], x)
    size = dims.as_dim(last_dim_size) if last_dim_size > 0 else 2 * (x.shape[axis] - 1)
    node.require_filled(size, what="the result")
    return node.opaque(np.finfo(x.dtype).dtype, x.type.with_dim(axis, size).shape)
