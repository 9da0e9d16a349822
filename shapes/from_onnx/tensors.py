"""ONNX's element types and stored tensors, which may lie in files beside the model."""

import os
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .. import contents
from ..builder import GraphBuilder
from ..dtypes import COMPUTABLE, INT32, INT64, Array, DType
from ..errors import ModelError
from ..graph import Value

_MAX_INDEX_TABLE = 1 << 16
"""Tables of indices up to this size are read during inference, since their bounds give constraints."""


class MissingDataError(ModelError):
    """A tensor's external file is absent. Shapes seldom need it."""


def dtype_of(element_type: int, owner: str) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise ModelError(f"{owner} has the unknown element type {element_type}") from None


def stored_value(builder: GraphBuilder, tensor: TensorProto, model: Path | None) -> Value:
    """A constant if shapes may depend on the tensor's elements; otherwise a weight, which is read later."""
    dtype, shape = _type_of(tensor)
    if is_external(tensor) and model is not None:
        _data_path(tensor, model)  # Refuse a bad path even if the data is never needed.
    limit = _MAX_INDEX_TABLE if dtype in (INT32, INT64) else contents.MAX_ELEMENTS
    if dtype in COMPUTABLE and prod(shape) <= limit:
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
        if is_external(tensor):
            data = _external_bytes(tensor, model, prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(shape)
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelError(f"tensor {tensor.name!r} is damaged: {error}") from None


def _type_of(tensor: TensorProto) -> tuple[DType, tuple[int, ...]]:
    if any(size < 0 for size in tensor.dims):
        raise ModelError(f"tensor {tensor.name!r} has the negative shape {list(tensor.dims)}")
    return dtype_of(tensor.data_type, f"tensor {tensor.name!r}"), tuple(tensor.dims)


def _external_bytes(tensor: TensorProto, model: Path | None, count: int) -> bytes:
    place = f"tensor {tensor.name!r} is stored in {_field(tensor, 'location')!r}"
    if model is None:
        raise MissingDataError(f"{place}; pass the model's path, or load its external data first")
    path, offset = _data_path(tensor, model), int(_field(tensor, "offset") or 0)
    if offset < 0 or int(_field(tensor, "length") or count) < count:
        raise ValueError("its offset or length does not fit its shape")
    try:
        if not path.is_file():
            raise MissingDataError(f"{place}, which is missing")
        if path.stat().st_size < offset + count:
            raise MissingDataError(f"{place}, which is cut short")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(count)
    except OSError as error:
        raise MissingDataError(f"{place}, which cannot be read: {error.strerror}") from None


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
