"""The `.pdiparams` file: the stored parameters back to back, sorted by name, each after a short header."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..dtypes import BFLOAT16, Array
from ..errors import ModelError
from ..from_onnx.tensors import LFS_POINTER
from ..frontend import MissingDataError
from .decoding import Declared

_DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: BFLOAT16.name, 23: "complex64", 24: "complex128",
}  # fmt: skip
_HEADER = struct.Struct("<IQIi")  # A version, the levels of LoD, a version, and the description's length.
_MAX_DESCRIPTION = 1024
_DTYPE_TAG, _DIM_TAG = 0x08, 0x10


class Weights:
    """The file is opened only when a tensor is asked for."""

    def __init__(self, path: Path, stored: Mapping[str, Declared | None]) -> None:
        self._path, self.stored = path, stored

    def read(self, name: str, declared: Declared) -> Array:
        if name not in self.stored:
            raise MissingDataError(f"the parameter {name!r} is not one that Paddle stores")
        offset, found = self._places[name]
        if found != declared:
            raise ModelError(f"the program has the parameter {name!r} with two types")
        array = np.empty(found.shape, found.dtype)
        with self._opened() as file:
            file.seek(offset)
            if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:  # type: ignore[attr-defined]
                raise self._damaged(f"it ends inside {name!r}")
        return array

    @cached_property
    def _places(self) -> dict[str, tuple[int, Declared]]:
        """The file has no names, so every header is compared with the program before any data is trusted."""
        places = {}
        with self._opened() as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise MissingDataError(f"{self._path} is a Git LFS pointer; fetch it with `git lfs pull`")
            size, offset = file.seek(0, 2), 0
            for name, wanted in sorted(self.stored.items()):
                file.seek(offset)
                found = self._header(file, name)
                if found != wanted:
                    expected = "of another type" if wanted is None else _text(wanted)
                    raise self._damaged(f"{name!r} is {expected}, but the file has {_text(found)}")
                places[name] = file.tell(), found
                offset = file.tell() + prod(found.shape) * found.dtype.itemsize
                if offset > size:
                    raise self._damaged(f"it ends inside {name!r}")
        if offset < size:
            raise self._damaged(f"{size - offset} bytes follow the last parameter")
        return places

    def _header(self, file: BinaryIO, name: str) -> Declared:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise self._damaged(f"it ends before {name!r}")
        *zeros, length = _HEADER.unpack(header)
        if not any(zeros) and 0 < length <= _MAX_DESCRIPTION:
            numbers = list(_varints(file.read(length)))
            tags, values = numbers[::2], numbers[1::2]
            if tags == [_DTYPE_TAG] + [_DIM_TAG] * (len(values) - 1) and values and values[0] in _DTYPES:
                return Declared(np.dtype(_DTYPES[values[0]]), tuple(values[1:]))
        raise self._damaged(f"the header of {name!r} cannot be read")

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            if not self._path.is_file():
                raise MissingDataError(f"the parameters are in {self._path}, which is missing")
            with self._path.open("rb") as file:
                yield file
        except OSError as error:
            raise MissingDataError(f"cannot read {self._path}: {error.strerror}") from None

    def _damaged(self, why: str) -> ModelError:
        return ModelError(f"{self._path} is damaged, or belongs to another program: {why}")


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _text(x: Declared) -> str:
    return f"{x.dtype.name}{list(x.shape)}"
