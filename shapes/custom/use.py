"""One use of a custom op, as the attributes of its nodes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .. import dims
from ..dims import Condition, Dim, DimLike
from ..dtypes import Array, DType
from ..graph import Node, Value
from ..registry import map_dims
from .definition import Definition

Input: TypeAlias = Value | Sequence[Value] | None
"""A tensor, a list of tensors, or an optional input that is left out."""
Place: TypeAlias = int | tuple[int, ...] | None

PER_RESULT = frozenset({"custom", "custom_kernel", "custom_gradient"})
"""Only the host's nodes may have several results, so these have a node for each. Those are *siblings*."""


@dataclass(frozen=True, slots=True)
class _FrozenArray:
    dtype: DType
    shape: tuple[int, ...]
    data: bytes

    def thawed(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Use(NamedTuple):
    """Its dims lie in plain tuples, where `map_dims` finds them."""

    definition: Definition
    places: tuple[Place, ...]
    """Where each input is among the node's operands."""
    given: tuple[tuple[str, Hashable], ...]
    """The op's own attributes, apart from those of core ops, whose names have meanings."""
    kinds: Hashable
    """What keeps two uses apart whose attributes are equal, but not the same: 1 and 1.0, or 0.0 and -0.0."""
    types: tuple[tuple[DType, tuple[Any, ...]], ...] = ()
    """Of the results. A size that the op itself decides is its name, its least and its greatest value.
    One that is a formula of such sizes is None."""
    is_single: bool = True
    """Whether its functions give one result by itself, and not a tuple."""

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(*(attributes[name] for name in cls._fields))

    def inputs(self, operands: Sequence[Any]) -> list[Any]:
        """What stands for each operand, nested as the op's functions take it."""
        return [
            tuple(operands[k] for k in at) if isinstance(at, tuple) else None if at is None else operands[at]
            for at in self.places
        ]

    def attributes(self, size: Callable[[Dim], Any] = lambda dim: dim) -> dict[str, Any]:
        """As the op's functions take them, with `size` of each dim."""
        return {name: _thawed(x) for name, x in map_dims(dict(self.given), size).items()}

    def packed(self, results: Sequence[Any]) -> Any:
        return results[0] if self.is_single else tuple(results)


def flattened(inputs: Sequence[Input]) -> tuple[list[Value], tuple[Place, ...]]:
    """The operands of a node, and `Use.places`."""
    operands = [x for given in inputs for x in ([given] if isinstance(given, Value) else given or ())]
    numbers = count()

    def place(given: Input) -> Place:
        if given is None:
            return None
        return next(numbers) if isinstance(given, Value) else tuple(next(numbers) for _ in given)

    return operands, tuple(map(place, inputs))


def frozen(attribute: Any) -> Hashable:
    """Nodes are compared by their attributes. It raises `TypeError` for what cannot be hashed."""
    if isinstance(attribute, np.ndarray) and attribute.dtype != object:
        return _FrozenArray(attribute.dtype, attribute.shape, attribute.tobytes())
    if isinstance(attribute, list | tuple):
        return tuple(map(frozen, attribute))
    hash(attribute)
    hashable: Hashable = attribute
    return hashable


def fits(size: DimLike, stated: Any, decided: dict[str, DimLike]) -> Condition:
    """Whether `size` is what `Use.types` has `stated`. Its first place decides a data size."""
    if not isinstance(stated, tuple):
        return dims.TRUE if stated is None else dims.eq(size, stated)
    name, low, high = stated
    bounds = [dims.le(a, b) for a, b in ((low, size), (size, high)) if a is not None and b is not None]
    return dims.all_of(dims.eq(size, decided.setdefault(name, size)), *bounds)


def kind_of(attribute: Hashable) -> Hashable:
    if isinstance(attribute, tuple):
        return tuple(map(kind_of, attribute))
    return type(attribute), isinstance(attribute, float | np.floating) and bool(np.signbit(attribute))


def own_attributes(node: Node) -> Mapping[str, Any]:
    """Those of a core op; or of a custom op, as its user knows them."""
    return dict(node.attributes["given"]) if "definition" in node.attributes else node.attributes


def family_of(node: Node) -> Hashable:
    """What siblings have in common."""
    return node.op, node.inputs, Use.of(node.attributes)


def _thawed(attribute: Any) -> Any:
    if isinstance(attribute, _FrozenArray):
        return attribute.thawed()
    return tuple(map(_thawed, attribute)) if isinstance(attribute, tuple) else attribute
