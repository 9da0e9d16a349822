"""What cuBLAS does with a step, and what it refuses."""

import numpy as np

from ...codegen.plan import MatmulStep, Matrices
from ...shapes.dtypes import FLOATS, Array, widened
from .errors import require
from .memory import Memory


def multiply(step: MatmulStep, memory: Memory) -> None:
    def operand(matrices: Matrices, rows: int, columns: int) -> Array:
        leading = matrices.leading
        lines, length = (columns, rows) if matrices.transposed else (rows, columns)
        require(lines == 1 or leading >= length, f"rows overlap in {step}")
        require(matrices.batch_stride >= 0, f"a batch stride is negative in {step}")
        strides = (matrices.batch_stride, *((1, leading) if matrices.transposed else (leading, 1)))
        view = memory[matrices.slot].view(step.dtype, (step.batch, rows, columns), strides, matrices.offset)
        return view.astype(widened(step.dtype), order="C")

    require(step.dtype in FLOATS and min(step.batch, step.m, step.n, step.k) > 0, f"cuBLAS refuses {step}")
    out = memory[step.out].view(step.dtype, (step.batch, step.m, step.n), (step.m * step.n, step.n, 1))
    with np.errstate(all="ignore"):
        result = operand(step.left, step.m, step.k) @ operand(step.right, step.k, step.n)
        if step.addend is not None:
            result += memory[step.addend].view(step.dtype, out.shape, (step.m * step.n, step.n, 1))
        if step.bias is not None:
            result += memory[step.bias].view(step.dtype, (step.n,), (1,))
        out[...] = np.maximum(result, 0) if step.relu else result
