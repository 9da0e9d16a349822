"""A matrix product in the terms of BLAS, whose matrices are column-major."""

from typing import NamedTuple

from ...codegen.plan import MatmulStep, Matrices


class Gemm(NamedTuple):
    """``c[m, n] = a[m, k] @ b[k, n]``; `a` and `b` are column-major unless transposed, and `c` is dense."""

    m: int
    n: int
    k: int
    a: Matrices
    b: Matrices

    @staticmethod
    def of(step: MatmulStep) -> "Gemm":
        """Row-major data read as column-major is the transpose, so compute ``out.T = right.T @ left.T``."""
        a, b = _legal(step.right, step.k, step.n), _legal(step.left, step.m, step.k)
        return Gemm(step.n, step.m, step.k, a, b)


def _legal(matrices: Matrices, rows: int, columns: int) -> Matrices:
    """BLAS checks the distance between lines even where there is only one line."""
    lines, length = (columns, rows) if matrices.transposed else (rows, columns)
    return matrices._replace(leading=length) if lines == 1 else matrices
