"""ONNX's element types and stored tensors, which may lie in files beside the model."""

import os
import re
from collections.abc import Iterable
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .. import contents
from ..builder import GraphBuilder
from ..dtypes import INT32, INT64, ORDERED, Array, DType
from ..errors import ModelError
from ..frontend import MissingDataError as MissingDataError
from ..graph import Value

MAX_INDEX_TABLE = 1 << 16
"""Tables of indices up to this size are read during inference, since their bounds give constraints."""

ALIGNMENT = 64  # Of the external tensors that we write, since runtimes map them into memory.
LFS_POINTER = b"version https://git-lfs"
_POINTER_SIZES = range(100, 1025)
_PACKED_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4": 4, "float6": 6}


def dtype_of(element_type: int, owner: str) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise ModelError(f"{owner} has the unknown element type {element_type}") from None


def stored_value(builder: GraphBuilder, tensor: TensorProto, model: Path | None) -> Value:
    """A constant if shapes may depend on the tensor's elements; otherwise a weight, which is read later."""
    dtype, shape = _type_of(tensor)
    limit = MAX_INDEX_TABLE if dtype in (INT32, INT64) else contents.MAX_ELEMENTS
    if dtype in ORDERED and prod(shape) <= limit:
        try:
            return builder.constant(read(tensor, model))
        except MissingDataError:
            pass
    return builder.add("weight", dtype=dtype, shape=shape, load=cache(lambda: read(tensor, model)))


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def read(tensor: TensorProto, model: Path | None) -> Array:
    """The elements of a tensor. `model` is the file that it came from."""
    dtype, shape = _type_of(tensor)
    try:
        if not is_external(tensor):
            return numpy_helper.to_array(tensor)
        data = external_bytes(tensor, model)
        if len(data) == prod(shape) * dtype.itemsize:
            return np.frombuffer(data, dtype).reshape(shape)
        return numpy_helper.to_array(TensorProto(dims=shape, data_type=tensor.data_type, raw_data=data))
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelError(f"tensor {tensor.name!r} is damaged: {error}") from None


def byte_count(tensor: TensorProto) -> int:
    dtype, shape = _type_of(tensor)
    bits = _PACKED_BITS.get(dtype.name.partition("_")[0], 8 * dtype.itemsize)
    return -(-prod(shape) * bits // 8)


def _type_of(tensor: TensorProto) -> tuple[DType, tuple[int, ...]]:
    shape = tuple(tensor.dims)
    if any(size < 0 for size in shape):
        raise ModelError(f"tensor {tensor.name!r} has the negative shape {list(shape)}")
    return dtype_of(tensor.data_type, f"tensor {tensor.name!r}"), shape


def external_bytes(tensor: TensorProto, model: Path | None) -> bytes:
    path, offset = external_place(tensor, model)
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(byte_count(tensor))
    except OSError as error:
        raise _missing(tensor, f", which cannot be read: {error.strerror}") from None


def external_place(tensor: TensorProto, model: Path | None) -> tuple[Path, int]:
    """The file that holds all of a tensor's bytes, and their offset in it."""
    if model is None:
        raise _missing(tensor, "; pass the model's path, or load its external data first")
    path, count = _data_path(tensor, model), byte_count(tensor)
    offset, length = _field(tensor, "offset") or "0", _field(tensor, "length") or str(count)
    if (
        not all(re.fullmatch("[0-9]{1,19}", str(number)) for number in (offset, length))
        or int(length) < count
    ):
        raise ModelError(f"tensor {tensor.name!r} is damaged: its offset or length does not fit its shape")
    try:
        if not path.is_file():
            raise _missing(tensor, ", which is missing")
        size = path.stat().st_size
        if size in _POINTER_SIZES and path.read_bytes().startswith(LFS_POINTER):
            raise _missing(tensor, ", which is a Git LFS pointer")
    except OSError as error:
        raise _missing(tensor, f", which cannot be read: {error.strerror}") from None
    if size < int(offset) + count:
        raise _missing(tensor, ", which is cut short")
    return path, int(offset)


def store_at(tensor: TensorProto, location: str, offset: int) -> None:
    """Make a tensor refer to that place for its bytes."""
    tensor.ClearField("raw_data")
    del tensor.external_data[:]
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": byte_count(tensor)}.items():
        tensor.external_data.add(key=key, value=str(value))


def store_inside(tensor: TensorProto, data: bytes) -> None:
    del tensor.external_data[:]
    tensor.ClearField("data_location")
    tensor.raw_data = data


def require_local(tensors: Iterable[TensorProto], model: Path) -> None:
    """Refuse a bad path even if its data is never needed."""
    for tensor in {_field(x, "location"): x for x in tensors if is_external(x)}.values():
        _data_path(tensor, model)


def _missing(tensor: TensorProto, why: str) -> MissingDataError:
    return MissingDataError(f"tensor {tensor.name!r} is stored in {_field(tensor, 'location')!r}{why}")


def _data_path(tensor: TensorProto, model: Path) -> Path:
    """The tensor's file, which must lie in the model's folder: a model must not read what it likes."""
    location = _field(tensor, "location")
    if isinstance(location, str) and "\0" not in location:
        path = Path(os.path.realpath(model.parent / location))
        # Download caches link both the model and its data into one other folder.
        if path.is_relative_to(model.parent.resolve()) or path.parent == model.resolve().parent:
            return path
    raise ModelError(f"tensor {tensor.name!r} is stored in {location!r}, outside the model's folder")


def _field(tensor: TensorProto, key: str) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == key), "")
