"""Turns operands and attributes into what the annotations of a rule ask for.

Paddle passes most axes, sizes and scales as small tensors, and some that were attributes in one version of
its format are operands in the next. A rule says what it wants, and need not care which it is given.
"""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeAlias, get_args, get_origin

import numpy as np

from .. import dims
from ..dims import Dim
from ..errors import ModelError
from ..from_numpy import Tensor
from ..from_onnx.values import SequenceValue
from ..graph import Value
from .call import Call
from .values import Pack

Converter: TypeAlias = Callable[[Call, Any, str], Any]


@cache
def converter(annotation: Any) -> Converter:
    if get_origin(annotation) is UnionType:
        (kind,) = set(get_args(annotation)) - {NoneType}
        convert = converter(kind)
        return lambda node, given, name: None if given is None else convert(node, given, name)
    return _CONVERTERS[np.dtype if get_origin(annotation) is np.dtype else annotation]


def _instance(kind: type, what: str) -> Converter:
    def convert(node: Call, given: Any, name: str) -> Any:
        if not isinstance(given, kind):
            raise ModelError(f"{node.ctx.source}: its {name} must be {what}")
        return given

    return convert


_value, _integer = _instance(Value, "a tensor"), _instance(int, "an integer")
_pack = _instance(Pack, "a list of tensors")


def _values(node: Call, given: Any, name: str) -> list[Value]:
    return list(_pack(node, given, name).members)


def _sizes(node: Call, given: Any, name: str) -> list[Dim]:
    if isinstance(given, Value):
        flat = node.emit("reshape", given, shape=[given.type.size]) if given.rank > 1 else given
        return [] if given.type.size == 0 else node.sizes(node.whole(flat), f"its {name}")
    if isinstance(given, Pack):
        return [node.size(node.whole(x), f"its {name}") for x in given.members]
    listed = given if isinstance(given, list) else [given]
    return [dims.as_dim(int(_integer(node, x, name))) for x in listed]


def _integers(node: Call, given: Any, name: str) -> list[int]:
    sizes = _sizes(node, given, name)
    if not all(size.is_Integer for size in sizes):
        raise node.ctx.unsupported(f"its {name} must be known before the program runs")
    return list(map(int, sizes))


def _floats(node: Call, given: Any, name: str) -> list[float]:
    if isinstance(given, Value):
        return list(map(float, node.constant(given, f"its {name}").flat))
    listed = given if isinstance(given, list) else [given]
    return [x if isinstance(x, float) else float(_integer(node, x, name)) for x in listed]


def _single(several: Converter) -> Converter:
    def convert(node: Call, given: Any, name: str) -> Any:
        found = several(node, given, name)
        if len(found) != 1:
            raise ModelError(f"{node.ctx.source}: its {name} must be one number, got {len(found)}")
        return found[0]

    return convert


_CONVERTERS: dict[Any, Converter] = {
    Any: lambda node, given, name: given,
    Value: _value,
    Tensor: lambda node, given, name: node.tensor(_value(node, given, name)),
    list[Value]: _values,
    list[Tensor]: lambda node, given, name: list(map(node.tensor, _values(node, given, name))),
    SequenceValue: _instance(SequenceValue, "a tensor array"),
    Dim: _single(_sizes),
    list[Dim]: _sizes,
    int: _single(_integers),
    list[int]: _integers,
    float: _single(_floats),
    list[float]: _floats,
    bool: lambda node, given, name: bool(_integer(node, given, name)),
    str: _instance(str, "text"),
    np.dtype: _instance(np.dtype, "an element type"),
}
