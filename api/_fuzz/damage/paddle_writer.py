"""Writes small Paddle programs as PIR JSON, and their weights, without Paddle."""

import json
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dimfuse.shapes.dtypes import Array

_ELEMENTS = {"float16": "f16", "float32": "f32", "int32": "i32", "int64": "i64", "bool": "bool"}
_CODES = {"bool": 0, "int32": 2, "int64": 3, "float16": 4, "float32": 5}
_TAGS = {bool: "0.a_bool", int: "0.a_i64", float: "0.a_f64", str: "0.a_str"}


class Program:
    """Values are their ids, and 0 is an operand that is left out. Only inputs and weights get a type."""

    def __init__(self) -> None:
        self.ops: list[dict[str, Any]] = []
        self.weights: dict[str, Array] = {}
        self._count = 0

    def op(
        self, name: str, /, *operands: int, results: int = 1, regions: Sequence[Any] = (), **attributes: Any
    ) -> Any:
        ids = [self._new_id() for _ in range(results)]
        self.ops.append(
            {
                "#": name if "." in name else f"1.{name}",
                "A": [{"N": key, "AT": _attribute(x)} for key, x in attributes.items()],
                "I": [{"%": x} for x in operands],
                "O": [{"%": x} for x in ids],
                **({"regions": list(regions)} if regions else {}),
            }
        )
        return ids[0] if results == 1 else ids

    def input(self, name: str, shape: Sequence[int], dtype: str = "float32") -> Any:
        value = self.op("data", name=name)
        self.ops[-1]["O"][0]["TT"] = _type(dtype, shape)
        return value

    def weight(self, name: str, array: Array) -> Any:
        self.weights[name] = array
        result = {"%": self._new_id(), "TT": _type(array.dtype.name, array.shape)}
        self.ops.append({"#": "p", "A": [0, 1, 1, name], "O": result, "OA": [1, 0, 1]})
        return result["%"]

    def number(self, value: float, dtype: str = "float32") -> Any:
        return self.op("full", shape=[], value=float(value), dtype=np.dtype(dtype))

    def integers(self, *values: int) -> Any:
        return self.op("full_int_array", value=list(values), dtype=np.dtype("int64"))

    def concat(self, parts: Sequence[int], axis: int) -> Any:
        return self.op("concat", self.op("0.combine", *parts), self.number(axis, "int32"))

    @contextmanager
    def region(self, *arguments: int) -> Iterator[dict[str, Any]]:
        """The ops of the block go to the region that it is given. `arguments` are negative ids."""
        outer, self.ops = self.ops, []
        yield {
            "#": "region",
            "blocks": [{"#": "block", "args": [{"#": x} for x in arguments], "ops": self.ops}],
        }
        self.ops = outer

    def yields(self, *values: int) -> None:
        self.op("2.yield", *values, results=0)

    def document(self, *outputs: int, version: int = 4) -> dict[str, Any]:
        for column, x in enumerate(outputs):
            self.op("fetch", x, name=f"y{column}", col=column)
        block = {"#": "block", "args": [], "ops": self.ops}
        header = {"magic": "pir", "trainable": True, "version": version}
        return {"base_code": header, "program": {"regions": [{"#": "region", "blocks": [block]}]}}

    def stored_weights(self) -> bytes:
        return b"".join(_stored(self.weights[name]) for name in sorted(self.weights))

    def save(self, folder: Path, *outputs: int, version: int = 4) -> Path:
        """The outputs are named y0, y1 and so on."""
        path = folder / "model.json"
        path.write_text(json.dumps(self.document(*outputs, version=version)))
        if self.weights:
            path.with_suffix(".pdiparams").write_bytes(self.stored_weights())
        return path

    def _new_id(self) -> int:
        self._count += 1
        return self._count


def _type(dtype: str, shape: Sequence[int]) -> dict[str, Any]:
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{_ELEMENTS[dtype]}"}, list(shape), "NCHW", [], 0]}


def _attribute(x: Any) -> dict[str, Any]:
    if isinstance(x, np.dtype):
        return {"#": "1.a_dtype", "D": x.name}
    if isinstance(x, list):
        return {"#": "0.a_array", "D": list(map(_attribute, x))}
    return {"#": _TAGS[type(x)], "D": x}


def _stored(array: Array) -> bytes:
    description = bytes([0x08, _CODES[array.dtype.name]]) + b"".join(
        b"\x10" + _varint(n) for n in array.shape
    )
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
