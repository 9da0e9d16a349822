"""Reads a model without its external weights, and says plainly why a file is not one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto

from ..errors import ModelError
from .tensors import is_external

ModelLike: TypeAlias = ModelProto | str | os.PathLike[str]

_IMPOSTORS = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<!doctype": "it is an HTML page",
    b"<html": "it is an HTML page",
    b"pk\x03\x04": "it is a ZIP archive, such as a PyTorch checkpoint",
}


@dataclass(frozen=True, slots=True)
class ModelFile:
    proto: ModelProto
    path: Path | None  # None for a model that was given in memory.

    @property
    def opsets(self) -> dict[str, int]:
        return {domain_of(entry.domain): entry.version for entry in self.proto.opset_import}

    @property
    def has_external_data(self) -> bool:
        return any(map(is_external, self.proto.graph.initializer))


def domain_of(name: str) -> str:
    """The standard ops have two names for their domain."""
    return "" if name == "ai.onnx" else name


def load(model: ModelLike) -> ModelFile:
    if isinstance(model, ModelProto):
        if not model.HasField("graph"):
            raise ModelError("the model has no graph")
        return ModelFile(model, None)
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"a model is a path or an onnx.ModelProto, got {type(model).__name__}")
    path = Path(model)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    try:
        proto = ModelProto.FromString(data)
    except DecodeError:
        proto = ModelProto()
    if not proto.HasField("graph") or not proto.opset_import:
        raise ModelError(f"{path} is not an ONNX model: {_diagnosis(data)}")
    return ModelFile(proto, path.absolute())


def _diagnosis(data: bytes) -> str:
    if not data:
        return "it is empty"
    start = data[:256].lstrip().lower()
    known = (reason for prefix, reason in _IMPOSTORS.items() if start.startswith(prefix))
    return next(known, "it is cut short, damaged or in another format")
