"""Items taken apart into their numbers, so that branches and loops can work on one number at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ... import contents, dims
from ...dims import Dim
from ...dtypes import FLOATS, DType
from ...graph import Value
from ..call import Call
from ..values import Absent, Item, MapValue, OptionalValue, SequenceValue, Unknown


class Slot(NamedTuple):
    kind: Literal["dim", "element", "length", "presence"]
    position: int = 0


LENGTH, PRESENCE = Slot("length"), Slot("presence")


@dataclass(frozen=True, slots=True)
class Layout:
    dtype: DType
    rank: int | None
    slots: Mapping[Slot, Dim]  # Those that are known.
    is_sequence: bool = False
    is_optional: bool = False

    @property
    def is_vacant(self) -> bool:
        """Whether it holds no tensor, and so agrees with any shape."""
        return self.rank is None and 0 in (self.slots.get(LENGTH), self.slots.get(PRESENCE))

    def fitted_to(self, other: "Layout") -> "Layout":
        """This, with the shape of `other` if it has none, and as an optional if that is one."""
        fitted = replace(self, is_optional=self.is_optional or other.is_optional)
        if not self.is_vacant:
            return fitted
        shape = {slot: dim for slot, dim in other.slots.items() if slot.kind == "dim"}
        return replace(fitted, rank=other.rank, slots={**self.slots, **shape})


def layout_of(node: Call, item: Item) -> Layout | Unknown:
    if isinstance(item, MapValue):
        return Unknown(f"{node.ctx.source}: maps are not supported here")
    if isinstance(item, Unknown):
        return item
    slots = {PRESENCE: dims.ONE}
    content: Value | SequenceValue | Absent
    if isinstance(item, OptionalValue):
        content, slots[PRESENCE] = item.content, dims.select(item.present, 1, 0)
    else:
        content = item
    shape = None if isinstance(content, Absent) else content.shape
    slots |= {Slot("dim", axis): dim for axis, dim in enumerate(shape or ()) if dim is not None}
    if isinstance(content, SequenceValue):
        slots[LENGTH] = content.length
    elif isinstance(item, Value) and item.type.contents is not None and item.dtype not in FLOATS:
        slots |= {Slot("element", k): element for k, element in enumerate(item.type.contents.flat)}
    rank = None if shape is None else len(shape)
    return Layout(
        content.dtype, rank, slots, isinstance(content, SequenceValue), isinstance(item, OptionalValue)
    )


def require_alike(node: Call, a: Layout, b: Layout, what: str) -> None:
    if (a.dtype, a.is_sequence) != (b.dtype, b.is_sequence):
        kinds = [("a sequence of " if x.is_sequence else "") + x.dtype.name for x in (a, b)]
        raise node.ctx.error(f"{what} must have one type, got {kinds[0]} and {kinds[1]}")


def assembled(node: Call, layout: Layout, stem: str) -> Item:
    """An item with that layout. Each size that it needs and the layout lacks gets a symbol."""
    slots, ctx = layout.slots, node.ctx
    shape = None if layout.rank is None else tuple(slots.get(Slot("dim", k)) for k in range(layout.rank))
    content: Value | SequenceValue | Absent
    if layout.is_sequence:
        length = slots[LENGTH] if LENGTH in slots else ctx.data_size("length")
        content = SequenceValue(layout.dtype, length, shape)
    elif shape is not None:
        content = _tensor(node, layout, tuple(ctx.data_size(stem) if dim is None else dim for dim in shape))
    elif layout.is_vacant:
        content = Absent(layout.dtype)
    else:
        return Unknown(f"{ctx.source}: the rank of its result is not the same in every run")
    if not layout.is_optional and not isinstance(content, Absent):
        return content
    presence = slots[PRESENCE] if PRESENCE in slots else ctx.data_size("present", high=1)
    return OptionalValue(contents.truth(presence), content)


def _tensor(node: Call, layout: Layout, shape: tuple[Dim, ...]) -> Value:
    if contents.small_shape(shape) is not None and not layout.is_optional:
        elements = [layout.slots.get(Slot("element", k)) for k in range(int(dims.mul(*shape)))]
        if elements and all(element is not None for element in elements):
            return node.builder.add("from_dims", dims=elements, shape=shape, dtype=layout.dtype)
    return node.opaque(layout.dtype, shape)
