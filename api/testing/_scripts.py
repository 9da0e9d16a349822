"""Writes scripts that reproduce a failure. Whatever comes from a model goes through `repr`."""

import base64
import math
import textwrap
import zlib
from collections.abc import Mapping
from enum import Enum
from os import PathLike
from pathlib import Path

import numpy as np
from onnx import ModelProto

from dimfuse.shapes.dtypes import COMPLEX, FLOATS, Array, DType
from dimfuse.shapes.signature import ALIGNMENT

from ._samples import Layout, Sampled

_LONGEST_LITERAL = 48  # In elements.
_WIDTH = 100


class Script:
    """Collects the imports and the definitions that its expressions need."""

    def __init__(self) -> None:
        self.imports = {"from dimfuse import testing"}
        self.definitions: list[str] = []

    def text(self, *statements: str) -> str:
        imports = "\n".join(sorted(self.imports, key=lambda line: (line.startswith("from"), line)))
        return "\n\n".join([imports, *self.definitions, "\n".join(statements)]) + "\n"

    def expression(self, x: object) -> str:
        """Python that gives `x` again: arrays keep their strides and their alignment."""
        match x:
            case Sampled():
                return self._sampled(x)
            case np.ndarray():
                return self._array(x)
            case np.generic():
                return f"{self._array(np.asarray(x))}[()]"
            case np.dtype():
                return f"{self._numpy()}.dtype({self._dtype(x)})"
            case Enum():
                pass  # It may be a number or a text too.
            case float() if not math.isfinite(x):
                return f"float({str(x)!r})"
            case None | bool() | int() | float() | str() | range():
                return repr(x)
            case bytes():
                return self._bytes(x)
            case PathLike():
                return repr(str(Path(x).resolve()))
            case ModelProto():
                self.imports.add("import onnx")
                return f"onnx.load_from_string({self._bytes(x.SerializeToString())})"
            case Mapping() if type(x) is dict:
                return self.listed(
                    "{}", [f"{self.expression(k)}: {self.expression(v)}" for k, v in x.items()]
                )
            case list() if type(x) is list:
                return self.listed("[]", list(map(self.expression, x)))
            case tuple() if type(x) is tuple:
                return self.listed("()", list(map(self.expression, x)))
        return self.other(x)

    def listed(self, brackets: str, items: list[str], *, is_tuple: bool = True) -> str:
        line = ", ".join(items) + "," * (is_tuple and brackets == "()" and len(items) == 1)
        if len(line) > _WIDTH - 20 or "\n" in line:
            line = "\n" + textwrap.indent("".join(f"{item},\n" for item in items), "    ")
        return brackets[0] + line + brackets[1]

    def other(self, x: object) -> str:
        raise TypeError(f"cannot write a {type(x).__name__} into a script")

    def _sampled(self, x: Sampled) -> str:
        arguments = [repr(x.shape), self._dtype(x.dtype), *[f"seed={x.seed}"] * bool(x.seed)]
        arguments += [f"low={x.low!r}", f"high={x.high!r}"] * (x.low is not None)
        arguments += _placement(x.shape, x.layout.skip, x.layout.strides(x.shape))
        return f"testing.sample({', '.join(arguments)})"

    def _array(self, x: Array) -> str:
        numpy, dtype = self._numpy(), self._dtype(x.dtype)
        if x.dtype.kind in "OU":
            return f"{numpy}.array({x.ravel().tolist()!r}, {dtype}).reshape({x.shape})"
        is_plain = x.dtype.kind in "iub" or (x.dtype in FLOATS | COMPLEX and np.isfinite(x).all())
        if is_plain and 0 < x.size <= _LONGEST_LITERAL:
            dense = f"{numpy}.array({x.tolist()!r}, {dtype})"
        else:
            dense = f"{numpy}.frombuffer({self._bytes(x.tobytes())}, {dtype}).reshape({x.shape})"
        skip, strides = x.ctypes.data % ALIGNMENT // x.itemsize, tuple(s // x.itemsize for s in x.strides)
        return f"testing.placed({', '.join([dense, *_placement(x.shape, skip, strides)])})"

    def _bytes(self, data: bytes) -> str:
        if len(data) <= _LONGEST_LITERAL:
            return repr(data)
        self.imports |= {"import base64", "import zlib"}
        text = base64.b64encode(zlib.compress(data)).decode()
        lines = "".join(f'\n    "{text[k : k + _WIDTH]}"' for k in range(0, len(text), _WIDTH))
        return f"zlib.decompress(base64.b64decode({lines}\n))"

    def _dtype(self, dtype: DType) -> str:
        return repr(dtype.str if dtype.kind == "U" else dtype.name)  # dimfuse registers "bfloat16".

    def _numpy(self) -> str:
        self.imports.add("import numpy as np")
        return "np"


def _placement(shape: tuple[int, ...], skip: int, strides: tuple[int, ...]) -> list[str]:
    return [f"skip={skip}"] * bool(skip) + [f"strides={strides}"] * (strides != Layout().strides(shape))
