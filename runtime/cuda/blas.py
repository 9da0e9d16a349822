"""Matrix products through cuBLASLt: accumulated in float32 at least, and never in TF32."""

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ...codegen.plan import WORKSPACE_BYTES, MatmulStep
from ...shapes.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from ...shapes.errors import DeviceError
from ...shapes.signature import ALIGNMENT
from .context import Context
from .gemm import Gemm, Layout

_DATA_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2, BFLOAT16: 14}  # cudaDataType: CUDA_R_32F, and so on.
_COMPUTE_32F, _COMPUTE_64F = 68, 70  # cublasComputeType_t.
_SINGLE = ctypes.c_float(0), ctypes.c_float(1)  # For alpha and beta, which cuBLAS takes by address.
_DOUBLE = ctypes.c_double(0), ctypes.c_double(1)
_MOST_RECIPES = 4096


class Blas:
    """One handle for a context, and the algorithms that were chosen lately. Equal layers share one."""

    def __init__(self, context: Context) -> None:
        try:
            from nvmath.bindings import cublasLt

            with context:
                handle = cublasLt.create()
        except Exception as error:  # The library's loader and the library each have classes of their own.
            raise DeviceError(f"matrix products need cuBLAS, through nvmath-python: {error}") from error
        self.recipe = functools.lru_cache(_MOST_RECIPES)(functools.partial(_Recipe, cublasLt, handle))


class Product:
    """A step with all but the addresses and the stream filled in. `workspace` is a slot."""

    def __init__(self, step: MatmulStep, blas: Blas, workspace: int) -> None:
        self._step, self._blas, self._workspace = step, blas, workspace
        self._gemm = Gemm.of(step)
        self._recipes: dict[int, _Recipe] = {}

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        step, width = self._step, self._step.dtype.itemsize
        a = addresses[step.right.slot] + step.right.offset * width
        b = addresses[step.left.slot] + step.left.offset * width
        d = addresses[step.out]
        c = d if step.addend is None else addresses[step.addend]
        bias = 0 if step.bias is None else addresses[step.bias]
        bits = a | b | c | bias | ALIGNMENT
        if (alignment := bits & -bits) not in self._recipes:
            self._recipes[alignment] = self._blas.recipe(self._gemm, alignment)
        self._recipes[alignment].run(a, b, c, d, bias, addresses[self._workspace], stream)


class _Recipe:
    """The descriptors and the algorithm of one product, for addresses with a given alignment."""

    def __init__(self, lt: Any, handle: int, gemm: Gemm, alignment: int) -> None:
        self._lt, self._handle, self._gemm = lt, handle, gemm
        scalars = _DOUBLE if gemm.dtype == FLOAT64 else _SINGLE
        self._alpha, self._beta = ctypes.addressof(scalars[1]), ctypes.addressof(scalars[gemm.has_addend])
        self._bias = 0
        self._lock = threading.Lock()  # The address of the bias is kept in a descriptor.
        try:
            self._operation = self._describe_operation()
            self._layouts = [self._describe(layout) for layout in (gemm.a, gemm.b, gemm.c)]
            self._choice = self._choose(alignment)
        except lt.cuBLASLtError as error:
            raise DeviceError(f"cuBLAS refuses the matrix product {gemm}: {error}") from error
        self._algorithm = self._choice.ptr  # It is the first member.

    def run(self, a: int, b: int, c: int, d: int, bias: int, workspace: int, stream: int) -> None:
        lt, (of_a, of_b, of_c) = self._lt, self._layouts
        with self._lock:
            try:
                if bias != self._bias:
                    name = lt.MatmulDescAttribute.BIAS_POINTER
                    _set(lt.matmul_desc_set_attribute, self._operation, name, ctypes.c_uint64(bias))
                    self._bias = bias
                lt.matmul(
                    self._handle, self._operation, self._alpha, a, of_a, b, of_b, self._beta, c, of_c, d,
                    of_c, self._algorithm, workspace, WORKSPACE_BYTES, stream,
                )  # fmt: skip
            except lt.cuBLASLtError as error:
                raise DeviceError(f"the matrix product {self._gemm} failed in cuBLAS: {error}") from error

    def _describe_operation(self) -> int:
        lt, gemm, names = self._lt, self._gemm, self._lt.MatmulDescAttribute
        compute, scale = (_COMPUTE_64F, FLOAT64) if gemm.dtype == FLOAT64 else (_COMPUTE_32F, FLOAT32)
        operation = self._own(lt.matmul_desc_create(compute, _DATA_TYPES[scale]), lt.matmul_desc_destroy)
        epilogue = lt.Epilogue.BIAS * gemm.has_bias | lt.Epilogue.RELU * gemm.relu or lt.Epilogue.DEFAULT
        options = {names.TRANSA: gemm.a.transposed, names.TRANSB: gemm.b.transposed, names.EPILOGUE: epilogue}
        for name, value in options.items():
            _set(lt.matmul_desc_set_attribute, operation, name, ctypes.c_int32(value))
        return operation

    def _describe(self, layout: Layout) -> int:
        lt, names = self._lt, self._lt.MatrixLayoutAttribute
        made = lt.matrix_layout_create(
            _DATA_TYPES[self._gemm.dtype], layout.rows, layout.columns, layout.leading
        )
        if self._gemm.batch > 1:
            put = functools.partial(_set, lt.matrix_layout_set_attribute, made)
            put(names.BATCH_COUNT, ctypes.c_int32(self._gemm.batch))
            put(names.STRIDED_BATCH_OFFSET, ctypes.c_int64(layout.batch_stride))
        return self._own(made, lt.matrix_layout_destroy)

    def _choose(self, alignment: int) -> Any:
        lt, names = self._lt, self._lt.MatmulPreferenceAttribute
        preference = self._own(lt.matmul_preference_create(), lt.matmul_preference_destroy)
        put = functools.partial(_set, lt.matmul_preference_set_attribute, preference)
        put(names.MAX_WORKSPACE_BYTES, ctypes.c_uint64(WORKSPACE_BYTES))
        # The other ways to add up the parts of a split product round each of them to half precision.
        put(names.REDUCTION_SCHEME_MASK, ctypes.c_uint32(lt.ReductionScheme.COMPUTE_TYPE))
        for operand in "ABCD":
            put(names[f"MIN_ALIGNMENT_{operand}_BYTES"], ctypes.c_uint32(alignment))
        choice, found = lt.MatmulHeuristicResult(1), ctypes.c_int(0)
        descriptors = self._operation, *self._layouts, self._layouts[-1], preference
        lt.matmul_algo_get_heuristic(self._handle, *descriptors, 1, choice.ptr, ctypes.addressof(found))
        if not found.value:
            raise DeviceError(f"cuBLAS has no algorithm for the matrix product {self._gemm}")
        return choice

    def _own(self, descriptor: int, destroy: Callable[[int], object]) -> int:
        weakref.finalize(self, destroy, descriptor).atexit = False
        return descriptor


def _set(setter: Callable[..., object], descriptor: int, name: int, value: Any) -> None:
    setter(descriptor, name, ctypes.addressof(value), ctypes.sizeof(value))
