"""A matrix product in the terms of BLAS, whose matrices are column-major."""

from typing import NamedTuple

from ...codegen.plan import MatmulStep, Matrices
from ...shapes.dtypes import DType


class Layout(NamedTuple):
    """A batch of matrices as they lie in memory. With `transposed`, the product takes their transposes."""

    rows: int
    columns: int
    leading: int
    batch_stride: int
    transposed: bool = False


class Gemm(NamedTuple):
    """``c = a @ b``, without addresses. Row-major data read as column-major is the transpose, so `a` is the
    step's right operand, and `b` its left."""

    dtype: DType
    batch: int
    a: Layout
    b: Layout
    c: Layout
    has_bias: bool
    has_addend: bool
    relu: bool

    @staticmethod
    def of(step: MatmulStep) -> "Gemm":
        a, b = _layout(step.right, step.k, step.n), _layout(step.left, step.m, step.k)
        c = Layout(step.n, step.m, step.n, step.n * step.m)
        return Gemm(
            step.dtype, step.batch, a, b, c, step.bias is not None, step.addend is not None, step.relu
        )

    def __str__(self) -> str:
        k = self.a.rows if self.a.transposed else self.a.columns
        return f"{self.dtype.name} {self.batch} x [{self.c.columns}, {k}] @ [{k}, {self.c.rows}]"


def _layout(matrices: Matrices, rows: int, columns: int) -> Layout:
    lines, length = (columns, rows) if matrices.transposed else (rows, columns)
    # BLAS checks the distance between lines even where there is only one line.
    leading = length if lines == 1 else matrices.leading
    return Layout(length, lines, leading, matrices.batch_stride, matrices.transposed)
