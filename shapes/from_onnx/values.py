"""What a name in an ONNX graph can stand for, beside a tensor of known type."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from onnx import TypeProto, helper

from .. import dims
from ..dims import Condition, Dim
from ..dtypes import DType
from ..frontend import Unknown as Unknown
from ..graph import Value

Simplify: TypeAlias = Callable[[Dim], Dim]
CommonShape: TypeAlias = tuple[Dim | None, ...] | None
"""The dims that several tensors share, and None for the others. It is None if their ranks may differ."""

MAX_ITEMS = 1024
"""A longer sequence is known only by what its tensors have in common."""


class Described(NamedTuple):
    text: str
    proto: TypeProto


class _Container(ABC):
    __slots__ = ()
    members: ClassVar[Sequence[Value]] = ()

    @abstractmethod
    def described(self, simplify: Simplify) -> Described: ...

    def text(self, simplify: Simplify) -> str:
        return self.described(simplify).text


@dataclass(frozen=True, slots=True, eq=False)
class SequenceValue(_Container):
    family: ClassVar[str] = "seq("  # As ONNX's schemas spell it.

    dtype: DType
    length: Dim
    shape: CommonShape
    items: tuple[Value, ...] | None = None  # Each tensor, where that is known.
    stored: Value | None = None  # Otherwise the core list that holds them, in a graph that is to run.

    @staticmethod
    def of(dtype: DType, items: Sequence[Value]) -> "SequenceValue":
        shape: CommonShape = items[0].shape if items else None
        for other in {item.shape for item in items}:
            shape = common_shape(shape, other)
        listed = tuple(items) if len(items) <= MAX_ITEMS else None
        return SequenceValue(dtype, dims.as_dim(len(items)), shape, listed)

    def described(self, simplify: Simplify) -> Described:
        text, proto = _tensor(self.dtype, self.shape, simplify)
        length = dims.to_stored_text(simplify(self.length))
        return Described(f"sequence({length}, {text})", helper.make_sequence_type_proto(proto))


@dataclass(frozen=True, slots=True, eq=False)
class OptionalValue(_Container):
    family: ClassVar[str] = "optional("

    present: Condition
    content: "Value | SequenceValue | Absent"

    def described(self, simplify: Simplify) -> Described:
        content = self.content
        if isinstance(content, Value):
            text, proto = _tensor(content.dtype, content.shape, simplify)
        else:
            text, proto = content.described(simplify)
        return Described(f"optional({text})", helper.make_optional_type_proto(proto))


@dataclass(frozen=True, slots=True)
class Absent:
    """The tensor that an empty optional does not hold."""

    dtype: DType

    def described(self, simplify: Simplify) -> Described:
        return _tensor(self.dtype, None, simplify)


@dataclass(frozen=True, slots=True, eq=False)
class MapValue(_Container):
    """A map from keys to numbers or strings, or a sequence of `count` such maps."""

    family: ClassVar[str] = "map("

    key: DType
    value: DType
    count: Dim | None = None

    def described(self, simplify: Simplify) -> Described:
        text = f"map({_name(self.key)}, {_name(self.value)})"
        key = helper.np_dtype_to_tensor_dtype(self.key)
        proto = helper.make_map_type_proto(key, _tensor(self.value, None, simplify).proto)
        if self.count is None:
            return Described(text, proto)
        count = dims.to_stored_text(simplify(self.count))
        return Described(f"sequence({count}, {text})", helper.make_sequence_type_proto(proto))


Container: TypeAlias = SequenceValue | OptionalValue | MapValue
Item: TypeAlias = Value | Container | Unknown


def common_shape(a: CommonShape, b: CommonShape) -> CommonShape:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(ours if ours == theirs else None for ours, theirs in zip(a, b, strict=True))


def _tensor(dtype: DType, shape: CommonShape, simplify: Simplify) -> Described:
    sizes = None if shape is None else [None if dim is None else _written(simplify(dim)) for dim in shape]
    listed = "..." if sizes is None else ", ".join("?" if size is None else str(size) for size in sizes)
    proto = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), sizes)
    return Described(f"{_name(dtype)}[{listed}]", proto)


def _written(dim: Dim) -> int | str:
    return int(dim) if dim.is_Integer else dims.to_stored_text(dim)


def _name(dtype: DType) -> str:
    return "string" if dtype.kind == "O" else dtype.name
