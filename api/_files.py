"""The files that commands read and write. A file is written whole, or not at all."""

import os
import secrets
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from onnx import TensorProto, serialization

from dimfuse.shapes.dtypes import BFLOAT16, Array
from dimfuse.shapes.errors import DimfuseError, InputError
from dimfuse.shapes.from_onnx import MissingDataError, ModelFile
from dimfuse.shapes.from_onnx.tensors import (
    ALIGNMENT,
    external_bytes,
    external_place,
    is_external,
    store_at,
    store_inside,
)

_SHAPE_ELEMENTS = 16
"""A vector this short may be a shape, which onnxruntime and the checker cannot read from another file."""
_RAW_16_BITS = np.dtype("V2")  # What NumPy's files make of bfloat16.


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must be written to, not replaced.
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".dimfuse-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DimfuseError(f"cannot write {path}: {error.strerror}") from None


def require_other_file(output: Path, *sources: Path) -> None:
    """A result of another kind must not take the place of what it is made from."""
    for source in sources:
        with suppress(OSError):
            if output.is_file() and output.samefile(source):
                raise DimfuseError(f"cannot write {output}: that would overwrite the input {source}")


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """An `.npz` file. `np.savez` cannot write an array that is named like one of its parameters."""
    for name in arrays:
        if "\0" in name or len(name.encode()) > 65000:
            raise DimfuseError(f"cannot write {path}: an .npz file cannot hold the name {name[:100]!r}")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of an `.npz` file. Nothing in it is unpickled."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays: {error}") from None
    return {name: x.view(BFLOAT16) if x.dtype == _RAW_16_BITS else x for name, x in arrays.items()}


def write_model(path: Path, model: ModelFile) -> None:
    """In the format that `path`'s extension names. External data follows the model into another folder."""
    for tensor in model.external_tensors if model.path else ():
        if len(tensor.dims) <= 1 and sum(tensor.dims) <= _SHAPE_ELEMENTS:
            with suppress(MissingDataError):
                store_inside(tensor, external_bytes(tensor, model.path))
    if model.path is not None and path.parent.resolve() != model.path.parent.resolve():
        try:
            write_data(path, f"{path.name}.data", model.external_tensors, model.path)
        except MissingDataError as error:
            warnings.warn(f"{path} is written without its external data: {error}", stacklevel=2)
    form = serialization.registry.get_format_from_file_extension(path.suffix) or "protobuf"
    write_bytes(path, serialization.registry.get(form).serialize_proto(model.proto))


def write_data(model: Path, location: str, tensors: Sequence[TensorProto], source: Path | None) -> None:
    """Move `tensors` into a file beside `model`, one at a time. `source` is the model that they came from."""
    if not tensors:
        return
    for tensor in filter(is_external, tensors):
        external_place(tensor, source)  # If any is missing, change none.
    if model.exists() and not model.is_file():
        raise DimfuseError(f"cannot write {model}: a model with external data must be a regular file")
    with replacing(model.parent / location) as file:
        for tensor in tensors:
            data = external_bytes(tensor, source) if is_external(tensor) else tensor.raw_data
            file.write(bytes(-file.tell() % ALIGNMENT))
            store_at(tensor, location, file.tell())
            file.write(data)
