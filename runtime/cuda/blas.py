"""Matrix products through cuBLAS: accumulated in float32 at least, and never in TF32."""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any

from ...codegen.plan import MatmulStep
from ...shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from ...shapes.errors import DeviceError
from .context import Context
from .gemm import Gemm

WORKSPACE_BYTES = 32 * 2**20
"""What cuBLAS asks for on Hopper. Each call brings its own, so calls on different streams share nothing."""

_DATA_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2, BFLOAT16: 14}  # cudaDataType: CUDA_R_32F, and so on.
_SINGLE = ctypes.c_float(1), ctypes.c_float(0)  # Alpha and beta, which cuBLAS takes by address.
_DOUBLE = ctypes.c_double(1), ctypes.c_double(0)


class Blas:
    """One handle for a context. Its stream and workspace are state, so products take turns at it."""

    def __init__(self, context: Context) -> None:
        try:
            from nvmath.bindings import cublas

            with context:
                self._handle = cublas.create()
                cublas.set_math_mode(self._handle, cublas.Math.DISALLOW_REDUCED_PRECISION_REDUCTION)
        except Exception as error:  # The library's loader and the library each have classes of their own.
            raise DeviceError(f"matrix products need cuBLAS, through nvmath-python: {error}") from error
        self.cublas = cublas
        self._target: tuple[int, int] | None = None
        self._lock = threading.Lock()

    def run(self, routine: Any, arguments: Sequence[int], stream: int, workspace: int) -> None:
        with self._lock:
            try:
                if self._target != (stream, workspace):
                    self._target = None
                    self.cublas.set_stream(self._handle, stream)  # This drops the workspace, so it is first.
                    self.cublas.set_workspace(self._handle, workspace, WORKSPACE_BYTES)
                    self._target = stream, workspace
                routine(self._handle, *arguments)
            except self.cublas.cuBLASError as error:
                raise DeviceError(f"a matrix product failed in cuBLAS: {error}") from error


class Product:
    """A step with all but the addresses and the stream filled in. `workspace` is a slot."""

    def __init__(self, step: MatmulStep, blas: Blas, workspace: int) -> None:
        cublas, gemm = blas.cublas, Gemm.of(step)
        m, n, k, a, b = gemm
        double, batched = step.dtype == FLOAT64, step.batch > 1
        alpha, beta = map(ctypes.addressof, _DOUBLE if double else _SINGLE)
        operations = [cublas.Operation.T if side.transposed else cublas.Operation.N for side in (a, b)]

        def operand(leading: int, batch_stride: int) -> list[int]:
            return [_DATA_TYPES[step.dtype], leading, *([batch_stride] if batched else [])]

        # The routine's arguments, in the four runs between which the three addresses go.
        self._head = [*map(int, operations), m, n, k, alpha]
        self._after_a = operand(a.leading, a.batch_stride)
        self._after_b = [*operand(b.leading, b.batch_stride), beta]
        self._after_c = [
            *operand(m, m * n),
            *([step.batch] if batched else []),
            int(cublas.ComputeType.COMPUTE_64F if double else cublas.ComputeType.COMPUTE_32F),
            int(cublas.GemmAlgo.DEFAULT),
        ]
        width = step.dtype.itemsize
        self._places = (a.slot, a.offset * width), (b.slot, b.offset * width), (step.out, 0)
        if max(m, n, k, a.leading, b.leading, step.batch) < 2**31:
            self._routine = cublas.gemm_strided_batched_ex if batched else cublas.gemm_ex
        else:
            self._routine = cublas.gemm_strided_batched_ex_64 if batched else cublas.gemm_ex_64
        self._blas = blas
        self._workspace = workspace

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        a, b, c = [addresses[slot] + offset for slot, offset in self._places]
        arguments = (*self._head, a, *self._after_a, b, *self._after_b, c, *self._after_c)
        self._blas.run(self._routine, arguments, stream, addresses[self._workspace])
