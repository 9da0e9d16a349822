"""Reads a model without its external weights, and says plainly why a file is not one."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from google.protobuf import json_format, text_format  # type: ignore[import-untyped, unused-ignore]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto, TensorProto, parser

from ..errors import ModelError
from .tensors import LFS_POINTER, is_external, require_local
from .walking import tensors_of

ModelLike: TypeAlias = ModelProto | str | os.PathLike[str]

MAX_FILE_BYTES = 2**31 - 1
"""Protobuf's own limit. A larger model keeps its weights in other files."""
MAX_TEXT_NESTING = 200
"""Of brackets. The parsers of text recurse, and one of them would overflow the machine's stack."""

_IMPOSTORS = {
    re.escape(LFS_POINTER): "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body)": "it is an HTML page",
    rb"\s*<\?xml": "it is an XML document",
    rb"PK\x03\x04": "it is a ZIP archive, such as a PyTorch checkpoint",
    rb"\x1f\x8b": "it is compressed with gzip",
    rb"(?s).{4}ORTM": "it is in onnxruntime's own format",
    rb"GGUF": "it is a GGUF file",
}
_COMMENTS = r"(?:\s++|#[^\n]*+)*+"


@dataclass(frozen=True, slots=True)
class ModelFile:
    proto: ModelProto
    path: Path | None  # None for a model that was given in memory.

    @property
    def opsets(self) -> dict[str, int]:
        return {domain_of(entry.domain): entry.version for entry in self.proto.opset_import}

    @property
    def external_tensors(self) -> list[TensorProto]:
        return list(filter(is_external, tensors_of(self.proto)))


def domain_of(name: str) -> str:
    """The standard ops have two names for their domain."""
    return "" if name == "ai.onnx" else name


def load(model: ModelLike) -> ModelFile:
    """A file's contents decide its format: binary, ONNX text, protobuf text or JSON."""
    if isinstance(model, ModelProto):
        if not model.HasField("graph"):
            raise ModelError("the model has no graph")
        return ModelFile(model, None)
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"a model is a path or an onnx.ModelProto, got {type(model).__name__}")
    path = Path(model)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is larger than 2 GB, so it may be the weights that belong to one")
        proto = _parsed(path.read_bytes())
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise ModelError(f"{path} is not an ONNX model: {error}") from None
    require_local(proto.graph.initializer, path.absolute())
    return ModelFile(proto, path.absolute())


def _parsed(data: bytes) -> ModelProto:
    proto = ModelProto()
    try:
        proto.ParseFromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ValueError("its subgraphs are nested more deeply than protobuf can read") from None
        proto.Clear()
    if proto.HasField("graph") and proto.opset_import:
        return proto
    if not data.strip():
        raise ValueError("it is empty")
    for pattern, reason in _IMPOSTORS.items():
        if re.match(pattern, data):
            raise ValueError(reason)
    with suppress(UnicodeDecodeError):
        proto = _from_text(data.decode(json.detect_encoding(data)))
    if not proto.HasField("graph") or not proto.opset_import:
        raise ValueError("it is cut short, damaged or in another format")
    return proto


def _from_text(text: str) -> ModelProto:
    """An empty model if the text starts like none of the formats."""
    try:
        if re.match(rf"{_COMMENTS}<", text):
            _require_shallow(text)
            return parser.parse_model(text)
        if re.match(r"\s*\{", text):
            if "graph" not in json.loads(text):
                raise ValueError("it is JSON, but not a model")
            return json_format.Parse(text, ModelProto())  # type: ignore[no-any-return, unused-ignore]
        if re.match(rf"{_COMMENTS}\w+\s*[:{{]", text):
            _require_shallow(text)
            return text_format.Parse(text, ModelProto())  # type: ignore[no-any-return, unused-ignore]
    except (
        parser.ParseError,
        json.JSONDecodeError,
        json_format.Error,
        text_format.Error,
        DecodeError,
        RuntimeError,
        IndexError,
    ) as error:
        message = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        message = " ".join(message.partition("Available Fields")[0].split())
        brief = message if len(message) <= 240 else f"{message[:120]} ... {message[-115:]}"
        raise ValueError(f"its text cannot be parsed: {brief}") from None
    return ModelProto()


def _require_shallow(text: str) -> None:
    depth = 0
    for token in re.finditer(r'"(?:[^"\\]++|\\.)*+"|#[^\n]*|(?P<open>[({])|(?P<close>[)}])', text):
        depth += bool(token["open"]) - bool(token["close"])
        if depth > MAX_TEXT_NESTING:
            raise ValueError(f"its brackets are nested more than {MAX_TEXT_NESTING} deep")
