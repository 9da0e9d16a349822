"""The parts of a file, as far as it still has any: for damaging, shrinking and showing it."""

import json
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from google.protobuf import text_format  # type: ignore[import-untyped, unused-ignore]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto


class Place(NamedTuple):
    """An element of a list or a dict, or a field of a message."""

    holder: Any
    key: Any
    field: Any = None  # In a message, the descriptor of the field that it is or lies in.

    @property
    def is_field(self) -> bool:
        return hasattr(self.holder, "ListFields")

    def get(self) -> Any:
        return getattr(self.holder, self.key) if self.is_field else self.holder[self.key]

    def set(self, value: Any) -> None:
        if self.is_field:
            setattr(self.holder, self.key, value)
        else:
            self.holder[self.key] = value

    def remove(self) -> None:
        if self.is_field:
            self.holder.ClearField(self.key)
        else:
            del self.holder[self.key]


def places_in(root: Any) -> list[Place]:
    """Of a message or a JSON document: the outer ones first, and of those the later ones."""
    found = list(_parts(root, None))
    for place in found:
        found += _parts(place.get(), place.field)
    return found


def is_list(x: Any) -> bool:
    return hasattr(x, "append")


def _parts(x: Any, field: Any) -> list[Place]:
    if hasattr(x, "ListFields"):
        return [Place(x, own.name, own) for own, _ in reversed(x.ListFields())]
    keys = list(x) if isinstance(x, dict) else range(len(x)) if is_list(x) else ()
    return [Place(x, key, field) for key in reversed(keys)]


def parsed(data: bytes) -> Any:
    """A JSON document, a model, or None."""
    with suppress(ValueError, RecursionError):
        return json.loads(data)
    with suppress(DecodeError):
        return ModelProto.FromString(data)
    return None


def serialized(root: Any) -> bytes:
    return root.SerializeToString() if isinstance(root, ModelProto) else json.dumps(root).encode()


def smaller_files(data: bytes) -> Iterator[bytes]:
    """Without one of its parts, or else without some bytes."""
    if places := places_in(root := parsed(data)):
        for position in range(len(places)):
            places_in(copy := deepcopy(root))[position].remove()
            yield serialized(copy)
        return
    for length in (len(data) >> k for k in range(1, len(data).bit_length())):
        yield from (data[:start] + data[start + length :] for start in range(0, len(data), length))


def described(data: bytes) -> list[str]:
    """For the reader of a script. Text needs no description."""
    model = parsed(data)
    # ONNX's own printer trusts a model's sizes, and could crash the process that reports the failure.
    text = text_format.MessageToString(model, as_one_line=True) if isinstance(model, ModelProto) else ""
    return textwrap.wrap(ascii(text)[1:-1], 108)
