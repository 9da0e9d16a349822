"""The types and attributes of PIR's JSON. What is malformed raises `ValueError`."""

import dataclasses
import math
from typing import Any, TypeVar

import numpy as np

from ..dtypes import BFLOAT16, DType
from ..placements import Sharding
from .placements import sharding

_T = TypeVar("_T")

_ELEMENTS = {
    "bool": "bool", "i8": "int8", "ui8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64",
    "f16": "float16", "bf16": BFLOAT16.name, "f32": "float32", "f64": "float64",
    "c64": "complex64", "c128": "complex128",
}  # fmt: skip
_DTYPES = {name: np.dtype(name) for name in _ELEMENTS.values()}
_NOT_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_ARRAY = "1.t_dense_tensor_array"
_KINDS = {dict: "an object", list: "a list", str: "text", int: "an integer"}


@dataclasses.dataclass(frozen=True, slots=True)
class Declared:
    """The saved type of a tensor. Only those of inputs and parameters can be trusted."""

    dtype: DType
    shape: tuple[int, ...]  # A dynamic dim is -1.
    is_array: bool = False  # Of such tensors.
    sharding: Sharding | None = dataclasses.field(default=None, compare=False)  # A stored weight is whole.


def field(entry: Any, key: str, kind: type[_T]) -> _T:
    if not isinstance(entry, dict):
        raise ValueError(f"an object with the key {key!r} is expected, got {entry!r:.40}")
    found = entry.get(key)
    if type(found) is not kind:
        raise ValueError(f"{key!r} must be {_KINDS[kind]}" if key in entry else f"{key!r} is missing")
    return found


def declared(type_: Any) -> Declared | None:
    """None for all but tensors and their arrays, of a known element type. A shape is the global one."""
    tag = None if type_ is None else field(type_, "#", str)
    if tag not in ("0.t_dtensor", "4.t_dist_dtensor", _ARRAY):
        return None
    match tag, field(type_, "D", list):
        case "4.t_dist_dtensor", [whole, placed, *_]:
            return (found := declared(whole)) and dataclasses.replace(found, sharding=sharding(placed))
        case _, [element, list(shape), *_] if all(type(x) is int and abs(x) < 2**63 for x in shape):
            shape = [max(x, -1) for x in shape]  # Paddle multiplies the -1 of a dynamic dim at times.
            name = _ELEMENTS.get(field(element, "#", str).removeprefix("0.t_"))
            return None if name is None else Declared(_DTYPES[name], tuple(shape), tag == _ARRAY)
    raise ValueError("a tensor's type must hold an element type and a list of dims")


def attribute(tagged: Any) -> Any:
    """A plain value. That of a kind which no rule reads is left as it is saved."""
    match field(tagged, "#", str):
        case "0.a_array":
            return list(map(attribute, field(tagged, "D", list)))
        case "0.a_f32" | "0.a_f64" if "VD" in tagged:
            return _NOT_FINITE.get(field(tagged, "VD", str))
        case "1.a_dtype":
            name = field(tagged, "D", str)
            return None if name.startswith("Undefined") else _DTYPES.get(name, name)
        case "0.a_c64" | "0.a_c128":
            return _number(field(tagged, "D", list))
        case "1.a_scalar":
            return _number(field(tagged, "D", list)[1:])
    return tagged.get("D")


def _number(parts: list[Any]) -> Any:
    match parts:
        case [int() | float() as number]:
            return number
        case [int() | float() as real, int() | float() as imaginary]:
            return complex(real, imaginary)
    raise ValueError(f"a number is expected, got {parts!r:.40}")
