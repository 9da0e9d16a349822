"""Turning operands into tensors of one element type, by the rules of NumPy 2."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from .. import dims
from ..builder import GraphBuilder
from ..dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX128,
    COMPUTABLE,
    FLOAT64,
    INEXACT,
    INT64,
    INTEGERS,
    DType,
    complex_of,
)
from ..errors import TraceError, UnsupportedError
from ..placed import Placed, part_of
from .recording import implements, user_location
from .scalars import Scalar, Size, Traced, is_weak
from .tensor import Tensor


def builder_of(operands: Iterable[Any]) -> GraphBuilder | None:
    """The graph that the traced ones among `operands`, or in their lists, belong to."""
    found = None
    for operand in operands:
        if isinstance(operand, tuple | list):
            builder = builder_of(operand)
        else:
            builder = operand.builder if isinstance(operand, Traced) else None
        if found is not None and builder is not None and found is not builder:
            raise TraceError(f"a traced value ({user_location()}) was kept from another trace")
        found = found or builder
    return found


def lift(builder: GraphBuilder, operand: Any, dtype: DType | None = None) -> Tensor:
    """`operand` as a tensor, of type `dtype` if one is given."""
    if isinstance(operand, Size) and dtype in INTEGERS and dtype != INT64:
        limits = np.iinfo(dtype)
        fits = dims.all_of(dims.ge(operand.dim, int(limits.min)), dims.le(operand.dim, int(limits.max)))
        builder.context.require(fits, f"the size must fit {dtype}")
    if isinstance(operand, Tensor):
        tensor = operand
    elif isinstance(operand, Scalar):
        tensor = Tensor(builder, operand.value)
    elif isinstance(operand, Placed):
        part = part_of(operand)
        weight = builder.add("weight", dtype=part.dtype, shape=part.shape, load=operand.numpy)
        tensor = Tensor(builder, builder.add("reshard", weight, sharding=part.sharding))
    elif builder_of([operand]) is not None:
        tensor = np.stack([lift(builder, element) for element in operand])  # type: ignore[assignment]
    else:
        constant = np.array(operand, dtype)  # A copy: later writes to the user's array must not reach it.
        tensor = Tensor(builder, builder.constant(constant, computable(constant.dtype)))
    return tensor if dtype is None or tensor.dtype == dtype else tensor.apply("cast", dtype=computable(dtype))


def lift_all(*operands: Any, dtype: DType | None = None) -> list[Tensor]:
    """Operands of which one at least is traced, as tensors."""
    builder = builder_of(operands)
    if builder is None:
        raise UnsupportedError(f"dimfuse cannot trace this call ({user_location()}): no array is traced")
    return [lift(builder, operand, dtype) for operand in operands]


def as_tensor(operand: Any, dtype: DType | None = None) -> Tensor:
    return lift_all(operand, dtype=dtype)[0]


def promote(*operands: Any) -> list[Tensor]:
    return lift_all(*operands, dtype=result_type(*operands))


def computable(dtype: Any) -> DType:
    result: DType = np.dtype(dtype)
    if result not in COMPUTABLE:
        raise UnsupportedError(f"dimfuse cannot compute in {result} ({user_location()})")
    return result


def dtype_of(operand: Any) -> DType:
    """The element type that `operand` has on its own."""
    if isinstance(operand, Placed):
        return part_of(operand).dtype
    if isinstance(operand, Tensor | Scalar):
        return operand.dtype
    if isinstance(operand, np.dtype | type | str):
        return np.dtype(operand)
    if builder_of([operand]) is not None:
        return result_type(*map(dtype_of, operand))
    return INT64 if type(operand) is int else np.asarray(operand).dtype


@implements(np.result_type)
def result_type(*operands: Any) -> DType:
    strong = [dtype_of(operand) for operand in operands if not is_weak(operand)]
    weak = {dtype_of(operand) for operand in operands if is_weak(operand)}
    if COMPLEX128 in weak:
        return complex_of(inexact(result_type(*strong)))
    if BFLOAT16 in strong:
        # `np.result_type` knows few of bfloat16's promotions, but its ufunc loops have them all.
        return reduce(lambda a, b: np.add.resolve_dtypes((a, b, None))[-1], strong, BFLOAT16)
    dtype: DType = np.result_type(BOOL, *strong)
    if FLOAT64 in weak and dtype not in INEXACT:
        return np.result_type(dtype, FLOAT64)
    return INT64 if INT64 in weak and dtype == BOOL else dtype


def inexact(dtype: DType) -> DType:
    """The type in which NumPy averages values of `dtype`."""
    return dtype if dtype in INEXACT else FLOAT64


@implements(np.astype)
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Tensor:
    cast = as_tensor(as_tensor(x), computable(dtype))
    return Tensor(cast.builder, cast.value) if copy else cast


@implements(np.copy)
def copy(a: Any) -> Tensor:
    return astype(a, a.dtype)
